package broker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/kafkatest"
)

// greeter is a handler whose server speaks first: it says how many topics there are.
type greeter struct {
	diary
	listener protocol.Listener
	failAt   string
	service  protocol.BrokerService
}

func newGreeter(t *testing.T) *greeter {
	t.Helper()
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return &greeter{listener: protocol.Listener{Name: "greeting", Address: port.Address()}}
}

func (g *greeter) cluster() balsatest.Config {
	return balsatest.Config{
		Settings: map[string]string{"balsa.protocol.greet.language": "en"},
		Handlers: []protocol.Definition{{Name: "greet", New: func() protocol.Handler { return g }}},
	}
}

func (g *greeter) step(name string) error {
	g.note("%s", name)
	if g.failAt == name {
		return errors.New("no " + name + " today")
	}
	return nil
}

func (g *greeter) Accept(name string) bool { return g.step("accept "+name) == nil }

func (g *greeter) Initialize(config protocol.Config) error {
	return g.step("initialize " + config.Settings["language"])
}

func (g *greeter) Advertise() string {
	g.note("advertise")
	return g.listener.Address
}

func (g *greeter) Start(_ context.Context, service protocol.BrokerService) error {
	g.service = service
	return g.step("start")
}

func (g *greeter) Listeners() []protocol.Listener {
	g.note("listeners")
	return []protocol.Listener{g.listener}
}

func (g *greeter) Serve(ctx context.Context, conn protocol.Conn) {
	g.note("serve %s", conn.Listener)
	metadata, _ := g.service.Metadata(ctx, protocol.Caller{Principal: protocol.Anonymous})
	_, _ = fmt.Fprintf(conn, "%d topics", len(metadata.Topics))
}

func (g *greeter) Drain(context.Context) error { return g.step("drain") }
func (g *greeter) Close() error                { return g.step("close") }

func TestAHandlersWholeLife(t *testing.T) {
	t.Parallel()
	g := newGreeter(t)
	config := g.cluster()
	config.Topics = []balsatest.Topic{{Name: "orders", Partitions: 2}, {Name: "other"}}
	c := balsatest.New(t, config)

	conn, err := net.Dial("tcp", g.listener.Address)
	require.NoError(t, err)
	defer conn.Close()
	greeting, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Equal(t, "2 topics", string(greeting))

	metadata, err := g.service.Metadata(t.Context(), protocol.Caller{Listener: "PLAINTEXT"}, "orders", "unknown")
	require.NoError(t, err)
	led := protocol.Partition{Leader: 1, Replicas: []int32{1}, ISR: []int32{1}}
	assert.Equal(t, protocol.Metadata{
		ClusterID: c.Node(1).Image().Cluster().Identity().ID,
		Brokers: []protocol.Broker{
			{ID: 1, Address: c.Node(1).Address(), Protocols: map[string]string{"kafka": "", "greet": g.listener.Address}},
		},
		Topics: []protocol.Topic{
			{Name: "orders", ID: c.Node(1).Image().Topics().ByName("orders").ID(), Partitions: []protocol.Partition{led, led}},
		},
	}, metadata)

	require.NoError(t, c.Node(1).Stop())
	g.await(t, "accept greet", "initialize en", "advertise", "start", "listeners", "serve GREETING", "drain", "close")
}

func TestAHandlerThatFailsStopsTheStart(t *testing.T) {
	t.Parallel()
	whole := []string{"accept greet", "initialize en", "advertise", "start", "listeners", "close"}
	for name, test := range map[string]struct {
		spoil func(*testing.T, *greeter)
		want  string
		steps []string
	}{
		"accept":     {func(_ *testing.T, g *greeter) { g.failAt = "accept greet" }, "does not accept", whole[:1]},
		"initialize": {func(_ *testing.T, g *greeter) { g.failAt = "initialize en" }, "no initialize en today", whole[:2]},
		"start":      {func(_ *testing.T, g *greeter) { g.failAt = "start" }, "no start today", append(whole[:4:4], "close")},
		"Kafka's listener": {
			func(_ *testing.T, g *greeter) { g.listener = protocol.Listener{Name: "plaintext"} }, "that name is taken", whole,
		},
		"unknown listener": {func(_ *testing.T, g *greeter) { g.listener.Address = "" }, "not in the setting", whole},
		"port in use": {func(t *testing.T, g *greeter) {
			holder, err := net.Listen("tcp", g.listener.Address)
			require.NoError(t, err)
			t.Cleanup(func() { _ = holder.Close() })
		}, "is in use", whole},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGreeter(t)
			test.spoil(t, g)
			_, err := balsatest.Start(g.cluster())
			require.ErrorContains(t, err, "the greet handler: ")
			require.ErrorContains(t, err, test.want)
			g.await(t, test.steps...)
		})
	}
}

func TestLeaderEvents(t *testing.T) {
	t.Parallel()
	g := newGreeter(t)
	services := make(chan protocol.BrokerService, 2)
	c := balsatest.New(t, balsatest.Config{Combined: 1, Brokers: 1, Handlers: []protocol.Definition{{
		Name: "greet", New: func() protocol.Handler { return &lender{greeter: g, services: services} },
	}}})
	a := kafkatest.Dial(t, c.Node(1).Address())
	require.NoError(t, a.PlaceTopic(t.Context(), "orders", []int32{2, 1}, []int32{1, 2}))
	id := c.Node(1).Image().Topics().ByName("orders").ID()

	next, stop := iter.Pull((<-services).LeaderEvents(t.Context(), protocol.Caller{}))
	defer stop()
	want := func(event protocol.LeaderEvent) {
		t.Helper()
		event.Topic, event.TopicID = "orders", id
		got, _ := next()
		require.Equal(t, event, got)
	}
	want(protocol.LeaderEvent{Partition: 0, Leader: 2})
	want(protocol.LeaderEvent{Partition: 1, Leader: 1})
	require.NoError(t, c.Node(2).Crash()) // which also shrinks an ISR, and that is no event
	want(protocol.LeaderEvent{Partition: 0, Leader: 1, LeaderEpoch: 1})
	require.NoError(t, a.DeleteTopic(t.Context(), "orders"))
	want(protocol.LeaderEvent{Partition: 0, Leader: -1, LeaderEpoch: 1, Deleted: true})
	want(protocol.LeaderEvent{Partition: 1, Leader: -1, Deleted: true})
}

// lender is a handler without listeners, which hands out the service of node 1.
type lender struct {
	*greeter
	node     int32
	services chan<- protocol.BrokerService
}

func (l *lender) Initialize(config protocol.Config) error {
	l.node = config.NodeID
	return nil
}

func (l *lender) Start(_ context.Context, service protocol.BrokerService) error {
	if l.node == 1 {
		l.services <- service
	}
	return nil
}

func (*lender) Listeners() []protocol.Listener { return nil }
