package kafka

import (
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fixedHeaderBytes is what every request begins with: its key, version and correlation id.
const fixedHeaderBytes = 8

// respond works out the response to a request's frame, which is at least fixedHeaderBytes long.
func (c *call) respond(ctx context.Context, frame []byte) error {
	c.began, c.correlationID = time.Now(), binary.BigEndian.Uint32(frame[4:])
	key, version := keyOf(frame), int16(binary.BigEndian.Uint16(frame[2:]))
	var response kmsg.Response
	var err error
	switch api, found := c.findAPI(key); {
	case found && api.serves(version):
		response, err = c.answer(ctx, api, version, frame[fixedHeaderBytes:])
	case key == kmsg.ApiVersions:
		response = versionNotServed(api)
	case found:
		err = badFrame(unsupported, "balsa serves versions %d to %d", api.minVersion, api.maxVersion)
	default:
		err = badFrame(unsupported, "balsa does not serve this API")
	}
	if err != nil {
		return fmt.Errorf("request %s (key %d) version %d: %w", key.Name(), key, version, err)
	}
	c.response = response
	return nil
}

func keyOf(frame []byte) kmsg.Key { return kmsg.Key(binary.BigEndian.Uint16(frame)) }

// answer decodes what follows the fixed part of the header, and has the API answer it.
func (c *call) answer(ctx context.Context, api api, version int16, rest []byte) (kmsg.Response, error) {
	request := api.key.Request()
	request.SetVersion(version)

	w := &walker{rest: rest, version: version}
	c.caller.ClientID = validText(string(w.text(true))) // never in the flexible form
	w.flexible = request.IsFlexible()
	structure()(w) // the header's tagged fields
	body := w.rest
	if api.layout(w); w.err != nil {
		return nil, w.err
	}
	// The request's strings are copied when it is decoded, and most of them again into its answer.
	c.itemsClaim = 2*(int64(len(body))-w.recordBytes) + int64(w.items)*itemBytes
	if err := c.claim.grow(ctx, c.itemsClaim); err != nil {
		return nil, err
	}
	if err := request.ReadFrom(body); err != nil {
		return nil, badFrame(malformed, "%v", err)
	}
	if w.badText {
		if err := c.claim.grow(ctx, 6*int64(len(body))); err != nil { // a bad byte becomes three
			return nil, err
		}
		mendText(reflect.ValueOf(request))
	}

	response := request.ResponseKind()
	c.access = c.service.Access(c.caller)
	return response, api.answer(ctx, c, request, response)
}
