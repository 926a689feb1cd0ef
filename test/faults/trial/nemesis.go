package trial

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/notify"
)

// fault is a kind of trouble. Strike causes it, lets it last, and heals it. It does nothing if it finds no victim. An
// error is one of the trial's own.
type fault struct {
	name   string
	strike func(*lane) error
}

var (
	kill       = &fault{"kill", (*lane).kill}
	restart    = &fault{"restart", (*lane).restart}
	pause      = &fault{"pause", (*lane).pause}
	partition  = &fault{"partition", (*lane).partition}
	oneWay     = &fault{"one-way", (*lane).oneWay}
	delay      = &fault{"delay", (*lane).delay}
	clock      = &fault{"clock", (*lane).clock}
	powerCut   = &fault{"power-cut", (*lane).powerCut}
	blackout   = &fault{"blackout", (*lane).blackout}
	fullDisk   = &fault{"full-disk", (*lane).fullDisk}
	badDisk    = &fault{"failing-disk", (*lane).failingDisk}
	slowDisk   = &fault{"slow-disk", (*lane).slowDisk}
	flip       = &fault{"flip", (*lane).flip}
	truncate   = &fault{"truncate", (*lane).truncate}
	wipe       = &fault{"wipe", (*lane).wipe}
	membership = &fault{"membership", (*lane).membership}
	reassign   = &fault{"reassign", (*lane).reassign}

	faults = []*fault{
		kill, restart, pause, partition, oneWay, delay, clock, powerCut, blackout, fullDisk, badDisk, slowDisk, flip, truncate, wipe,
		membership, reassign,
	}
)

// nemesis causes the faults of a plan.
type nemesis struct {
	*cluster
	minority minority
	// changing is held during a change of the quorum, and guards lastID.
	changing sync.Mutex
	lastID   int32
}

// lane causes one fault after another.
type lane struct {
	*nemesis
	random *rand.Rand
	// life is that of the trial, and storm ends when the faults should.
	life, storm context.Context
}

// rage returns when the faults have gone on for a time, and are healed.
func (m *nemesis) rage(ctx context.Context, round uint64, length time.Duration) error {
	lanes, ctx := errgroup.WithContext(ctx)
	storm, calm := context.WithTimeout(ctx, length)
	defer calm()
	for i := range uint64(m.plan.lanes) {
		// Each fault draws from a source of its own, so that the next is the same whatever this one found.
		choices := rand.New(rand.NewPCG(m.plan.seed, round<<8+i+1))
		lanes.Go(func() error {
			for notify.Sleep(storm, between(choices, 100*time.Millisecond, 1500*time.Millisecond), nil) == nil {
				l := &lane{nemesis: m, random: rand.New(rand.NewPCG(choices.Uint64(), 0)), life: ctx, storm: storm}
				if err := pick(choices, m.plan.faults).strike(l); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return lanes.Wait()
}

// last lets a fault last: as often for less than the cluster's timeouts as for more.
func (l *lane) last() {
	_ = notify.Sleep(l.storm, between(l.random, 0, pick(l.random, []time.Duration{time.Second, 4 * time.Second})), nil) // its end is no error
}

// aim picks a node, and favours the active controller.
func (l *lane) aim() *node {
	active := l.where(func(n *node) bool { return n.ID == l.image().Provenance().Controller.ID })
	if anyone := pick(l.random, l.all()); l.random.IntN(4) > 0 || len(active) == 0 {
		return anyone
	}
	return active[0]
}

// seize takes the hands of a node that may be stopped, if nobody else has them.
func (l *lane) seize(n *node) bool { return !l.spares(n) && n.hands.TryLock() }

func (l *lane) spares(n *node) bool { return slices.Contains(l.plan.spared, n.ID) }
