package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

// BenchmarkFirstGroupRecord times the first consumer of a fresh "balsa dev", from its creation to a record. That
// includes the creation of the offsets topic.
func BenchmarkFirstGroupRecord(b *testing.B) {
	const port = 29092
	binary, seed := procs.Build(b), fmt.Sprint("127.0.0.1:", port)
	var times []time.Duration
	for b.Loop() {
		dev := procs.Spawn(b, exec.Command(binary, "dev", "--port", fmt.Sprint(port)))
		procs.Eventually(b, func() error {
			if require.True(b, dev.Running(), dev.Output()); !strings.Contains(dev.Output(), "The cluster is ready") {
				return errors.New("it is not ready")
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(b.Context(), procs.Patience)
		require.NoError(b, kafkatest.Dial(b, seed).CreateTopic(ctx, "orders", 6, 3))
		producer, err := kgo.NewClient(kgo.SeedBrokers(seed))
		require.NoError(b, err)
		require.NoError(b, producer.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).FirstErr())

		began := time.Now()
		consumer, err := kgo.NewClient(kgo.SeedBrokers(seed), kgo.ConsumerGroup("first"), kgo.ConsumeTopics("orders"))
		require.NoError(b, err)
		require.Len(b, consumer.PollFetches(ctx).Records(), 1)
		times = append(times, time.Since(began))

		cancel()
		consumer.Close()
		producer.Close()
		dev.Terminate()
	}
	reportTimes(b, times)
}

func reportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
}
