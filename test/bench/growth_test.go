package bench

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

var (
	rowGrowthProduce = row{"Producing", seconds}
	rowGrowthConsume = row{"Consuming", seconds}
	rowGrowthCPU     = row{"The servers' CPU", seconds}
	rowGrowthMemory  = row{"Memory of all six", bytes}
)

const (
	recordsPerPartition = 100
	recordsPerBatch     = 10
	recordsPerClient    = 20
	// mostGrowth is the aim.
	mostGrowth = 12
)

// growth is a load that is measured at a size, and at ten times that.
type growth struct {
	name string
	size int
	// produce makes a topic, fills it and returns the seconds that filling took. What it connects stays until memory is read.
	produce func(w *workload, size int, closing *[]*kgo.Client) (t *traffic, records int, elapsed float64)
}

var growths = []growth{
	{"partitions", 1000, func(w *workload, partitions int, _ *[]*kgo.Client) (*traffic, int, float64) {
		return spread(w, partitions, recordsPerBatch)
	}},
	{"scattered partitions", 1000, func(w *workload, partitions int, _ *[]*kgo.Client) (*traffic, int, float64) {
		return spread(w, partitions, 1)
	}},
	{"clients", 300, fromMany},
	// With fewer, much of the smaller load would not be due for writing back, and so cost less than its share.
	{"records", 1_000_000, func(w *workload, records int, _ *[]*kgo.Client) (*traffic, int, float64) {
		return w.newTraffic(dataPartitions).fill(records)
	}},
}

// spread gives the client a buffer that grows too. Otherwise ten times the partitions would get smaller batches as well as more.
func spread(w *workload, partitions, run int) (*traffic, int, float64) {
	t := w.newTraffic(int32(partitions), inTurn(), kgo.MaxBufferedRecords(partitions*recordsPerBatch))
	t.run = run
	return t.fill(partitions * recordsPerPartition)
}

func (t *traffic) fill(records int) (_ *traffic, _ int, elapsed float64) {
	rate, _ := t.pour(records)
	return t, records, float64(records) * recordSize / rate
}

// fromMany has all clients connect at once, and wait for each of their records.
func fromMany(w *workload, size int, clients *[]*kgo.Client) (t *traffic, records int, elapsed float64) {
	t = w.newTraffic(dataPartitions, inTurn())
	for range size {
		*clients = append(*clients, t.connect())
	}
	elapsed, _ = t.cost(func(ctx context.Context) {
		group, ctx := errgroup.WithContext(ctx)
		for i, client := range *clients {
			group.Go(func() (err error) {
				for sent := 0; sent < recordsPerClient && err == nil; sent++ {
					err = client.ProduceSync(ctx, t.record(i, recordSize)).FirstErr()
				}
				return err
			})
		}
		require.NoError(t.tb, group.Wait())
	})
	return t, size * recordsPerClient, elapsed
}

// at measures a fresh cluster.
func (g growth) at(tb testing.TB, balsa system, size int) figures {
	return round(tb, balsa, "", pace{}, func(w *workload) {
		var clients []*kgo.Client
		defer func() {
			for _, client := range clients {
				client.Close()
			}
		}()
		w.startUp()
		before := w.cpu()
		t, records, elapsed := g.produce(w, size, &clients)
		runtime.GC() // the producers' garbage is not the consumer's cost
		rate, _ := t.drain(records)
		w.figures[rowGrowthProduce], w.figures[rowGrowthConsume] = elapsed, float64(records)*recordSize/rate
		w.figures[rowGrowthCPU] = (w.cpu() - before).Seconds()
		w.figures[rowGrowthMemory], _ = w.usage(0)
	})
}

var growthRows = []row{rowGrowthProduce, rowGrowthConsume, rowGrowthCPU, rowGrowthMemory}

// BenchmarkGrowth prints what ten times the partitions, clients or records cost.
func BenchmarkGrowth(b *testing.B) {
	balsa := balsaSystem(b)
	for _, g := range growths {
		b.Run(g.name, func(b *testing.B) {
			var small, large rounds
			for range *roundCount {
				small, large = append(small, g.at(b, balsa, g.size)), append(large, g.at(b, balsa, 10*g.size))
			}
			printGrowth([]string{g.name, fmt.Sprint(g.size), fmt.Sprint(10 * g.size)}, growthRows, small, large)
		})
	}
}

func printGrowth(header []string, rows []row, small, large rounds) {
	fmt.Print("\n", markdown(append(header, "Growth"), rows, func(r row) []string {
		verdict := small.ratio(r, large)
		if times, _ := small.advantage(r, large); times > mostGrowth {
			verdict += ", missed"
		}
		return []string{small.cell(r), large.cell(r), verdict}
	}))
}

func TestGrowthMeasuresEveryRow(t *testing.T) {
	balsa := balsaSystem(t)
	for _, g := range growths {
		measured := g.at(t, balsa, 5)
		for _, r := range growthRows {
			assert.Positive(t, measured[r], "%s: %s", g.name, r.name)
		}
	}
}
