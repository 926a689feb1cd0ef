package trial

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/balsa/balsa/test/faults/clients"
	"github.com/balsa/balsa/test/internal/procs"
)

// plan is all that a seed decides. What the faults hit, and when, also depends on how the processes are scheduled.
type plan struct {
	seed uint64
	// combined is three nodes that are both, and a broker. Otherwise there are three controllers and four brokers.
	combined bool
	// flush is one of flushes.
	flush string
	// rackAware sends consumers to followers, which then hear of each commit at once.
	rackAware bool
	faults    []*fault
	// lanes is how many faults may be in force at once.
	lanes int
	// length is how long the faults go on.
	length       time.Duration
	segmentBytes int
	// patience bounds each wait for something that must happen once they are healed.
	patience time.Duration
	// spared are nodes that are never stopped, so that a leak can show.
	spared []int32
}

const (
	flushNever  = "log.flush.interval.messages=9223372036854775807"
	flushSoon   = "log.flush.interval.ms=300"
	flushAlways = "log.flush.interval.messages=1"
)

// newPlan has one seed in four try a fault alone, one in four all of them, and the rest a few.
func newPlan(seed uint64) plan {
	random := rand.New(rand.NewPCG(seed, 0))
	p := plan{
		seed: seed, combined: random.IntN(2) == 0, flush: pick(random, []string{flushNever, flushSoon, flushAlways}),
		lanes: 2 + random.IntN(2), length: 20 * time.Second, patience: procs.Patience, segmentBytes: pick(random, []int{clients.MaxBatchBytes, 32 << 10}),
	}
	p.rackAware = seed%3 == 0
	all := slices.Clone(faults)
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	switch seed % 4 {
	case 0:
		return p.with(all...)
	case 1:
		p.lanes = 1
		return p.with(faults[seed/4%uint64(len(faults))])
	default:
		return p.with(all[:2+random.IntN(4)]...)
	}
}

// with returns the plan with these faults. A blackout is survived only by what was synced.
func (p plan) with(chosen ...*fault) plan {
	if p.faults = chosen; slices.Contains(chosen, blackout) {
		if len(chosen) < len(faults) {
			p.flush = flushAlways
		} else if p.flush != flushAlways {
			p.faults = slices.DeleteFunc(slices.Clone(chosen), func(f *fault) bool { return f == blackout })
		}
	}
	return p
}

func (p plan) String() string {
	shape := "3 controllers and 4 brokers"
	if p.combined {
		shape = "3 combined nodes and a broker"
	}
	if p.rackAware {
		shape += ", reads from followers"
	}
	names := make([]string, len(p.faults))
	for i, f := range p.faults {
		names[i] = f.name
	}
	return fmt.Sprintf("seed %d: %s, %s, segments of %d bytes; up to %d at once of %s",
		p.seed, shape, strings.Replace(p.flush, flushNever, "no flush", 1), p.segmentBytes, p.lanes, strings.Join(slices.Sorted(slices.Values(names)), ", "))
}

// settings make timeouts short, and keep snapshots, compaction and catching up going throughout.
func (p plan) settings() []string {
	selector := ""
	if p.rackAware {
		selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
	}
	return []string{
		p.flush,
		"controller.quorum.election.timeout.ms=400", "broker.heartbeat.interval.ms=200", "broker.session.timeout.ms=1500",
		"replica.lag.time.max.ms=1500", "balsa.shutdown.timeout.ms=3000", "leader.imbalance.check.interval.seconds=5",
		"metadata.log.max.record.bytes.between.snapshots=8192", "metadata.max.retention.bytes=32768",
		"log.cleaner.backoff.ms=200", "log.cleaner.min.cleanable.ratio=0.1", "log.cleaner.delete.retention.ms=500",
		"log.retention.check.interval.ms=500", "log.segment.delete.delay.ms=500", "balsa.log.scrub.interval.ms=" + fmt.Sprint(p.length.Milliseconds()/4),
		"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3", "offsets.commit.timeout.ms=2000",
		"group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=1000",
		"group.consumer.min.session.timeout.ms=1000", "group.consumer.session.timeout.ms=3000",
		"group.consumer.min.heartbeat.interval.ms=100", "group.consumer.heartbeat.interval.ms=300",
		"replica.selector.class=" + selector, "auto.create.topics.enable=false",
	}
}

func pick[T any](random *rand.Rand, among []T) T { return among[random.IntN(len(among))] }

// between returns a time from least up to most.
func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Truncate(time.Millisecond)
}
