package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/balsa/balsa/broker/protocol"
)

// maxValueBytes is about what a topic takes by default.
const maxValueBytes = 1 << 20

var statuses = map[error]int{
	protocol.ErrDenied:         http.StatusForbidden,
	protocol.ErrUnknownTopic:   http.StatusNotFound,
	protocol.ErrInvalid:        http.StatusBadRequest,
	protocol.ErrUnknownOutcome: http.StatusGatewayTimeout,
	errNoLogin:                 http.StatusUnauthorized,
	errTooLarge:                http.StatusRequestEntityTooLarge,
}

var (
	errNoLogin  = errors.New("log in with a user and a password")
	errTooLarge = errors.New("a value may have 1 MiB")
)

// route finds out who calls, and turns an error into a response.
func (h *handler) route(serve func(http.ResponseWriter, *http.Request, protocol.Caller) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := h.identify(r)
		if err == nil {
			err = serve(w, r, caller)
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
		if err == nil {
			return
		}
		status := http.StatusServiceUnavailable
		for kind, its := range statuses {
			if errors.Is(err, kind) {
				status = its
			}
		}
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="balsa"`)
		}
		http.Error(w, err.Error(), status)
	}
}

// identify asks for the password each time, since a proxy may send several users' requests over one connection.
func (h *handler) identify(r *http.Request) (protocol.Caller, error) {
	conn := connOf(r.Context())
	caller := protocol.Caller{Principal: conn.Principal, Address: r.RemoteAddr, ClientID: "http", Listener: conn.Listener}
	user, password, basic := r.BasicAuth()
	switch {
	case basic:
		caller, err := h.service.Authenticate(r.Context(), caller, user, password)
		if errors.Is(err, protocol.ErrDenied) {
			err = fmt.Errorf("%s; %w", err.Error(), errNoLogin)
		}
		return caller, err
	case r.Header.Get("Authorization") != "", caller.Principal == protocol.Anonymous && !h.anonymous:
		return caller, errNoLogin
	}
	return caller, nil
}

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", protocol.ErrInvalid, fmt.Sprintf(format, args...))
}

// queryOf refuses what it does not know, since a misspelt key would otherwise be dropped in silence.
func queryOf(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, invalidf("%v", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, invalidf("the query has %.50q, and may have once each: %s", name, strings.Join(known, ", "))
		}
	}
	return query, nil
}

func (h *handler) produce(w http.ResponseWriter, r *http.Request, caller protocol.Caller) error {
	query, err := queryOf(r, "key", "partition")
	if err != nil {
		return err
	}
	var record protocol.Record
	if query.Has("key") {
		record.Key = []byte(query.Get("key"))
	}
	if query.Has("partition") {
		partition, err := strconv.ParseInt(query.Get("partition"), 10, 32)
		if err != nil {
			return invalidf("the partition must be a number")
		}
		record.Partition = new(int32(partition))
	}
	if record.Value, err = io.ReadAll(io.LimitReader(r.Body, maxValueBytes+1)); err != nil {
		return invalidf("reading the body: %v", err)
	} else if len(record.Value) > maxValueBytes {
		return errTooLarge
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // which would end the request's context
	receipts, err := h.service.Produce(r.Context(), caller, r.PathValue("topic"), record)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]int64{"partition": int64(receipts[0].Partition), "offset": receipts[0].Offset})
	return nil
}
