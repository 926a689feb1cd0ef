package replica

import "github.com/balsa/balsa/internal/records"

// Waking a shipLoop costs more than sending a small batch. So a producer's own goroutine sends to each follower that has
// answered since it was last sent batches, as far as it can without waiting. Under load there is no such follower, and the shipLoops
// gather the batches of many producers.

// Push implements [records.Replicas].
func (m *ReplicaManager) Push() {
	var room [4]*inbound
	streams := m.beginPush(room[:0])
	defer func() { // also after a panic, which a handler survives
		for _, stream := range streams {
			stream.shipper.mu.Unlock()
		}
	}()
	for _, stream := range streams {
		if !stream.shipper.push(m.metrics) {
			stream.ready.Ring()
		}
		m.endPush(stream)
	}
}

func (m *ReplicaManager) endPush(stream *inbound) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endRound(stream)
}

// push sends the small shipments of a round, and reports whether the socket has taken them whole.
func (o *shipper) push(metrics *metrics) bool {
	for i := range o.round {
		s := &o.round[i]
		if s.left = s.limit > s.next && len(o.gathered) >= gatherBytes; s.left {
			continue
		}
		span := s.read()
		if s.left = span != nil && span.Len() >= records.CopyBelow; !s.left {
			o.gather(s, span, metrics)
		}
	}
	sent := o.prompt.TryWrite(o.gathered)
	o.gathered = append(o.gathered[:0], o.gathered[sent:]...)
	return len(o.gathered) == 0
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
