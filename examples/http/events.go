package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/balsa/balsa/broker/protocol"
)

// quietTime is how long a stream is silent before it gets a comment, so that proxies keep it.
const quietTime = 15 * time.Second

// place is a topic's id, and the next offset of each partition. As text it is an event's id, from which a client can go on at any broker.
type place struct {
	topic   [16]byte
	offsets []int64
}

func (p place) String() string {
	return fmt.Sprintf("%x:%s", p.topic, strings.ReplaceAll(strings.Trim(fmt.Sprint(p.offsets), "[]"), " ", ","))
}

// startOf also reports whether the client has come from an earlier topic of that name.
func (h *handler) startOf(r *http.Request, caller protocol.Caller) (start place, replaced bool, _ error) {
	query, err := queryOf(r, "from")
	if err != nil {
		return start, false, err
	}
	name := r.PathValue("topic")
	metadata, err := h.service.Metadata(r.Context(), caller, name)
	if err != nil {
		return start, false, err
	} else if len(metadata.Topics) > 0 { // or else the next call says why not
		start.topic = metadata.Topics[0].ID
	}
	from := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("from"), "latest")
	id, offsets, _ := strings.Cut(from, ":")
	replaced = len(id) == hex.EncodedLen(len(start.topic)) && id != hex.EncodeToString(start.topic[:])
	switch {
	case from == "latest":
		start.offsets, err = h.service.Offsets(r.Context(), caller, name, protocol.Latest)
		return start, false, err
	case from == "earliest" || replaced:
		start.offsets, err = h.service.Offsets(r.Context(), caller, name, protocol.Earliest)
		return start, replaced, err
	}
	for text := range strings.SplitSeq(offsets, ",") {
		offset, err := strconv.ParseInt(text, 10, 64)
		if err != nil || id != hex.EncodeToString(start.topic[:]) {
			return start, false, invalidf("a stream begins at earliest, latest or an event's id, and not at %.50q", from)
		}
		start.offsets = append(start.offsets, offset)
	}
	return start, false, nil
}

func (h *handler) consume(w http.ResponseWriter, r *http.Request, caller protocol.Caller) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // which would end the request's context
	at, replaced, err := h.startOf(r, caller)
	if err != nil {
		return err
	}
	request := protocol.FetchRequest{Topic: r.PathValue("topic"), TopicID: at.topic, Offsets: map[int32]int64{}}
	for partition, offset := range at.offsets {
		request.Offsets[int32(partition)] = offset
	}
	ctx, cancel := context.WithCancel(r.Context())
	var helper sync.WaitGroup
	defer helper.Wait()
	defer cancel()
	defer context.AfterFunc(h.streaming, cancel)()
	messages, err := h.service.Fetch(ctx, caller, request)
	if err != nil {
		return err
	}

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return nil
	}
	out := &stream{w: w, broken: cancel}
	out.send("id: %s\n\n", at)
	if replaced {
		out.send("event: gap\ndata: %s\n\n", encode("the topic has been deleted, and this is another of its name"))
	}
	helper.Go(func() { out.keepAlive(ctx) })
	for m, err := range messages {
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, protocol.ErrRecordsLost):
			out.send("event: gap\ndata: %s\n\n", encode(err.Error()))
		case err != nil:
			out.send("event: failure\ndata: %s\n\n", encode(err.Error()))
		default:
			for int(m.Partition) >= len(at.offsets) { // the topic has grown
				at.offsets = append(at.offsets, 0)
			}
			at.offsets[m.Partition] = m.Offset + 1
			out.send("id: %s\ndata: %s\n\n", at, describe(m))
		}
	}
	return nil
}

// describe gives a key and a value as text, or as base64 under another name if they are none.
func describe(m protocol.Message) []byte {
	event := map[string]any{"partition": m.Partition, "offset": m.Offset}
	if !m.Time.IsZero() {
		event["timestamp"] = m.Time.UnixMilli()
	}
	for name, bytes := range map[string][]byte{"key": m.Key, "value": m.Value} {
		switch {
		case bytes == nil:
			event[name] = nil
		case utf8.Valid(bytes):
			event[name] = string(bytes)
		default:
			event[name+"_base64"] = bytes
		}
	}
	return encode(event)
}

// encode returns JSON, which is on one line whatever it holds.
func encode(value any) []byte {
	text, _ := json.Marshal(value) // texts and numbers cannot fail
	return text
}

// stream is a response that two goroutines write to.
type stream struct {
	mu     sync.Mutex
	w      http.ResponseWriter
	broken func()
}

func (s *stream) send(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	controller := http.NewResponseController(s.w)
	_ = controller.SetWriteDeadline(time.Now().Add(patience))
	if _, err := fmt.Fprintf(s.w, format, args...); err != nil || controller.Flush() != nil {
		s.broken()
	}
}

func (s *stream) keepAlive(ctx context.Context) {
	for tick := time.Tick(quietTime); ; {
		select {
		case <-tick:
			s.send(":\n\n")
		case <-ctx.Done():
			return
		}
	}
}
