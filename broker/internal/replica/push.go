package replica

import "github.com/balsa/balsa/internal/records"

// Waking a shipLoop costs more than sending a small batch. So a producer's own goroutine sends to each follower that has
// answered for all it was sent, as far as it can without waiting. Under load there is no such follower, and the shipLoops
// gather the batches of many producers.

// Push implements [records.Replicas].
func (m *ReplicaManager) Push() {
	var room [4]*inbound
	for _, stream := range m.beginPush(room[:0]) {
		out := &stream.shipper
		for i := range out.round {
			s := &out.round[i]
			span := s.read()
			if s.left = span != nil && (span.Len() >= records.CopyBelow || len(out.gathered) >= gatherBytes); !s.left {
				out.gather(s, span, m.metrics)
			}
		}
		sent := out.prompt.TryWrite(out.gathered)
		if out.gathered = append(out.gathered[:0], out.gathered[sent:]...); len(out.gathered) > 0 {
			stream.ready.Ring()
		}
		m.mu.Lock()
		m.endRound(stream)
		m.mu.Unlock()
		out.mu.Unlock()
	}
}

// beginPush returns the streams whose shippers it has locked and given a round, and wakes the others that have something to send.
func (m *ReplicaManager) beginPush(idle []*inbound) []*inbound {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, stream := range m.leading.streams {
		switch out := &stream.shipper; {
		case len(stream.behind) > 0 || len(stream.throttled) > 0:
			stream.ready.Ring()
		case len(stream.current) == 0:
		case stream.unanswered || out.prompt == nil || !out.mu.TryLock():
			stream.ready.Ring()
		default:
			m.take(stream, &stream.current, maxRound)
			idle = append(idle, stream)
		}
	}
	return idle
}
