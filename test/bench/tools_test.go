package bench

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/kafka"
)

var (
	rowsProducerTool = ratesOf("ProducerPerformance")
	rowsConsumerTool = ratesOf("ConsumerPerformance")
)

// BenchmarkKafkasTools takes the rates that Kafka's own performance tools report.
func BenchmarkKafkasTools(b *testing.B) {
	require.NoError(b, kafka.Fetch())
	alternate(b, []row{rowsProducerTool.rate, rowsProducerTool.cpu, rowsConsumerTool.rate, rowsConsumerTool.cpu}, func(s system) figures {
		return round(b, s, promptDeletes, fullPace, (*workload).tools)
	})
}

func (w *workload) tools() {
	w.startUp()
	w.passes(w.bulkPasses, func() figures {
		t, f := w.newTraffic(dataPartitions), figures{}
		defer t.end()
		f[rowsProducerTool.rate], f[rowsProducerTool.cpu] = t.runTool(`(?m)^%d records sent, ([\d.]+) records/sec.* 99th`,
			"ProducerPerformance", "--record-size", strconv.Itoa(recordSize), "--throughput", "-1")
		// The last column leaves out the time to join the group, which is mostly a delay that can be set.
		f[rowsConsumerTool.rate], f[rowsConsumerTool.cpu] = t.runTool(`(?m), %d, .*, ([\d.]+)$`, "ConsumerPerformance")
		return f
	})
}

// runTool finds the records a second in a tool's output, by a pattern that has a verb for how many it must have moved.
func (t *traffic) runTool(pattern, class string, args ...string) (rate, cpu float64) {
	args = append(args, "--bootstrap-server", t.brokers()[0].address, "--topic", t.topic, "--num-records", strconv.Itoa(t.records))
	_, cpu = t.bulk(t.records, func(ctx context.Context) {
		output, err := kafka.Tool(ctx, "org.apache.kafka.tools."+class, args...).CombinedOutput()
		require.NoError(t.tb, err, "%s", output)
		found := regexp.MustCompile(fmt.Sprintf(pattern, t.records)).FindSubmatch(output)
		require.NotNil(t.tb, found, "%s", output)
		rate, err = strconv.ParseFloat(string(found[1]), 64)
		require.NoError(t.tb, err)
	})
	return rate * recordSize, cpu
}
