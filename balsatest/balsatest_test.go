package balsatest_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
)

var shared *balsatest.Cluster

func TestMain(m *testing.M) {
	var err error
	shared, err = balsatest.Start(balsatest.Config{Topics: []balsatest.Topic{
		{Name: "orders", Partitions: 4, Configs: map[string]string{"retention.ms": "1000"}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := shared.Close(); err != nil {
		log.Fatal(err)
	}
	if err := goleak.Find(); err != nil {
		log.Fatal(err)
	}
}

func Example() {
	cluster, err := balsatest.Start(balsatest.Config{Brokers: 3, Topics: []balsatest.Topic{{Name: "orders", Partitions: 6}}})
	if err != nil {
		panic(err)
	}
	defer cluster.Close()

	if err := cluster.Brokers()[0].Crash(); err != nil {
		panic(err)
	}
	if err := cluster.Settle(); err != nil {
		panic(err)
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Bootstrap()...))
	if err != nil {
		panic(err)
	}
	defer client.Close()
	brokers, err := kadm.NewClient(client).ListBrokers(context.Background())
	fmt.Println(brokers.NodeIDs(), err)
	// Output: [3 4] <nil>
}

func TestAClusterFromTestMainHasItsTopics(t *testing.T) {
	t.Parallel()
	img := shared.Node(1).Image()
	assert.EqualValues(t, 4, img.Topics().ByName("orders").PartitionCount())
	retention, _ := img.Configs().Get(image.TopicResource("orders"), "retention.ms")
	assert.Equal(t, "1000", retention.Value)
	require.ErrorIs(t, shared.CreateTopic(balsatest.Topic{Name: "orders"}), kerr.TopicAlreadyExists)
}

func TestShapes(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		config               balsatest.Config
		controllers, brokers int
	}{
		{balsatest.Config{}, 1, 1},
		{balsatest.Config{Brokers: 2}, 1, 2},
		{balsatest.Config{Controllers: 2}, 2, 0},
		{balsatest.Config{Controllers: 3, Combined: 2, Brokers: 5}, 5, 7},
	} {
		t.Run(fmt.Sprint(test.controllers, "+", test.brokers), func(t *testing.T) {
			t.Parallel()
			c := balsatest.New(t, test.config)
			assert.Len(t, c.Controllers(), test.controllers)
			assert.Len(t, c.Bootstrap(), test.brokers)
			for _, n := range c.Brokers() {
				b, _ := c.Node(1).Image().Cluster().Broker(n.ID())
				assert.Equal(t, n.Address(), b.Endpoints[0].Address())
			}
		})
	}
}

func TestAPortSurvivesARestart(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders"}}})
	n, before := c.Node(1), c.Bootstrap()
	require.ErrorContains(t, n.Start(), "started already")
	for _, stop := range []func() error{n.Stop, n.Crash} {
		require.NoError(t, stop())
		assert.False(t, n.Running())
		_, err := net.Dial("tcp", n.Address())
		require.ErrorIs(t, err, syscall.ECONNREFUSED)

		require.NoError(t, n.Start())
		assert.Equal(t, before, c.Bootstrap())
		assert.NotNil(t, n.Image().Topics().ByName("orders"))
	}
	require.NoError(t, c.Close())
	_, err := os.Stat(n.Dir())
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestBadConfigs(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]balsatest.Config{
		"num.partitons":   {Settings: map[string]string{"num.partitons": "6"}},
		"log.dirs cannot": {Settings: map[string]string{"log.dirs": "elsewhere"}},
		"negative":        {Brokers: -1},
		"names node 5":    {NodeSettings: map[int32]map[string]string{5: {}}},
		"num.partitions":  {Settings: map[string]string{"num.partitions": "many"}},
		"REPLICATION":     {Topics: []balsatest.Topic{{Name: "orders", ReplicationFactor: 2}}},
	} {
		_, err := balsatest.Start(config)
		assert.ErrorContains(t, err, want)
	}
}

// spyTB notes what a cluster logs when its test ends.
type spyTB struct {
	testing.TB
	failed  bool
	cleanup func()
	logged  string
}

func (s *spyTB) Failed() bool                    { return s.failed }
func (s *spyTB) Cleanup(f func())                { s.cleanup = f }
func (s *spyTB) Logf(format string, args ...any) { s.logged += fmt.Sprintf(format, args...) }

func TestTheLogIsShownOnlyOnFailure(t *testing.T) {
	t.Parallel()
	passing, failing := &spyTB{TB: t}, &spyTB{TB: t, failed: true}
	for _, spy := range []*spyTB{passing, failing} {
		balsatest.New(spy, balsatest.Config{})
		spy.cleanup()
	}
	assert.Empty(t, passing.logged)
	assert.Contains(t, failing.logged, "the broker is ready")
}

// slowPublisher takes its time to see that a broker is fenced.
type slowPublisher struct{ fenced atomic.Bool }

func (*slowPublisher) Name() string { return "slow" }

func (p *slowPublisher) OnMetadataUpdate(_ *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	time.Sleep(100 * time.Millisecond)
	b, _ := img.Cluster().Broker(3)
	p.fenced.Store(b.Fenced)
	return nil
}

func TestSettleWaitsForEveryPublisher(t *testing.T) {
	t.Parallel()
	slow := new(slowPublisher)
	c := balsatest.New(t, balsatest.Config{Brokers: 2, Publishers: func(node int32) []loader.MetadataPublisher {
		return map[int32][]loader.MetadataPublisher{2: {slow}}[node]
	}})
	require.NoError(t, c.Node(3).Crash())
	require.NoError(t, c.Settle())
	assert.True(t, slow.fenced.Load())
}
