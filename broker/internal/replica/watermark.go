package replica

import (
	"slices"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
)

// holdWindow is how lately a follower outside the ISR must have had the whole log for the high watermark to
// wait for it. Without that wait it might never get in; with a long one, producers would stand still.
const holdWindow = time.Second

// progress is how far a partition has got under one leader, for those who wait.
type progress struct {
	highWatermark, settled int64
	// lowestStart is among the leader and the followers that it hears from.
	lowestStart int64
	// over is set when the broker has ceased to lead. Its log may then be cut, and the offsets used again.
	over bool
}

// advance moves a leader's high watermark as far as it may go, and tells whoever waits for news of the log. It
// needs mu.
func (m *ReplicaManager) advance(p *partition, state image.Partition) {
	if p.log != nil {
		m.commit(p, state)
	}
	at := p.log.Position()
	for i := range p.leader.followers {
		m.offer(p, &p.leader.followers[i], at)
	}
}

func (m *ReplicaManager) commit(p *partition, state image.Partition) {
	at := p.log.Position()
	committed, next := at.Settled, progress{highWatermark: at.HighWatermark, settled: at.Settled, lowestStart: at.Start}
	for i := range p.leader.followers {
		f := &p.leader.followers[i]
		counts := m.counts(p, state, f)
		if counts && f.endOffset < committed {
			if committed = f.endOffset; !state.ISR.Contains(f.id) && !m.leading.holding {
				m.leading.holding = true
				m.leading.held.Ring()
			}
		}
		if counts || m.subscribed(f) {
			next.lowestStart = min(next.lowestStart, f.start())
		}
	}
	// Below the minimum it stands still, which is what makes those that left the ISR eligible to lead.
	if committed > at.HighWatermark && state.ISR.Len() >= m.image.MinISR(p.topic.image.Name(), state) && p.log.Commit(committed) {
		next.highWatermark = committed
		m.watchers.wake(p.id())
	}
	if waited := p.leader.progress; waited != nil && waited.Get() != next {
		waited.Set(next)
	}
}

// counts reports whether the high watermark waits for a follower: it is in the ISR, may be by now, or is about
// to be proposed. It needs mu.
func (m *ReplicaManager) counts(p *partition, state image.Partition, f *follower) bool {
	if pending := p.leader.proposal; state.ISR.Contains(f.id) || pending != nil && slices.Contains(pending.request.Isr, f.id) {
		return true
	}
	return m.now()-f.caughtUp < holdWindow && f.endOffset != unknownOffset && m.eligible(f)
}

// awaited returns where a leader's progress is published. It needs mu.
func (l *leadership) awaited() *notify.Value[progress] {
	if l.progress == nil {
		l.progress = new(notify.Value[progress])
	}
	return l.progress
}

// watchers has the bells of the readers that wait, by partition.
type watchers map[records.Partition][]notify.Bell

func (w watchers) wake(id records.Partition) {
	for _, bell := range w[id] {
		bell.Ring()
	}
}

// Watch implements [records.Replicas].
func (m *ReplicaManager) Watch(partitions []records.Partition, bell notify.Bell) (stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range partitions {
		m.watchers[id] = append(m.watchers[id], bell)
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, id := range partitions {
			if m.watchers[id] = slices.DeleteFunc(m.watchers[id], func(b notify.Bell) bool { return b == bell }); len(m.watchers[id]) == 0 {
				delete(m.watchers, id)
			}
		}
	}
}

// moved follows a sync or a deletion that the store has made in the background.
func (m *ReplicaManager) moved(id records.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch p := m.partitions.find(id); {
	case p == nil:
	case p.leader != nil:
		m.review(p)
	default:
		m.acknowledge(p)
	}
}
