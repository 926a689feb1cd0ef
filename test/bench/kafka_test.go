package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	roundCount = flag.Int("rounds", 3, "how many fresh clusters each figure is the median of")
	alone      = flag.Bool("alone", false, "leave Kafka out of the comparisons")
)

func init() {
	flag.IntVar(&fullPace.records, "records", fullPace.records, "how many records a load on the data path has")
}

var comparedRows = []row{
	rowStart, rowIdleMemory, rowIdleCPU, rowOneChange, rowManyChanges, rowNewTopic, rowKillController, rowStopController,
	rowCreateMany, rowLoadedMemory, rowKillBroker, rowRestartBroker, rowStopBroker,
}

// round runs some of the workload on a fresh cluster.
func round(tb testing.TB, s system, settings string, p pace, run func(*workload)) figures {
	w := &workload{cluster: layOut(tb, s, func(*node) string { return settings }), pace: p, figures: figures{}}
	run(w)
	w.discard()
	return w.figures
}

// BenchmarkAgainstKafka runs one workload on balsa and on Kafka in turn, and prints the table.
func BenchmarkAgainstKafka(b *testing.B) {
	require.Positive(b, *roundCount)
	var ours, defaults, eager rounds
	balsa := balsaSystem(b)
	for i := range *roundCount {
		fmt.Printf("round %d of %d\n", i+1, *roundCount)
		if ours = append(ours, round(b, balsa, "", fullPace, (*workload).all)); *alone {
			continue
		}
		kafka := kafkaSystem(b)
		defaults = append(defaults, round(b, kafka, "", fullPace, (*workload).all))
		eager = append(eager, round(b, kafka, "controller.quorum.append.linger.ms=0", fullPace, (*workload).writes))
		delete(eager[i], rowStart)
	}
	header := []string{"Workload", "Kafka", "balsa", "Better by", "Kafka, no linger", "Better by"}
	fmt.Print(markdown(header, comparedRows, func(r row) []string {
		return []string{defaults.cell(r), ours.cell(r), ours.ratio(r, defaults), eager.cell(r), ours.ratio(r, eager)}
	}))
	fmt.Println(`"No linger" is controller.quorum.append.linger.ms=0. Kafka's failover rows, and balsa's SIGSTOP rows, include timeouts that can be lowered.`)
	fmt.Println("With 10,000 partitions, Kafka creates and recovers a log on disk for each replica. balsa has none for an empty one.")
}

// The benchmarks take too long for every change, so this runs the workload in haste, and judges no figure.
func TestTheWorkloadMeasuresEveryRow(t *testing.T) {
	haste := pace{window: 200 * time.Millisecond, warmUp: 100 * time.Millisecond, samples: 3}
	measured := round(t, balsaSystem(t), "broker.session.timeout.ms=2000\nbroker.heartbeat.interval.ms=200", haste, (*workload).all)
	for _, r := range comparedRows {
		assert.Positive(t, measured[r], r.name)
	}
}
