package node_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
)

func recordsClient(t *testing.T, c *balsatest.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Bootstrap()...), kgo.DefaultProduceTopic("orders"), kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }), kgo.ProducerLinger(0), kgo.AlwaysRetryEOF(),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func value(n int) string { return fmt.Sprint(n, strings.Repeat(".", n%7*n%3000)) }

// produce writes the values with these numbers to the one partition of orders.
func produce(t *testing.T, client *kgo.Client, first, end int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var all []*kgo.Record
	for n := first; n < end; n++ {
		all = append(all, kgo.StringRecord(value(n)))
	}
	assert.NoError(t, client.ProduceSync(ctx, all...).FirstErr())
}

// wantValues reads orders from its beginning, and expects each value at the offset of its number.
func wantValues(t *testing.T, c *balsatest.Cluster, count int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := recordsClient(t, c, kgo.ConsumeTopics("orders"))
	defer client.Close()
	for n := 0; n < count; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d records", n)
		for record := range fetches.RecordsAll() {
			require.EqualValues(t, n, record.Offset)
			require.Equal(t, value(n), string(record.Value))
			require.Less(t, n, count)
			n++
		}
	}
}

func ordersCluster(t *testing.T) *balsatest.Cluster {
	return balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 3, Topics: []balsatest.Topic{{Name: "orders"}}})
}

func leaderOfOrders(c *balsatest.Cluster) *balsatest.Node {
	p, _ := c.Controllers()[0].Image().Topics().ByName("orders").Partition(0)
	return c.Node(p.Leader)
}

func TestRecordsComeBackInEveryCodec(t *testing.T) {
	t.Parallel()
	c := ordersCluster(t)
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for i, codec := range codecs {
		produce(t, recordsClient(t, c, kgo.ProducerBatchCompression(codec)), i*500, (i+1)*500)
	}
	wantValues(t, c, len(codecs)*500)
}

func TestRecordsSurviveCrashesOfTheLeader(t *testing.T) {
	t.Parallel()
	c := ordersCluster(t)
	client, count := recordsClient(t, c, kgo.ProducerBatchMaxBytes(4<<10), kgo.ProducerBatchCompression(kgo.NoCompression())), 0
	for range 4 {
		var writer sync.WaitGroup
		writer.Go(func() { produce(t, client, count, count+500) })
		time.Sleep(5 * time.Millisecond)
		victim := leaderOfOrders(c)
		require.NoError(t, victim.Crash())
		writer.Wait()
		count += 500
		require.NoError(t, victim.Start())
		require.NoError(t, c.Settle())
	}
	wantValues(t, c, count)
}

func TestRecordsFlowWhileTheControllersAreDown(t *testing.T) {
	t.Parallel()
	c := ordersCluster(t)
	require.NoError(t, c.Controllers()[0].Crash())
	produce(t, recordsClient(t, c), 0, 100)
	wantValues(t, c, 100)
}

func TestANewReplicaCopiesACompactedLog(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{
		Controllers: 1, Brokers: 3, Settings: map[string]string{"log.cleaner.backoff.ms": "10"},
		Topics: []balsatest.Topic{{Name: "orders", Configs: map[string]string{
			"cleanup.policy": "compact", "internal.segment.bytes": "1000", "min.cleanable.dirty.ratio": "0",
		}}},
	})
	client := recordsClient(t, c)
	for n := range 200 {
		require.NoError(t, client.ProduceSync(t.Context(), kgo.KeyStringRecord(fmt.Sprint(n%5), fmt.Sprint(n))).FirstErr())
	}
	read := func() (latest map[string]string, count int) {
		reader, latest := recordsClient(t, c, kgo.ConsumeTopics("orders")), map[string]string{}
		defer reader.Close()
		for latest["4"] != "199" {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			fetches := reader.PollFetches(ctx)
			cancel()
			require.NoError(t, fetches.Err())
			for record := range fetches.RecordsAll() {
				latest[string(record.Key)] = string(record.Value)
				count++
			}
		}
		return latest, count
	}
	for deadline, count := time.Now().Add(time.Minute), 200; count > 30; _, count = read() {
		require.True(t, time.Now().Before(deadline), "%d records are left", count)
	}

	wiped := leaderOfOrders(c)
	require.NoError(t, wiped.Stop())
	require.NoError(t, os.RemoveAll(wiped.Dir()))
	require.NoError(t, wiped.Start())
	wantHealthy(t, c)
	_, err := admin(t, wiped).ElectPreferred(t.Context())
	require.NoError(t, err)
	require.Equal(t, wiped, leaderOfOrders(c))
	latest, _ := read()
	assert.Equal(t, map[string]string{"0": "195", "1": "196", "2": "197", "3": "198", "4": "199"}, latest)
}

func TestLeadersGoBackByThemselves(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{
		Controllers: 1, Brokers: 3, Topics: []balsatest.Topic{{Name: "orders"}},
		Settings: map[string]string{"leader.imbalance.check.interval.seconds": "1"},
	})
	preferred := leaderOfOrders(c)
	require.NoError(t, preferred.Stop())
	require.NotEqual(t, preferred, leaderOfOrders(c))
	require.NoError(t, preferred.Start())
	require.NoError(t, c.Await(func(img *image.MetadataImage) bool {
		p, _ := img.Topics().ByName("orders").Partition(0)
		return p.Leader == preferred.ID()
	}))
}
