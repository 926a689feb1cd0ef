package client_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/internal/testmain"
)

func TestMain(m *testing.M) {
	testmain.Overlap(6)
	goleak.VerifyTestMain(m)
}

const patience = time.Minute

// rig is a cluster with the topic orders.
type rig struct {
	*balsatest.Cluster
	t   *testing.T
	ctx context.Context
}

func newRig(t *testing.T, brokers, partitions int, configs ...string) *rig {
	t.Parallel()
	topic := balsatest.Topic{Name: "orders", Partitions: partitions, Configs: map[string]string{}}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs[key] = value
	}
	return rigOf(t, balsatest.Config{Brokers: brokers, Topics: []balsatest.Topic{topic}, Settings: map[string]string{
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "1",
		"group.consumer.heartbeat.interval.ms": "50", "group.consumer.min.heartbeat.interval.ms": "50",
	}})
}

func rigOf(t *testing.T, config balsatest.Config) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return &rig{balsatest.New(t, config), t, ctx}
}

func (r *rig) clientOver(scheme string, options client.Options) *client.Client {
	c, err := client.New(scheme+"://"+strings.Join(r.Bootstrap(), ","), options)
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) client(options client.Options) *client.Client { return r.clientOver("balsa", options) }

func (r *rig) producer(c *client.Client, options client.ProducerOptions) *client.Producer {
	p, err := c.NewProducer(r.ctx, "orders", options)
	require.NoError(r.t, err)
	return p
}

func (r *rig) reader(c *client.Client, options client.ReaderOptions) *client.Reader {
	reader, err := c.NewReader(r.ctx, "orders", options)
	require.NoError(r.t, err)
	r.t.Cleanup(reader.Close)
	return reader
}

func (r *rig) franz(options ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.Bootstrap()...), kgo.DefaultProduceTopic("orders"), kgo.MetadataMinAge(50*time.Millisecond))...)
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) admin() *kadm.Client { return kadm.NewClient(r.franz()) }

// send stores each value in a partition.
func (r *rig) send(p *client.Producer, partition int32, values ...string) {
	for _, value := range values {
		_, err := p.Send(r.ctx, client.Record{Partition: &partition, Value: []byte(value)})
		require.NoError(r.t, err)
	}
}

type source interface {
	Next(context.Context) (client.Message, error)
}

func (r *rig) next(from source) client.Message {
	m, err := from.Next(r.ctx)
	require.NoError(r.t, err)
	return m
}

func (r *rig) values(from source, count int) (values []string) {
	for range count {
		values = append(values, string(r.next(from).Value))
	}
	return values
}

// stored counts the records in all partitions.
func (r *rig) stored() (count int) {
	admin := r.admin()
	r.eventually(func() bool {
		ends, err := admin.ListEndOffsets(r.ctx, "orders")
		count = 0
		ends.Each(func(end kadm.ListedOffset) { count += int(end.Offset) })
		return err == nil && ends.Error() == nil
	})
	return count
}

func (r *rig) eventually(holds func() bool) {
	r.t.Helper()
	require.Eventually(r.t, holds, patience, 2*time.Millisecond)
}

func (r *rig) leader(partition int32) *balsatest.Node {
	p, _ := r.Node(1).Image().Topics().ByName("orders").Partition(partition)
	return r.Node(p.Leader)
}

func numbered(count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprint(i))
	}
	return values
}

// network is a client's sockets, which it counts and can stall or break.
type network struct {
	mu    sync.Mutex
	dials map[string]int
	open  map[*socket]string
	// While one of these is not nil, no byte goes that way until it is closed.
	sending, receiving chan struct{}
}

type socket struct {
	net.Conn
	network *network
	closed  chan struct{}
	once    sync.Once
}

func newNetwork() *network { return &network{dials: map[string]int{}, open: map[*socket]string{}} }

func (n *network) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.dials[address]++; err != nil {
		return nil, err
	}
	s := &socket{Conn: conn, network: n, closed: make(chan struct{})}
	n.open[s] = address
	return s, nil
}

func (n *network) counts() (dials, open map[string]int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	dials, open = map[string]int{}, map[string]int{}
	for address, count := range n.dials {
		dials[address] = count
	}
	for _, address := range n.open {
		open[address]++
	}
	return dials, open
}

func (n *network) stall(way *chan struct{}) (resume func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	gate := make(chan struct{})
	*way = gate
	return sync.OnceFunc(func() { close(gate) })
}

func (n *network) breakAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for s := range n.open {
		_ = s.Conn.Close()
	}
}

func (s *socket) pass(way *chan struct{}) {
	s.network.mu.Lock()
	gate := *way
	s.network.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-s.closed:
		}
	}
}

func (s *socket) Write(p []byte) (int, error) {
	s.pass(&s.network.sending)
	return s.Conn.Write(p)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.pass(&s.network.receiving)
	return n, err
}

func (s *socket) Close() error {
	s.once.Do(func() { close(s.closed) })
	s.network.mu.Lock()
	delete(s.network.open, s)
	s.network.mu.Unlock()
	return s.Conn.Close()
}
