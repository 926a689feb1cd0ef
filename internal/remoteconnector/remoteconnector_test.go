package remoteconnector_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/function/plugin"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/remoteconnector"
)

// TestMain makes the test's own executable the connector.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "serve-source":
		plugin.Serve(plugin.Connectors{Source: new(childSource)})
	case "serve-sink":
		plugin.Serve(plugin.Connectors{Sink: new(childSink)})
	default:
		os.Exit(m.Run())
	}
}

// samples must cross unchanged, in either direction. One is larger than gRPC takes by default.
func samples() []function.Record {
	return []function.Record{
		{},
		{Key: []byte{}, Value: []byte{}, Time: time.UnixMilli(0), Headers: []function.Header{{Key: "null"}, {Key: "\xff", Value: []byte{}}}},
		{Topic: "t", Partition: 1, Offset: 2, Key: []byte{0xff}, Value: bytes.Repeat([]byte("a"), 5<<20), Time: time.UnixMilli(3)},
	}
}

// child notes its process id and its Close in the folder of the option dir.
type child struct{ setup function.Setup }

func (c *child) Configure(setup function.Setup) error {
	c.setup = setup
	err := os.WriteFile(setup.Options["dir"]+"/pid", fmt.Append(nil, os.Getpid()), 0o666)
	if setup.Options["odd"] != "" {
		return errors.New("it has no option odd")
	}
	return err
}

func (c *child) Close() error { return os.WriteFile(c.setup.Options["dir"]+"/closed", nil, 0o666) }

type childSource struct {
	child
	entries []function.Entry
}

func (s *childSource) Open(_ context.Context, positions map[string][]byte) error {
	if positions["peer"] != nil {
		return fmt.Errorf("its own peer: %w", status.Error(codes.Unavailable, "is down"))
	}
	cursor := fmt.Sprintf("%s %d/%d %q", s.setup.Name+s.setup.ID, s.setup.Instance, s.setup.Instances, s.setup.Secrets["token"])
	for _, r := range samples() {
		s.entries = append(s.entries, function.Entry{Record: r, Cursor: cursor, Position: positions[r.Topic], TopicPartitions: 4})
	}
	return nil
}

func (s *childSource) Read(ctx context.Context) (entries []function.Entry, _ error) {
	if entries, s.entries = s.entries, nil; entries == nil {
		<-ctx.Done()
	}
	return entries, ctx.Err()
}

type childSink struct{ child }

func (*childSink) Open(context.Context) error { return nil }

func (s *childSink) Write(_ context.Context, records []function.Record) (int, error) {
	for i, r := range records {
		switch r.Topic {
		case "bad":
			return i, fmt.Errorf("%w: not \xff", function.ErrBadRecord)
		case "down":
			return i, errors.New("the disk is full")
		case "mute":
			return i, errors.New("")
		case "crash":
			panic("out of its depth")
		}
		if !assert.ObjectsAreEqual(samples()[i], r) {
			return i, fmt.Errorf("it has changed to %.300s", fmt.Sprintf("%#v", r))
		}
	}
	return len(records), nil
}

func prepare(t *testing.T, role string) (executable.Definition, function.Setup) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	return executable.Definition{Command: self, Args: []string{role}}, function.Setup{
		Name: "n", ID: "id", Instance: 1, Instances: 2, Options: map[string]string{"dir": t.TempDir()}, Secrets: map[string]string{"token": "\xff"}, Logger: slog.New(slog.DiscardHandler),
	}
}

func assertEnded(t *testing.T, setup function.Setup) {
	t.Helper()
	text, err := os.ReadFile(setup.Options["dir"] + "/pid")
	require.NoError(t, err)
	pid, err := strconv.Atoi(string(text))
	require.NoError(t, err)
	assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
}

func TestARefusalEndsTheProcess(t *testing.T) {
	definition, setup := prepare(t, "serve-source")
	assert.EqualError(t, remoteconnector.Sink(definition).Configure(setup), "it is no sink")
	setup.Options["odd"] = "1"
	assert.EqualError(t, remoteconnector.Source(definition).Configure(setup), "it has no option odd")
	assertEnded(t, setup)
}

func TestSource(t *testing.T) {
	definition, setup := prepare(t, "serve-source")
	source := remoteconnector.Source(definition)
	require.NoError(t, source.Configure(setup))
	require.NoError(t, source.Open(t.Context(), map[string][]byte{"t": {0, 0xff}}))
	entries, err := source.Read(t.Context())
	require.NoError(t, err)
	require.Len(t, entries, 3)
	for i, r := range samples() {
		want := function.Entry{Record: r, Cursor: `nid 1/2 "\xff"`, Position: [][]byte{nil, nil, {0, 0xff}}[i], TopicPartitions: 4}
		assert.Equal(t, want, entries[i])
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
	_, err = source.Read(ctx)
	assert.ErrorIs(t, err, context.Canceled)
	assert.NoError(t, source.Close())
	assert.FileExists(t, setup.Options["dir"]+"/closed")
	assertEnded(t, setup)
}

func TestAConnectorsOwnPeerIsNotTakenForIt(t *testing.T) {
	definition, setup := prepare(t, "serve-source")
	source := remoteconnector.Source(definition)
	require.NoError(t, source.Configure(setup))
	assert.ErrorContains(t, source.Open(t.Context(), map[string][]byte{"peer": {1}}), "its own peer")
	assert.NoError(t, source.Close())
	assert.FileExists(t, setup.Options["dir"]+"/closed")
}

func TestSink(t *testing.T) {
	definition, setup := prepare(t, "serve-sink")
	sink := remoteconnector.Sink(definition)
	require.NoError(t, sink.Configure(setup))
	require.NoError(t, sink.Open(t.Context()))
	written, err := sink.Write(t.Context(), samples())
	require.NoError(t, err)
	assert.Equal(t, 3, written)
	for topic, want := range map[string]string{"bad": "the sink does not take the record: not ?", "down": "the disk is full", "mute": "does not say why"} {
		written, err = sink.Write(t.Context(), []function.Record{{}, {Topic: topic}, {}})
		assert.Equal(t, 1, written)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, topic == "bad", errors.Is(err, function.ErrBadRecord))
	}

	written, err = sink.Write(t.Context(), []function.Record{{}, {Topic: "crash"}})
	assert.Zero(t, written)
	assert.ErrorContains(t, err, `exit status 2, after printing "panic: out of its depth`)
	assert.NotErrorIs(t, err, function.ErrBadRecord)
	assert.NoError(t, sink.Close())
	assertEnded(t, setup)
}
