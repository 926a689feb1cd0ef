package interop

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/test/internal/procs"
)

var long = flag.Bool("long", false, "also run the slower parts of the tests of groups, Streams, Connect and functions")

// The topics whose leaders are the coordinators.
const (
	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
)

// stage is a controller and three brokers, any one of which may be killed while applications run.
type stage struct {
	*procs.Cluster
	t     *testing.T
	seeds []string
	admin *kadm.Client
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, Cluster: procs.Start(t, procs.OneController, settings{
		"min.insync.replicas":                      "2",
		"broker.heartbeat.interval.ms":             "250",
		"broker.session.timeout.ms":                "3000",
		"auto.leader.rebalance.enable":             "false",
		"offsets.topic.num.partitions":             "3",
		"transaction.state.log.num.partitions":     "3",
		"group.initial.rebalance.delay.ms":         "0",
		"group.consumer.heartbeat.interval.ms":     "300",
		"group.consumer.min.heartbeat.interval.ms": "300",
		"group.consumer.session.timeout.ms":        "15000",
		"group.consumer.min.session.timeout.ms":    "15000",
	})}
	for _, broker := range s.Brokers() {
		s.seeds = append(s.seeds, broker.Address())
	}
	s.admin = kadm.NewClient(s.client())
	return s
}

// explainFailure shows the transactions, which tell a client that waits for the cluster from one that has stalled by itself.
func (s *stage) explainFailure() {
	if !s.t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
	defer cancel()
	described, err := s.admin.DescribeTransactions(ctx)
	s.t.Logf("the transactions: %+v (error: %v)", described, err)
}

func (s *stage) bootstrap() string { return strings.Join(s.seeds, ",") }

// client returns a client that is quick to find new leaders.
func (s *stage) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.seeds...), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))...)
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *stage) create(topic string, partitions int32) {
	_, err := s.admin.CreateTopic(patient(s.t), partitions, 3, nil, topic)
	require.NoError(s.t, err)
	s.AwaitHealthy()
}

// coordinators waits until the cluster is healthy, and returns the coordinator of each id.
func (s *stage) coordinators(internalTopic string, ids ...string) map[string]*procs.Node {
	topic := s.AwaitHealthy().Topics().ByName(internalTopic)
	require.NotNil(s.t, topic, internalTopic)
	found := map[string]*procs.Node{}
	for _, id := range ids {
		found[id] = s.Node(coordination.Leader(id, topic))
	}
	return found
}

// background runs work until the test ends or stop is called. Stop waits for it.
func background(t *testing.T, work func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

// steadily writes the records that next returns, ten times a second. Stop waits until all are acknowledged.
func (s *stage) steadily(next func() []*kgo.Record) (stop func()) {
	client := s.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	halt := background(s.t, func(ctx context.Context) {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			for _, record := range next() {
				client.Produce(s.t.Context(), record, func(_ *kgo.Record, err error) {
					if s.t.Context().Err() == nil {
						assert.NoError(s.t, err, "writing to %s", record.Topic)
					}
				})
			}
		}
	})
	return func() {
		halt()
		require.NoError(s.t, client.Flush(patient(s.t)))
	}
}

// spawnConnected starts a program with a loopback port as its last argument. Accept waits for it to connect there.
func spawnConnected(t *testing.T, command *exec.Cmd) (accept func() net.Conn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	command.Args = append(command.Args, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	procs.Spawn(t, command)
	return func() net.Conn {
		require.NoError(t, listener.SetDeadline(time.Now().Add(procs.Patience)))
		conn, err := listener.Accept()
		require.NoError(t, err, "waiting for %s", command)
		t.Cleanup(func() { assert.NoError(t, conn.Close()) })
		return conn
	}
}
