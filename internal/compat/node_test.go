package compat_test

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/balsa/balsa/internal/cli"
	"github.com/balsa/balsa/internal/freeport"
)

const (
	patience = time.Minute
	pause    = 20 * time.Millisecond
)

// node is a controller and broker that `balsa server` runs on the files of a fixture, at ports that are free.
type node struct {
	t *testing.T
	// home has server.properties, the data directory "data", the backup, and the source's file.
	home                             string
	plain, secured, mqtt, controller string
	stop                             func()
	kafka                            *kgo.Client
	admin                            *kadm.Client
}

func newNode(t *testing.T, home string) *node {
	n := &node{t: t, home: home}
	for _, address := range []*string{&n.plain, &n.secured, &n.mqtt, &n.controller} {
		port, err := freeport.Reserve()
		require.NoError(t, err)
		t.Cleanup(port.Release)
		*address = port.Address()
	}
	return n
}

func (n *node) path(name string) string { return filepath.Join(n.home, name) }

// serve runs the node until it fails or ctx ends.
func (n *node) serve(ctx context.Context, overrides ...string) (log string, status int) {
	args := []string{"server", n.path("server.properties")}
	for _, setting := range append(overrides,
		"log.dirs="+n.path("data"), "balsa.worker.files="+n.home, "controller.quorum.voters=1@"+n.controller,
		"listeners=PLAINTEXT://"+n.plain+",SASL_PLAINTEXT://"+n.secured+",CONTROLLER://"+n.controller,
		"balsa.protocol.mqtt.listeners=MQTT://"+n.mqtt,
	) {
		args = append(args, "--override", setting)
	}
	var output lockedText
	status = cli.Main(ctx, args, &output, &output)
	return output.String(), status
}

// start returns when the node serves. By the time that it stops it must have logged no error.
func (n *node) start(overrides ...string) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	var log string
	var status int
	go func() {
		defer close(done)
		log, status = n.serve(ctx, overrides...)
	}()
	n.stop = sync.OnceFunc(func() {
		cancel()
		<-done
		assert.Zero(n.t, status)
		assert.NotContains(n.t, log, "level=ERROR")
		if n.t.Failed() {
			n.t.Logf("the node's log:\n%s", log)
		}
	})
	n.t.Cleanup(n.stop)
	n.kafka = n.client()
	n.admin = kadm.NewClient(n.kafka)
	for deadline := time.Now().Add(patience); ; {
		metadata, err := n.admin.Metadata(n.context())
		led := true // which after a recovery takes an election
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) { led = led && p.Err == nil && p.Leader == 1 })
		if err == nil && len(metadata.Brokers) == 1 && led {
			return
		}
		require.True(n.t, time.Now().Before(deadline), "the node does not serve: %v", err)
		select {
		case <-done:
			n.t.Fatal("the node has stopped")
		case <-time.After(pause):
		}
	}
}

func (n *node) context() context.Context {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	return ctx
}

func (n *node) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(n.plain), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(pause), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return pause }), kgo.ProducerLinger(0), kgo.DisableClientMetrics(),
	}, options...)...)
	require.NoError(n.t, err)
	n.t.Cleanup(client.Close)
	return client
}

// balsa runs a command, which must succeed, and returns what it prints.
func (n *node) balsa(line string, more ...string) string {
	n.t.Helper()
	var stdout, stderr lockedText
	require.Zero(n.t, cli.Main(n.context(), append(strings.Fields(line), more...), &stdout, &stderr), "balsa %s: %s", line, &stderr)
	return stdout.String()
}

// ask is balsa for a command that goes to the running node.
func (n *node) ask(line string, more ...string) string {
	n.t.Helper()
	return n.balsa(line, append(more, "--bootstrap", n.plain)...)
}

func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(pause) {
		require.True(n.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// read returns the committed records of a partition, up to its last stable offset.
func (n *node) read(topic string, partition int32) (records []*kgo.Record) {
	n.t.Helper()
	ends, err := n.admin.ListCommittedOffsets(n.context(), topic)
	require.NoError(n.t, err)
	require.NoError(n.t, ends.Error())
	client := n.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	for ctx, next := n.context(), int64(0); next < ends[topic][partition].Offset; {
		fetches := client.PollFetches(ctx)
		require.NoError(n.t, fetches.Err(), "reading %s/%d at %d", topic, partition, next)
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}

func (n *node) values(topic string) (values []string) {
	for _, record := range n.read(topic, 0) {
		values = append(values, string(record.Value))
	}
	return values
}

func (n *node) produce(client *kgo.Client, records ...*kgo.Record) {
	n.t.Helper()
	require.NoError(n.t, client.ProduceSync(n.context(), records...).FirstErr())
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

const alicePassword = "only-for-the-fixture"

// alice returns a client that logs in as the stored user.
func (n *node) alice() *kgo.Client {
	return n.client(kgo.SeedBrokers(n.secured), kgo.SASL(scram.Auth{User: "alice", Pass: alicePassword}.AsSha256Mechanism()))
}
