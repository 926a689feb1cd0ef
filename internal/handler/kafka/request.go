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

// respond turns a request's frame, which is at least fixedHeaderBytes long, into its response's,
// which includes the size.
func (c *call) respond(ctx context.Context, frame []byte) ([]byte, error) {
	began := time.Now()
	key, version := kmsg.Key(binary.BigEndian.Uint16(frame)), int16(binary.BigEndian.Uint16(frame[2:]))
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
		return nil, fmt.Errorf("request %s (key %d) version %d: %w", key.Name(), key, version, err)
	}

	reply := append(make([]byte, 4, 512), frame[4:fixedHeaderBytes]...)
	// A client reads ApiVersions before it knows which headers the broker speaks, so that has the old one.
	if response.IsFlexible() && key != kmsg.ApiVersions {
		reply = append(reply, 0) // no tagged fields
	}
	reply = response.AppendTo(reply)
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	c.metrics.requests.WithLabelValues(key.Name()).Inc()
	c.metrics.requestSeconds.WithLabelValues(key.Name()).Observe(time.Since(began).Seconds())
	return reply, nil
}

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
	if err := c.claim.grow(ctx, 2*int64(len(body))+int64(w.items)*itemBytes); err != nil {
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
	return response, api.answer(ctx, c, request, response)
}
