package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	rowProduce      = row{"Producing 1 KB records flat out", bytesPerSecond}
	rowProduceCPU   = row{"The servers' CPU for producing", secondsPerByte}
	rowConsume      = row{"Consuming them", bytesPerSecond}
	rowConsumeCPU   = row{"The servers' CPU for consuming", secondsPerByte}
	rowOneRecord    = row{"One 100-byte record at a time, median", seconds}
	rowOneRecordCPU = row{"The servers' CPU for each", seconds}
	rowDelay        = row{"Producer to consumer at 5,000 records a second, median", seconds}
	rowDelayTail    = row{"The same, 99th percentile", seconds}
	rowDataMemory   = row{"Memory of all six after these", bytes}
	rowMostMemory   = row{"The most after any of them", bytes}
	rowProduceGap   = row{"SIGKILL of a broker to a write on every partition", seconds}

	dataRows = []row{
		rowProduce, rowProduceCPU, rowConsume, rowConsumeCPU, rowOneRecord, rowOneRecordCPU, rowDelay, rowDelayTail,
		rowDataMemory, rowMostMemory, rowProduceGap,
	}
)

// aims has by how much balsa is meant to be better, where that is more than being no worse.
var aims = map[row]float64{
	rowProduce: 1.5, rowProduceCPU: 1.5, rowOneRecord: 3, rowOneRecordCPU: 5, rowDelay: 10, rowDelayTail: 5, rowDataMemory: 10, rowProduceGap: 50,
}

func aimOf(r row) float64 { return max(aims[r], 1) }

// promptDeletes frees the disk and the page cache between loads. Kafka would keep a deleted topic's files for a minute.
const promptDeletes = "log.segment.delete.delay.ms=100\n"

// passes runs a load several times to warm up, and as often again. It keeps the median of each figure from those.
func (w *workload) passes(count int, load func() figures) {
	var measured rounds
	for range 2 * count {
		measured = append(measured, load())
	}
	for r := range measured[0] {
		w.figures[r] = median(measured[count:].of(r))
	}
}

// dataPath measures dataRows.
func (w *workload) dataPath() {
	w.startUp()
	w.passes(w.bulkPasses, func() figures {
		t, f := w.newTraffic(dataPartitions), figures{}
		defer t.end()
		f[rowProduce], f[rowProduceCPU] = t.pour(w.records)
		f[rowConsume], f[rowConsumeCPU] = t.drain(w.records)
		return f
	})
	w.passes(1, func() figures {
		t, f := w.newTraffic(dataPartitions), figures{}
		defer t.end()
		f[rowOneRecord], f[rowOneRecordCPU] = t.oneByOne(w.records / 100)
		return f
	})
	w.passes(1, func() figures {
		t := w.newTraffic(dataPartitions)
		defer t.end()
		delays := t.steady(func() { time.Sleep(w.window) })
		return figures{rowDelay: median(delays), rowDelayTail: percentile(delays, 99)}
	})
	w.figures[rowProduceGap] = w.produceGap()
}

// produceGap has a client whose own waits are too short to hide the servers'.
func (w *workload) produceGap() float64 {
	const pause = 10 * time.Millisecond
	t := w.newTraffic(dataPartitions)
	client := t.connect(inTurn(), kgo.MetadataMinAge(pause), kgo.RetryBackoffFn(func(int) time.Duration { return pause }))
	defer client.Close()
	ctx, cancel := context.WithTimeout(w.tb.Context(), patience)
	defer cancel()
	require.NoError(w.tb, t.touchAll(ctx, client))
	began := time.Now()
	w.brokers()[2].Signal(syscall.SIGKILL)
	require.NoError(w.tb, t.touchAll(ctx, client))
	return time.Since(began).Seconds()
}

// alternate measures balsa and Kafka in turn, and prints their table.
func alternate(b *testing.B, rows []row, measure func(system) figures) (ours, theirs rounds) {
	require.Positive(b, *roundCount)
	balsa := balsaSystem(b)
	for i := range *roundCount {
		fmt.Printf("round %d of %d\n", i+1, *roundCount)
		turns := []func(){func() { ours = append(ours, measure(balsa)) }}
		if !*alone { // each goes first in every other round
			turns = slices.Insert(turns, 1-i%2, func() { theirs = append(theirs, measure(kafkaSystem(b))) })
		}
		for _, turn := range turns {
			turn()
		}
	}
	fmt.Print(markdown([]string{"Workload", "Kafka", "balsa", "Better by", "Aim"}, rows, func(r row) []string {
		aim := fmt.Sprint(aimOf(r), "x")
		if times, both := ours.advantage(r, theirs); both && times < aimOf(r) {
			aim += ", missed"
		}
		return []string{theirs.cell(r), ours.cell(r), ours.ratio(r, theirs), aim}
	}))
	return ours, theirs
}

// BenchmarkDataPath produces and consumes on balsa and on Kafka, and measures the machine's limit before each cluster.
func BenchmarkDataPath(b *testing.B) {
	var limits rounds
	ours, theirs := alternate(b, dataRows, func(s system) figures {
		bare := workload{figures: figures{}}
		bare.passes(fullPace.bulkPasses, func() figures { return machineLimit(b, fullPace.records*recordSize) })
		limits = append(limits, bare.figures)
		return round(b, s, promptDeletes, fullPace, (*workload).dataPath)
	})
	for _, r := range []row{rowProduce, rowProduceCPU} {
		share, _ := ours.advantage(r, limits)
		fmt.Printf("%s: the machine's limit is %s, and balsa reaches %.0f%% of it.\n", r.name, limits.cell(r), 100*share)
	}
	if *plotFile != "" {
		require.NoError(b, os.WriteFile(*plotFile, []byte(plot(dataRows, ours, theirs)), 0o600))
	}
}

var dataHaste = pace{window: 100 * time.Millisecond, records: 2000, bulkPasses: 1, many: 20}

func TestTheDataPathMeasuresEveryRow(t *testing.T) {
	measured := round(t, balsaSystem(t), promptDeletes, dataHaste, (*workload).dataPath)
	for _, r := range dataRows {
		assert.Positive(t, measured[r], r.name)
	}
}
