package connector_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/worker/connector"
)

type texts = map[string]string

func with(options texts) function.Setup {
	return function.Setup{Name: "test", Instances: 1, Options: options, Logger: slog.New(slog.DiscardHandler)}
}

func newSink(t *testing.T, policy connector.Policy, name string, setup function.Setup) (function.Sink, error) {
	sink, err := connector.Catalog{Policy: policy}.Sink(image.FunctionSpec{Connector: name})
	require.NoError(t, err)
	return sink, configure(t, sink, setup)
}

func newSource(t *testing.T, policy connector.Policy, name string, setup function.Setup) (function.Source, error) {
	source, err := connector.Catalog{Policy: policy}.Source(image.FunctionSpec{Connector: name})
	require.NoError(t, err)
	return source, configure(t, source, setup)
}

func configure(t *testing.T, c function.Connector, setup function.Setup) error {
	err := c.Configure(setup)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, c.Close()) })
	}
	return err
}

func openSink(t *testing.T, policy connector.Policy, name string, setup function.Setup) function.Sink {
	t.Helper()
	sink, err := newSink(t, policy, name, setup)
	require.NoError(t, err)
	require.NoError(t, sink.Open(t.Context()))
	return sink
}

// reader keeps a source's positions as a worker does.
type reader struct {
	t         *testing.T
	source    function.Source
	positions map[string][]byte
	log       bytes.Buffer
}

func openSource(t *testing.T, policy connector.Policy, name string, setup function.Setup, positions map[string][]byte) *reader {
	t.Helper()
	r := &reader{t: t, positions: map[string][]byte{}}
	setup.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	r.source, err = newSource(t, policy, name, setup)
	require.NoError(t, err)
	require.NoError(t, r.source.Open(t.Context(), positions))
	return r
}

func (r *reader) take(count int) (entries []function.Entry) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 30*time.Second)
	defer cancel()
	for len(entries) < count {
		more, err := r.source.Read(ctx)
		require.NoError(r.t, err, "after %d of %d", len(entries), count)
		require.NoError(r.t, ctx.Err(), "after %d of %d", len(entries), count)
		entries = append(entries, more...)
	}
	for _, e := range entries {
		r.positions[e.Cursor] = e.Position
	}
	require.Len(r.t, entries, count)
	return entries
}

func (r *reader) expect(want ...string) {
	r.t.Helper()
	var got []string
	for _, e := range r.take(len(want)) {
		require.NotNil(r.t, e.Value)
		got = append(got, string(e.Value))
	}
	require.Equal(r.t, want, got)
}

func (r *reader) expectNothing() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 250*time.Millisecond)
	defer cancel()
	entries, err := r.source.Read(ctx)
	if err != nil {
		require.ErrorIs(r.t, err, context.DeadlineExceeded)
	}
	require.Empty(r.t, entries)
}

func values(all ...string) (records []function.Record) {
	for _, value := range all {
		records = append(records, function.Record{Value: []byte(value)})
	}
	return records
}

func writeAll(t *testing.T, sink function.Sink, records ...function.Record) {
	t.Helper()
	for len(records) > 0 {
		written, err := sink.Write(t.Context(), records)
		require.NoError(t, err)
		require.Positive(t, written)
		records = records[written:]
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	const url = "http://127.0.0.1:1"
	for _, c := range []struct {
		sink, source     string
		options, secrets texts
		want             string
	}{
		{source: "file", options: texts{"pth": "a"}, want: `no option "pth"; it has path`},
		{source: "file", want: "needs the option path"},
		{source: "file", options: texts{"path": "a"}, secrets: texts{"token": "x"}, want: `no secret "token"; it has none`},
		{source: "kafka", options: texts{"brokers": "127.0.0.1:1", "topic": "a"}, want: `no option "topic"`},
		{source: "kafka", options: texts{"brokers": "127.0.0.1", "topics": "a"}, want: "HOST:PORT"},
		{source: "kafka", options: texts{"brokers": "127.0.0.1:1", "topics": "a,,b", "prefix": "p"}, want: "a name is empty"},
		{source: "kafka", options: texts{"brokers": "127.0.0.1:1", "topics": "a", "prefix": "p/"}, want: `"p/a"`},
		{source: "kafka", options: texts{"brokers": "127.0.0.1:1", "topics": "a", "mechanism": "PLAIN"}, want: "a login needs both"},
		{sink: "file", options: texts{"path": "a", "format": "xml"}, want: `format is "xml", and must be one of value, json`},
		{sink: "http", options: texts{"url": url, "header": "a"}, want: `no option "header"`},
		{sink: "http", options: texts{"url": "ftp://127.0.0.1"}, want: "must begin with http://"},
		{sink: "http", options: texts{"url": "http://a:b@127.0.0.1"}, want: "belongs in the secret authorization"},
		{sink: "http", options: texts{"url": url, "content-type": "a\r\nb: c"}, want: "one line"},
		{sink: "http", options: texts{"url": url}, secrets: texts{"ca": "x"}, want: "the secret ca needs TLS"},
		{sink: "postgres", options: texts{"host": "127.0.0.1", "user": "u", "table": "t", "password": "p"}, want: "password is a secret"},
		{sink: "postgres", options: texts{"host": "127.0.0.1:x", "user": "u", "table": "t"}, want: `the port "x"`},
		{sink: "postgres", options: texts{"host": "127.0.0.1", "user": "u", "table": "t", "key": "a", "value": "a"}, want: "the same column"},
	} {
		setup, policy := with(c.options), connector.Policy{Everything: true}
		var err error
		if setup.Secrets = c.secrets; c.sink != "" {
			_, err = newSink(t, policy, c.sink, setup)
		} else {
			_, err = newSource(t, policy, c.source, setup)
		}
		assert.ErrorContains(t, err, c.want)
	}
}

func TestASecretMayBeForTheModule(t *testing.T) {
	sink, err := connector.Catalog{Policy: connector.Policy{Everything: true}}.Sink(image.FunctionSpec{Connector: "file", Wasm: "digest"})
	require.NoError(t, err)
	assert.NoError(t, sink.Configure(function.Setup{Options: texts{"path": "a"}, Secrets: texts{"token": "x"}}))
}

func TestInstalledConnectorsAreFoundByName(t *testing.T) {
	catalog := connector.Catalog{Dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(catalog.Dir, "program"), nil, 0o755))
	for file, text := range (texts{"a": "good\ncommand: program", "b": "twice\ncommand: program", "c": "twice\ncommand: program", "d": "broken\ncommand: absent"}) {
		appendTo(t, filepath.Join(catalog.Dir, file+".yaml"), "name: "+text)
	}
	sink, err := catalog.Sink(image.FunctionSpec{Connector: "good"})
	require.NoError(t, err)
	assert.NotNil(t, sink)
	for name, want := range (texts{"twice": "c.yaml define the connector twice", "broken": "absent", "kafka": "there are broken, file, good, http, postgres, twice"}) {
		_, err := catalog.Sink(image.FunctionSpec{Connector: name})
		assert.ErrorContains(t, err, want)
	}
}
