package trial

import (
	"context"
	"sync"
)

// minority keeps the faults that destroy data to what balsa promises to survive: one broker and one controller. The
// next victim is the last one, until that is whole again.
type minority struct {
	mu                 sync.Mutex
	broker, controller *node
}

// choose returns the victim of such a fault with its hands taken, or nil. Raft syncs all that it promises, so some
// faults cost a controller nothing.
func (m *minority) choose(l *lane, hurtsControllers bool) *node {
	m.mu.Lock()
	defer m.mu.Unlock()
	places := func(n *node) (weak []**node) {
		if n.isBroker() {
			weak = append(weak, &m.broker)
		}
		if n.isController() && hurtsControllers {
			weak = append(weak, &m.controller)
		}
		return weak
	}
	victim := l.aim()
	for _, place := range places(victim) {
		if *place != nil && *place != victim && (*place).mended(l.life) {
			*place = nil
		} else if *place != nil {
			victim = *place
		}
	}
	for _, place := range places(victim) {
		if *place != nil && *place != victim {
			return nil
		}
	}
	if !l.seize(victim) {
		return nil
	}
	for _, place := range places(victim) {
		*place = victim
	}
	return victim
}

// mended is never true of a node with damage that it may not have found yet.
func (n *node) mended(ctx context.Context) bool {
	if n.state().retired {
		return true
	}
	if !n.hands.TryLock() {
		return false
	}
	defer n.hands.Unlock()
	if s := n.state(); s.harmed || s.badDisk {
		return false
	}
	_, err := n.whole(ctx)
	return err == nil
}
