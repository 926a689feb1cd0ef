package console

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	beatInterval = time.Second
	beatTimeout  = 2 * time.Second
	// beatsKept is how far the plots go back, and lingering is how long the beats go on after the last look.
	beatsKept = 120
	lingering = 10 * time.Minute
	// brokersAtOnce bounds the connections of one beat.
	brokersAtOnce = 32
)

// pulse asks the quorum's leader and every broker how they do. It does so once for all who look, and not at all if nobody has for a while.
type pulse struct {
	node   Node
	looked atomic.Pointer[time.Time]
	// beating is held while last is replaced.
	beating *semaphore.Weighted
	last    atomic.Pointer[beat]
}

// beat never changes.
type beat struct {
	time      time.Time
	quorum    *report.Quorum
	quorumErr error
	counters  map[int32]counters
	// silent has the brokers that were asked, and have not answered.
	silent  map[int32]bool
	samples []sample
}

type counters struct {
	*nodepb.Traffic
	incarnation metadatapb.UUID
}

type sample struct {
	TimeMs int64 `json:"time"`
	// Rates has, for each broker that answered, the records in, the bytes in and the bytes out of a second.
	Rates map[int32][3]float64 `json:"rates"`
}

func newPulse(node Node) *pulse {
	p := &pulse{node: node, beating: semaphore.NewWeighted(1)}
	p.last.Store(new(beat))
	return p
}

func (p *pulse) run(ctx context.Context) {
	for notify.Sleep(ctx, beatInterval, nil) == nil {
		if looked := p.looked.Load(); looked != nil && time.Since(*looked) < lingering {
			_, _ = p.within(ctx, beatInterval/2) // which fails only once ctx has ended
		}
	}
}

// look waits only if the beats had stopped.
func (p *pulse) look(ctx context.Context) (*beat, error) {
	p.looked.Store(new(time.Now()))
	return p.within(ctx, 2*beatInterval+beatTimeout)
}

// within returns a beat that is no older than age.
func (p *pulse) within(ctx context.Context, age time.Duration) (*beat, error) {
	if last := p.last.Load(); time.Since(last.time) < age {
		return last, nil
	}
	if err := p.beating.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.beating.Release(1)
	last := p.last.Load()
	if time.Since(last.time) >= age {
		if last = p.take(ctx, last); ctx.Err() != nil { // its failures are the caller's own
			return nil, context.Cause(ctx)
		}
		p.last.Store(last)
	}
	return last, nil
}

func (p *pulse) take(ctx context.Context, last *beat) *beat {
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	next := &beat{counters: map[int32]counters{}, silent: map[int32]bool{}}
	var (
		asking errgroup.Group
		mu     sync.Mutex
	)
	asking.SetLimit(brokersAtOnce)
	asking.Go(func() error {
		next.quorum, next.quorumErr = p.describeQuorum(ctx)
		return nil
	})
	for b := range p.node.Image().Cluster().Brokers() {
		if p.node.Brokers != nil && !b.Fenced {
			asking.Go(func() error {
				traffic, err := p.node.Brokers.Traffic(ctx, b)
				mu.Lock()
				defer mu.Unlock()
				if next.silent[b.ID] = err != nil; err == nil {
					next.counters[b.ID] = counters{traffic, b.Incarnation}
				}
				return nil
			})
		}
	}
	_ = asking.Wait() // the failures are in the beat
	if next.time = time.Now(); next.time.Sub(last.time) < beatsKept*beatInterval {
		next.samples = append(slices.Clone(last.samples[max(len(last.samples)-beatsKept+1, 0):]), next.since(last))
	}
	return next
}

func (b *beat) since(last *beat) sample {
	s := sample{b.time.UnixMilli(), map[int32][3]float64{}}
	for id, now := range b.counters {
		if was, had := last.counters[id]; had && was.incarnation == now.incarnation && now.UptimeMs > was.UptimeMs {
			rate := func(from, to int64) float64 {
				return math.Round(float64(max(to-from, 0))*1e4/float64(now.UptimeMs-was.UptimeMs)) / 10
			}
			s.Rates[id] = [3]float64{
				rate(was.AppendedRecords, now.AppendedRecords), rate(was.AppendedBytes, now.AppendedBytes), rate(was.FetchedBytes, now.FetchedBytes),
			}
		}
	}
	return s
}

func (p *pulse) describeQuorum(ctx context.Context) (*report.Quorum, error) {
	response, err := p.node.Quorum(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, errors.New("no leader of the quorum answers; is a majority of the controllers up?")
	} else if err != nil {
		return nil, err
	}
	quorum := &report.Quorum{Leader: response.LeaderId, LeaderEpoch: int32(response.LeaderEpoch), HighWatermark: response.HighWatermark}
	for i, n := range slices.Concat(response.Voters, response.Observers) {
		quorum.Add(n.NodeId, i < len(response.Voters), n.Address, metadatapb.UUIDFrom(n.DirectoryId), n.Offset, n.LastContactMs)
	}
	return quorum, nil
}
