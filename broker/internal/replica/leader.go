package replica

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
)

const (
	// unknownOffset is the end offset of a follower that this leader has not heard from, or that has diverged.
	unknownOffset int64 = -1
	// never is when a follower outside the ISR last had the whole log, until it is seen to.
	never time.Duration = math.MinInt64 / 2
)

// leading is the manager's state as a leader.
type leading struct {
	count int
	// streams has the newest stream from each follower.
	streams map[int32]*inbound
	// underReplicated has the partitions with a replica outside the ISR.
	underReplicated worklist
	// unsettled has those for which the passing of time may call for action: a follower
	// is behind, or a proposal is pending.
	unsettled worklist
	// holding is set, and held rung, when a high watermark waits for a follower outside the ISR.
	holding bool
	held    notify.Bell
	// callerPushes is set during the review of an append that Push will follow, so that no shipLoop is woken for it.
	callerPushes bool
}

func newLeading() leading {
	return leading{
		streams: map[int32]*inbound{}, underReplicated: worklist{bit: underReplicatedBit}, unsettled: worklist{bit: unsettledBit},
		held: notify.NewBell(),
	}
}

// leadership is what a leader knows for the length of one leader epoch.
type leadership struct {
	// startOffset is where the log ended when the epoch began.
	startOffset int64
	// partitionEpoch is that of the state which lead was last given.
	partitionEpoch int32
	followers      []follower
	// proposal is nil unless a change of the ISR is pending.
	proposal *proposal
	// progress is nil until somebody waits. It is handed on to the next epoch, if this broker leads that too.
	progress *notify.Value[progress]
	// room holds the followers of a partition with up to three replicas.
	room [2]follower
}

// follower is a leader's view of another replica.
type follower struct {
	id int32
	// stream is the one on which it subscribed, which may have ended since, or nil.
	stream    *inbound
	endOffset int64
	// caughtUp is when it last had the whole log, or else when its lag began to count.
	caughtUp time.Duration
	flow     *flow
	// beganAt is the leader's swept offset when the follower last had no records, or 0.
	beganAt int64
}

// missesSweep reports whether a follower may hold what a tombstone deletes or a marker ends, and can no longer copy
// that. It must then begin again. What it has copied from this leader since the sweep is free of such records.
func (f *follower) missesSweep(at storage.Position) bool {
	return f.flow.next < min(at.Swept, at.HighWatermark) && f.beganAt != at.Swept
}

// start returns where the follower's log starts, as far as is known.
func (f *follower) start() int64 {
	if f.flow == nil {
		return 0
	}
	return f.flow.start
}

// follower finds a follower, or returns nil. It may be called on nil.
func (l *leadership) follower(id int32) *follower {
	if l == nil {
		return nil
	}
	for i := range l.followers {
		if l.followers[i].id == id {
			return &l.followers[i]
		}
	}
	return nil
}

// lead makes a replica the leader, or brings its leadership up to date. It needs mu.
func (m *ReplicaManager) lead(p *partition, state image.Partition) {
	if p.leader == nil {
		m.leading.count++
	}
	// What is known of the followers lasts for the leader epoch, not just the partition epoch.
	if p.leader == nil || p.leaderEpoch != state.LeaderEpoch {
		next := &leadership{startOffset: p.log.Position().End.Offset}
		if p.leader != nil {
			next.progress = p.leader.progress
		}
		p.leader, p.leaderEpoch, p.spoke = next, state.LeaderEpoch, true
	}
	var room [8]follower
	followers := room[:0]
	for id := range state.Replicas.All() {
		if known := p.leader.follower(id); known != nil {
			followers = append(followers, *known)
		} else if id != m.config.BrokerID && state.ISR.Contains(id) {
			followers = append(followers, follower{id: id, endOffset: unknownOffset, caughtUp: m.now()})
		} else if id != m.config.BrokerID {
			followers = append(followers, follower{id: id, endOffset: unknownOffset, caughtUp: never})
		}
	}
	p.leader.followers = append(p.leader.room[:0], followers...)
	for _, f := range followers {
		if stream := m.leading.streams[f.id]; stream != nil {
			m.adoptEarly(stream, p)
		}
	}

	// A pending proposal was made at an older partition epoch: it has taken effect, or never will.
	p.leader.partitionEpoch, p.leader.proposal = state.PartitionEpoch, nil
	m.proposals.forget(p)
	m.leading.underReplicated.keep(p, state.ISR.Len() < state.Replicas.Len())
	m.review(p)
}

// stepDown ends a replica's leadership, if it has one. It needs mu.
func (m *ReplicaManager) stepDown(p *partition) {
	if p.leader == nil {
		return
	}
	if waited := p.leader.progress; waited != nil {
		last := waited.Get()
		last.over = true
		waited.Set(last)
	}
	p.leader = nil
	m.leading.count--
	m.leading.underReplicated.remove(p)
	m.leading.unsettled.remove(p)
	m.proposals.forget(p)
}

// noteSubscription begins a follower's flow from where its log ends, or from telling it where to cut that. It
// needs mu.
func (m *ReplicaManager) noteSubscription(p *partition, f *follower, stream *inbound, s standing) {
	end := p.log.Position().End.Offset
	f.stream, f.endOffset, f.flow = stream, unknownOffset, nil
	shared := records.EpochEnd{Epoch: records.NoEpoch, Offset: end} // a log without records fits anywhere
	switch own := p.log.EpochAt(s.end.Offset - 1); {
	case s.end.Epoch == records.NoEpoch:
		f.beganAt = p.log.Position().Swept
	case own != records.NoEpoch && own < s.end.Epoch: // which also finds an epoch that damage has raised
		shared = p.log.EpochEnd(s.end.Epoch - 1)
	default:
		shared = p.log.EpochEnd(s.end.Epoch)
	}
	if shared.Epoch < s.end.Epoch || shared.Offset < s.end.Offset {
		f.flow = &flow{diverged: &shared}
		return
	}
	if p.log != nil {
		f.flow = &flow{next: s.end.Offset, goal: end, goalSet: m.now()}
		if !p.metadata().ISR.Contains(f.id) {
			f.caughtUp = never // it may have lost what it had
		}
	}
	m.noteProgress(p, f, s)
}

// noteProgress records how far a follower has got whose log is a prefix of the leader's. It needs mu.
func (m *ReplicaManager) noteProgress(p *partition, f *follower, s standing) {
	end := p.log.Position().End.Offset
	if f.endOffset = max(f.endOffset, min(s.safe, end)); f.endOffset == end {
		f.caughtUp = m.now()
	}
	if w := f.flow; w != nil {
		if w.start = s.start; f.endOffset >= w.goal {
			f.caughtUp = max(f.caughtUp, w.goalSet)
			w.goal, w.goalSet = end, m.now()
		}
	}
}

// review proposes whatever change a leader's ISR needs, moves its high watermark, and feeds its followers. It
// follows every event that could call for those, so that only lag has to be looked for. It needs mu.
func (m *ReplicaManager) review(p *partition) {
	state := p.metadata()
	if state.PartitionEpoch != p.leader.partitionEpoch {
		return // its topic's changes are coming in several calls, and its own will bring a review
	}
	if p.leader.proposal == nil && !m.proposals.paused.has(p) {
		if isr := m.wantedISR(p, state); isr != state.ISR || state.Recovering {
			m.propose(p, state, isr)
		}
	}
	m.advance(p, state)
	// One that is written to would enter and leave the list with each batch, so only the lagLoop takes it off.
	if unsettled := m.unsettled(p, state); unsettled || p.log == nil {
		m.leading.unsettled.keep(p, unsettled)
	}
}

// unsettled needs mu.
func (m *ReplicaManager) unsettled(p *partition, state image.Partition) bool {
	end := p.log.Position().End.Offset
	return p.leader.proposal != nil || slices.ContainsFunc(p.leader.followers, func(f follower) bool {
		return f.endOffset != end && (state.ISR.Contains(f.id) || m.subscribed(&f))
	})
}

// wantedISR returns the next ISR: smaller or larger than the committed one, never both. It needs mu.
func (m *ReplicaManager) wantedISR(p *partition, state image.Partition) image.BrokerList {
	if state.Recovering {
		return image.BrokerListOf(m.config.BrokerID) // nobody may join until the controller knows that it is ready
	}
	inSync := state.ISR.Filter(func(id int32) bool {
		f := p.leader.follower(id)
		return f == nil || !m.lags(p, f)
	})
	if inSync != state.ISR {
		return inSync
	}
	isr := state.ISR
	for _, f := range p.leader.followers {
		if !isr.Contains(f.id) && m.mayJoin(p, &f) {
			isr = image.BrokerListOf(append(isr.Slice(), f.id)...)
		}
	}
	return isr
}

// lags reports whether a follower has been behind for too long. One that has the whole log never
// has, however long it has been silent.
func (m *ReplicaManager) lags(p *partition, f *follower) bool {
	return m.now()-f.caughtUp > m.config.LagTime && f.endOffset != p.log.Position().End.Offset
}

// mayJoin reports whether a follower may enter the ISR. It needs mu.
func (m *ReplicaManager) mayJoin(p *partition, f *follower) bool {
	// One that lags may still be at the high watermark, and would only be dropped again at once.
	return m.eligible(f) && !m.lags(p, f) && f.endOffset >= max(p.log.Position().HighWatermark, p.leader.startOffset)
}

// subscribed reports whether a follower's subscription is on a stream that is still open. It needs mu.
func (m *ReplicaManager) subscribed(f *follower) bool {
	return f.stream != nil && f.stream == m.leading.streams[f.id]
}

// eligible reports whether a follower's progress counts. It must have been stated by the start of the broker
// that the image shows: a later start may have lost what an earlier one had. It needs mu.
func (m *ReplicaManager) eligible(f *follower) bool {
	if !m.subscribed(f) {
		return false
	}
	broker, registered := m.image.Cluster().Broker(f.id)
	return registered && broker.Active() && broker.Epoch == f.stream.brokerEpoch
}

// reviewUnderReplicated follows a change of registrations, which may let followers in, even those
// that the controller has just refused. It needs mu.
func (m *ReplicaManager) reviewUnderReplicated() {
	for _, p := range m.leading.underReplicated.members() {
		if p.leader.proposal == nil {
			m.proposals.paused.remove(p)
			m.review(p)
		}
	}
}

// lagLoop reviews the unsettled partitions as time passes. While the high watermark may be waiting for a
// follower outside the ISR, it looks more often.
func (m *ReplicaManager) lagLoop(ctx context.Context) {
	interval := max(m.config.LagTime/2, time.Millisecond)
	for due := time.Now().Add(interval); notify.Sleep(ctx, time.Until(due), m.leading.held) == nil; {
		if time.Now().Before(due) {
			if soon := time.Now().Add(holdWindow); soon.Before(due) {
				due = soon
			}
			continue
		}
		due = time.Now().Add(interval)
		m.mu.Lock()
		m.leading.holding = false
		for _, p := range m.leading.unsettled.members() {
			m.repeatIfOverdue(p)
			m.review(p)
			m.leading.unsettled.keep(p, m.unsettled(p, p.metadata()))
		}
		m.mu.Unlock()
	}
}
