package trial

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/test/faults/check"
	"github.com/balsa/balsa/test/internal/procs"
)

// soakRound is how long the faults go on between two measurements.
const soakRound = 30 * time.Second

// gauge is a metric that must stay flat: its late median may exceed its early one by a fifth, and the slack.
type gauge struct {
	metric string
	slack  float64
}

var gauges = []gauge{
	{"process_resident_memory_bytes", 8 << 20}, {"go_memstats_heap_alloc_bytes", 2 << 20}, {"go_goroutines", 10}, {"process_open_fds", 10},
}

// soakPlan has every fault, but stops neither a controller nor a broker of its choice.
func soakPlan(seed uint64, length time.Duration) plan {
	return plan{
		seed: seed, flush: flushSoon, lanes: 2, length: length, patience: procs.Patience, segmentBytes: 64 << 10, spared: []int32{1, 4},
	}.with(faults...)
}

// soak is the play of a long trial. It measures the spared nodes whenever the cluster has got over a round of faults.
func soak(ctx context.Context, t *trial) error {
	if err := t.begin(ctx); err != nil {
		return err
	}
	spared := t.where(func(n *node) bool { return slices.Contains(t.plan.spared, n.ID) })
	samples := map[*node][][]float64{}
	for round := uint64(0); t.Now() < t.plan.length; round++ {
		if err := t.rage(ctx, round, soakRound); err != nil {
			return err
		}
		if !t.awaitProgress(ctx) {
			return nil
		}
		for _, n := range spared {
			sample, err := n.measure(ctx)
			if err != nil {
				return err
			}
			samples[n] = append(samples[n], sample)
			t.Note("%s has %.0f of %v", n, sample, gauges)
		}
	}
	for _, n := range spared {
		for i, g := range gauges {
			early, late := trend(samples[n], i)
			if t.tb.Logf("%s: %s went from %.0f to %.0f", n, g.metric, early, late); late > 1.2*early+g.slack {
				t.violate(check.NoLeaks, "%s of %s went from %.0f to %.0f", g.metric, n, early, late)
			}
		}
	}
	t.finish(ctx)
	return nil
}

// trend returns a gauge's medians over the second quarter of the samples, when caches are full, and over the last.
func trend(samples [][]float64, gauge int) (early, late float64) {
	median := func(quarter int) float64 {
		var values []float64
		for _, sample := range samples[len(samples)*quarter/4 : (len(samples)*(quarter+1)+3)/4] {
			values = append(values, sample[gauge])
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return median(1), median(3)
}

// measure returns the least that each gauge shows in a second, which leaves out most garbage and requests in hand.
func (n *node) measure(ctx context.Context) ([]float64, error) {
	least := slices.Repeat([]float64{math.Inf(1)}, len(gauges))
	for range 5 {
		var page string
		err := await(ctx, n.cluster.plan.patience, func(context.Context) (err error) {
			page, err = n.get("/metrics")
			return err
		})
		if err := errors.Join(err, notify.Sleep(ctx, 200*time.Millisecond, nil)); err != nil {
			return nil, err
		}
		for i, g := range gauges {
			match := regexp.MustCompile(`(?m)^` + g.metric + ` (.*)`).FindStringSubmatch(page)
			if match == nil {
				return nil, fmt.Errorf("%s has no metric %s", n, g.metric)
			}
			value, err := strconv.ParseFloat(match[1], 64)
			if err != nil {
				return nil, err
			}
			least[i] = min(least[i], value)
		}
	}
	return least, nil
}
