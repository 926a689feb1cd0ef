package bench

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

const (
	quotaSpan      = 20 * time.Second
	quotaBatchSize = 100_000
)

// flood writes batches one after another for quotaSpan, or reads them, and returns the MB that it moved in a second.
func flood(b *testing.B, seed, clientID, topic string, reads bool) float64 {
	options := []kgo.Opt{kgo.SeedBrokers(seed), kgo.ClientID(clientID), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0)}
	if reads {
		options = append(options, kgo.ConsumeTopics(topic))
	}
	client, err := kgo.NewClient(options...)
	require.NoError(b, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.Context(), quotaSpan)
	defer cancel()
	var records int
	for value := make([]byte, quotaBatchSize); ctx.Err() == nil; {
		if reads {
			records += client.PollFetches(ctx).NumRecords()
		} else if client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).FirstErr() == nil {
			records++
		}
	}
	return float64(records) * quotaBatchSize / 1e6 / quotaSpan.Seconds()
}

// BenchmarkQuota has a producer and a consumer go as fast as they can under quotas of 1 MB/s, beside a producer that has
// none. That one is also measured alone, before and after. All use one broker.
func BenchmarkQuota(b *testing.B) {
	cluster := procs.Start(b, procs.OneController, map[string]string{
		"log.retention.bytes": "500000000", "log.segment.bytes": "100000000", "log.retention.check.interval.ms": "500", "log.segment.delete.delay.ms": "500",
	})
	broker := cluster.Brokers()[0]
	for _, topic := range []string{"stock", "limited", "neighbour"} {
		require.NoError(b, kafkatest.Dial(b, broker.Address()).PlaceTopic(b.Context(), topic, []int32{broker.ID}))
	}
	stocker, err := kgo.NewClient(kgo.SeedBrokers(broker.Address()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	require.NoError(b, err)
	defer stocker.Close()
	for range 1000 {
		require.NoError(b, stocker.ProduceSync(b.Context(), &kgo.Record{Topic: "stock", Value: make([]byte, quotaBatchSize)}).FirstErr())
	}
	cluster.Balsa("quota", "set", "--client-id", "limited", "producer_byte_rate=1000000", "consumer_byte_rate=1000000")

	neighbour := func() float64 { return flood(b, broker.Address(), "neighbour", "neighbour", false) }
	for b.Loop() {
		before := neighbour()
		var limited sync.WaitGroup
		var written, read float64
		limited.Go(func() { written = flood(b, broker.Address(), "limited", "limited", false) })
		limited.Go(func() { read = flood(b, broker.Address(), "limited", "stock", true) })
		beside := neighbour()
		limited.Wait()
		for unit, value := range map[string]float64{"written": written, "read": read, "before": before, "beside": beside, "after": neighbour()} {
			b.ReportMetric(value, unit+"-MB/s")
		}
	}
}
