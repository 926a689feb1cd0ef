package bench

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/procs"
)

var (
	rowLoop     = row{"A hand-written loop", bytesPerSecond}
	rowIdentity = row{"The identity function", bytesPerSecond}
	rowWasm     = row{"A Wasm function that emits each record", bytesPerSecond}
	rowUpper    = row{"The starter, which upper-cases each value", bytesPerSecond}
	copyRows    = []row{rowLoop, rowIdentity, rowWasm, rowUpper}
)

// BenchmarkFunctions copies a topic with one instance, and with a loop in franz-go. The aims are 0.8 of that for the identity, and 0.5 for Wasm.
func BenchmarkFunctions(b *testing.B) {
	var all rounds
	balsa, modules := balsaSystem(b), buildModules(b)
	for range *roundCount {
		round(b, balsa, promptDeletes, fullPace, func(w *workload) { all = append(all, w.copies(modules)...) })
	}
	fmt.Print("\n", markdown([]string{"Copied by", "Rate", "Of the loop's"}, copyRows, func(r row) []string {
		return []string{all.cell(r), digits(100*median(all.of(r))/median(all.of(rowLoop))) + "%"}
	}))
}

// kit is the balsa command, and the options of each row that is a function.
type kit struct {
	binary  string
	options map[row][]string
}

func (k kit) run(tb testing.TB, args ...string) {
	output, err := exec.Command(k.binary, args...).CombinedOutput()
	require.NoError(tb, err, "%s", output)
}

func buildModules(tb testing.TB) kit {
	k, dir := kit{binary: procs.Build(tb)}, tb.TempDir()
	starter, upper, pass := filepath.Join(dir, "upper"), filepath.Join(dir, "upper.wasm"), filepath.Join(dir, "pass.wasm")
	k.run(tb, "function", "init", starter, "--sdk", procs.Repository)
	k.run(tb, "function", "build", starter, "-o", upper)
	k.run(tb, "function", "build", filepath.Join(procs.Repository, "function/testdata/menagerie"), "-o", pass)
	k.options = map[row][]string{rowIdentity: nil, rowWasm: {"--wasm", pass, "--config", "mode=pass"}, rowUpper: {"--wasm", upper}}
	return k
}

// copies has all take turns on one input of JSON, and leaves out a first pass.
func (w *workload) copies(k kit) (passes rounds) {
	w.startUp()
	in := w.newTraffic(dataPartitions)
	in.stock = events()
	in.pour(w.records)
	for range 1 + w.bulkPasses {
		f := figures{}
		for _, r := range copyRows {
			out := w.newTraffic(dataPartitions)
			if options, isFunction := k.options[r]; isFunction {
				f[r] = in.copyByFunction(k, out, options)
			} else {
				f[r] = in.copyByHand(out)
			}
			out.end()
		}
		passes = append(passes, f)
	}
	return passes[1:]
}

// fillRate watches a topic fill. It counts from when it first sees a record, so that no start is in it, to when the last is replicated.
func (t *traffic) fillRate() float64 {
	client := t.connect()
	defer client.Close()
	var (
		began         time.Time
		first, stored int64
	)
	for deadline := time.Now().Add(procs.Patience); stored < int64(t.records); time.Sleep(10 * time.Millisecond) {
		ends, err := kadm.NewClient(client).ListEndOffsets(t.tb.Context(), t.topic)
		require.NoError(t.tb, err)
		require.True(t.tb, time.Now().Before(deadline), "only %d records were copied", stored)
		stored = 0
		if ends.Each(func(end kadm.ListedOffset) { stored += end.Offset }); first == 0 && stored < int64(t.records) {
			began, first = time.Now(), stored
		}
	}
	require.EqualValues(t.tb, t.records, stored)
	return float64(stored-first) * recordSize / time.Since(began).Seconds()
}

// copyByHand has the settings of the fastest producer here, and commits nothing.
func (t *traffic) copyByHand(out *traffic) float64 {
	consumer, producer := t.connect(kgo.ConsumeTopics(t.topic)), out.connect(kgo.ProducerLinger(5*time.Millisecond))
	defer consumer.Close()
	defer producer.Close()
	ctx, cancel := context.WithCancel(t.tb.Context())
	ended, promise := make(chan struct{}), kgo.AbortingFirstErrPromise(producer)
	defer func() {
		cancel()
		<-ended
	}()
	go func() {
		defer close(ended)
		for ctx.Err() == nil {
			consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
				producer.Produce(ctx, &kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}, promise.Promise())
			})
		}
	}()
	return out.fillRate()
}

func (t *traffic) copyByFunction(k kit, out *traffic, options []string) float64 {
	bootstrap := "--bootstrap=" + t.brokers()[0].address
	create := procs.Spawn(t.tb, exec.Command(k.binary, append([]string{"function", "create", "copy", "--input", t.topic, "--output", out.topic, bootstrap}, options...)...))
	rate := out.fillRate()
	require.NoError(t.tb, create.Wait())
	k.run(t.tb, "function", "delete", "copy", bootstrap)
	return rate
}

func TestFunctionsAreMeasured(t *testing.T) {
	modules := buildModules(t)
	round(t, balsaSystem(t), promptDeletes, pace{records: 50_000, bulkPasses: 1}, func(w *workload) {
		passes := w.copies(modules)
		for _, r := range copyRows {
			assert.Positive(t, median(passes.of(r)), r.name)
		}
	})
}
