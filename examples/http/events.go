package main

import (
	"context"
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

// positions has the next offset of each partition. As text it is an event's id, from which a client can go on at any broker.
type positions []int64

func (p positions) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int64(p)), "[]"), " ", ",")
}

func (h *handler) startOf(r *http.Request, caller protocol.Caller) (start positions, _ error) {
	query, err := queryOf(r, "from")
	if err != nil {
		return nil, err
	}
	from := query.Get("from")
	if id := r.Header.Get("Last-Event-ID"); id != "" {
		from = id
	}
	switch from {
	case "", "latest":
		return h.service.Offsets(r.Context(), caller, r.PathValue("topic"), protocol.Latest)
	case "earliest":
		return h.service.Offsets(r.Context(), caller, r.PathValue("topic"), protocol.Earliest)
	}
	for text := range strings.SplitSeq(from, ",") {
		offset, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, invalidf("a stream begins at earliest, latest or an event's id, and not at %.50q", from)
		}
		start = append(start, offset)
	}
	return start, nil
}

func (h *handler) consume(w http.ResponseWriter, r *http.Request, caller protocol.Caller) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // which would end the request's context
	at, err := h.startOf(r, caller)
	if err != nil {
		return err
	}
	request := protocol.FetchRequest{Topic: r.PathValue("topic"), Offsets: map[int32]int64{}}
	for partition, offset := range at {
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
			for int(m.Partition) >= len(at) { // the topic has grown
				at = append(at, 0)
			}
			at[m.Partition] = m.Offset + 1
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
