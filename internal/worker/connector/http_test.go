package connector_test

import (
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/worker/connector"
)

var loopback = connector.Policy{Hosts: []string{"127.0.0.1:*"}}

type request struct {
	*http.Request
	body string
}

// server answers a body that is a number with that status.
type server struct {
	*httptest.Server
	got chan request
}

func newServer(t *testing.T, secure bool) *server {
	s := &server{got: make(chan request, 100)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.got <- request{r, string(body)}
		if status, err := strconv.Atoi(string(body)); err == nil {
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, "the reason", status)
		}
	}))
	if s.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0); secure {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func TestHTTPSinkSendsARequestForEachRecord(t *testing.T) {
	s := newServer(t, false)
	setup := with(texts{"url": s.URL + "/in?a=b", "method": "PUT", "content-type": "text/plain"})
	setup.Secrets = texts{"authorization": "Bearer x"}
	sink := openSink(t, loopback, "http", setup)
	assert.Empty(t, s.got)
	const key = " a\r\nInjected: yes\r\n\r\n%41+\x00\xff/../ "
	writeAll(t, sink, function.Record{Topic: "t", Partition: 1, Offset: 2, Key: []byte(key), Value: []byte("body")},
		function.Record{Key: []byte{}, Value: []byte{}}, function.Record{})
	require.Len(t, s.got, 3)
	full, empty, null := <-s.got, <-s.got, <-s.got
	assert.Equal(t, "PUT /in?a=b body", full.Method+" "+full.RequestURI+" "+full.body)
	for name, want := range (texts{"Authorization": "Bearer x", "Content-Type": "text/plain", "Balsa-Topic": "t", "Balsa-Partition": "1", "Balsa-Offset": "2", "Injected": ""}) {
		assert.Equal(t, want, full.Header.Get(name), name)
	}
	unescaped, err := url.PathUnescape(full.Header.Get("Balsa-Key"))
	require.NoError(t, err)
	assert.Equal(t, key, unescaped)
	assert.Equal(t, []string{""}, empty.Header["Balsa-Key"])
	assert.NotContains(t, empty.Header, "Balsa-Null")
	assert.NotContains(t, null.Header, "Balsa-Key")
	assert.Equal(t, "true", null.Header.Get("Balsa-Null"))

	_, err = sink.Write(t.Context(), []function.Record{{Key: []byte(strings.Repeat("\n", 3000))}})
	assert.ErrorIs(t, err, function.ErrBadRecord)
	assert.Empty(t, s.got)
}

func TestHTTPSinkTellsABadRecordFromAnOutage(t *testing.T) {
	s := newServer(t, false)
	sink := openSink(t, loopback, "http", with(texts{"url": s.URL}))
	for status, bad := range map[string]bool{
		"400": true, "409": true, "413": true, "422": true, "301": false, "307": false, "401": false, "404": false, "429": false, "500": false, "503": false,
	} {
		records := values("202", status, "never")
		written, err := sink.Write(t.Context(), records)
		if err == nil { // its turn was over
			_, err = sink.Write(t.Context(), records[written:])
		}
		assert.Equal(t, 1, written)
		assert.ErrorContains(t, err, status+` "the reason`)
		assert.Equal(t, bad, errors.Is(err, function.ErrBadRecord), status)
		require.Len(t, s.got, 2, "no redirect is followed, and nothing is sent after a failure")
		<-s.got
		<-s.got
	}
	s.Close()
	_, err := sink.Write(t.Context(), values("a"))
	assert.Error(t, err)
	assert.NotErrorIs(t, err, function.ErrBadRecord)
}

func TestHTTPSinkChecksTheCertificateWhenOpened(t *testing.T) {
	s := newServer(t, true)
	setup := with(texts{"url": s.URL})
	sink, err := newSink(t, loopback, "http", setup)
	require.NoError(t, err)
	assert.ErrorContains(t, sink.Open(t.Context()), "certificate")

	setup.Secrets = texts{"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))}
	writeAll(t, openSink(t, loopback, "http", setup), values("safe")...)
	require.Len(t, s.got, 1)
	assert.Equal(t, "safe", (<-s.got).body)
}
