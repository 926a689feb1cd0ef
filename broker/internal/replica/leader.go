package replica

import (
	"context"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
)

// unknownOffset is the end offset of a follower that this leader has not heard from.
const unknownOffset int64 = -1

// leading is the manager's state as a leader.
type leading struct {
	count int
	// streams has the newest stream from each follower.
	streams map[int32]*inbound
	// underReplicated has the partitions with a replica outside the ISR.
	underReplicated worklist
	// unsettled has those for which the passing of time may call for action: a member of the ISR
	// is behind, or a proposal is pending.
	unsettled worklist
}

func newLeading() leading {
	return leading{streams: map[int32]*inbound{}, underReplicated: worklist{bit: underReplicatedBit}, unsettled: worklist{bit: unsettledBit}}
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
}

// follower finds a follower, or returns nil.
func (l *leadership) follower(id int32) *follower {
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
		p.leader, p.leaderEpoch = &leadership{startOffset: p.log.end().offset}, state.LeaderEpoch
	}
	var room [8]follower
	followers := room[:0]
	for id := range state.Replicas.All() {
		if known := p.leader.follower(id); known != nil {
			followers = append(followers, *known)
		} else if id != m.config.BrokerID {
			followers = append(followers, follower{id: id, endOffset: unknownOffset, caughtUp: m.now()})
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
	p.leader = nil
	m.leading.count--
	m.leading.underReplicated.remove(p)
	m.leading.unsettled.remove(p)
	m.proposals.forget(p)
}

// noteProgress records where a follower's log ends. It needs mu.
func (m *ReplicaManager) noteProgress(p *partition, f *follower, stream *inbound, end logEnd) {
	if !p.log.continues(end) {
		f.stream, f.endOffset = nil, unknownOffset
		return
	}
	f.stream, f.endOffset = stream, end.offset
	if end.offset == p.log.end().offset {
		f.caughtUp = m.now()
	}
}

// review proposes whatever change a leader's ISR needs. It follows every event that could call for
// one, so that only lag has to be looked for. It needs mu.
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
	unsettled := p.leader.proposal != nil
	for _, f := range p.leader.followers {
		unsettled = unsettled || state.ISR.Contains(f.id) && f.endOffset != p.log.end().offset
	}
	m.leading.unsettled.keep(p, unsettled)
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
	return f.endOffset != p.log.end().offset && m.now()-f.caughtUp > m.config.LagTime
}

// mayJoin reports whether a follower may enter the ISR. Its progress counts only if it was stated,
// on a stream that is still open, by the start of the broker that the image shows: a later start
// may have lost what an earlier one had. It needs mu.
func (m *ReplicaManager) mayJoin(p *partition, f *follower) bool {
	// One that lags may still be at the high watermark, and would only be dropped again at once.
	if f.stream == nil || f.stream != m.leading.streams[f.id] || m.lags(p, f) {
		return false
	}
	broker, registered := m.image.Cluster().Broker(f.id)
	return registered && broker.Active() && broker.Epoch == f.stream.brokerEpoch &&
		f.endOffset >= max(p.log.highWatermark(), p.leader.startOffset)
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

// lagLoop reviews the unsettled partitions as time passes.
func (m *ReplicaManager) lagLoop(ctx context.Context) {
	for notify.Sleep(ctx, max(m.config.LagTime/2, time.Millisecond), nil) == nil {
		m.mu.Lock()
		for _, p := range m.leading.unsettled.members() {
			m.repeatIfOverdue(p)
			m.review(p)
		}
		m.mu.Unlock()
	}
}
