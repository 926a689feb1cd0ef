package trial

import (
	"errors"
	"syscall"
	"time"

	"github.com/balsa/balsa/internal/seam/rig"
	"github.com/balsa/balsa/test/internal/fabric"
)

// powerCut also keeps the host silent while it is down, so that no peer hears its sockets close.
func (l *lane) powerCut() error {
	var n *node
	if l.plan.flush != flushAlways {
		n = l.minority.choose(l, false)
	} else if aimed := l.aim(); l.seize(aimed) {
		n = aimed
	}
	if n == nil {
		return nil
	}
	l.Note("%s loses power", n)
	return l.withoutPower(n)
}

// blackout spares only a node that another fault has in hand, and so is frozen or down.
func (l *lane) blackout() error {
	nodes := l.where(l.seize)
	if len(nodes) == 0 {
		return nil
	}
	l.Note("%v lose power at once", nodes)
	return l.withoutPower(nodes...)
}

func (l *lane) withoutPower(nodes ...*node) (err error) {
	dark, all := []int{}, []int{fabric.Here}
	for _, n := range nodes {
		defer n.hands.Unlock()
		dark = append(dark, int(n.ID))
	}
	for _, n := range l.all() {
		all = append(all, int(n.ID))
	}
	lift := l.network.Impose(fabric.Rule{From: dark, To: all}, fabric.Rule{From: all, To: dark})
	for _, n := range nodes {
		n.state().process.Signal(syscall.SIGSTOP)
	}
	for _, n := range nodes {
		n.kill()
		err = errors.Join(err, n.rig.CutPower(l.random))
	}
	l.last()
	lift()
	l.Note("power is back for %v", nodes)
	for _, n := range nodes {
		err = errors.Join(err, n.start())
	}
	return err
}

func (l *lane) fullDisk() error {
	if n := l.aim(); !n.isController() || !l.spares(n) { // a controller stops when its disk is full
		l.spoil(n, rig.Full, "full", func() {})
	}
	return nil
}

// failingDisk counts as a loss, because a log whose sync has failed is recovered as after a crash.
func (l *lane) failingDisk() error {
	if n := l.minority.choose(l, false); n != nil {
		l.spoil(n, rig.Failing, "failing", n.hands.Unlock)
	}
	return nil
}

// spoil calls begun once the disk is in that state, or has proved to be in another fault's hands.
func (l *lane) spoil(n *node, state rig.Disk, name string, begun func()) {
	if !n.diskHands.TryLock() {
		begun()
		return
	}
	defer n.diskHands.Unlock()
	l.Note("the disk of %s is %s", n, name)
	n.update(func(s *nodeState) { s.badDisk, s.sawBadDisk = true, true })
	n.rig.SetDisk(state)
	begun()
	l.last()
	n.rig.SetDisk(rig.Sound)
	n.update(func(s *nodeState) { s.badDisk = false })
	l.Note("the disk of %s is sound", n)
}

func (l *lane) slowDisk() error {
	n, most := l.aim(), pick(l.random, []time.Duration{50 * time.Millisecond, time.Second})
	l.Note("the syncs of %s take up to %s", n, most)
	n.rig.SetSyncDelay(most)
	l.last()
	n.rig.SetSyncDelay(syncDelay)
	l.Note("the disk of %s is fast", n)
	return nil
}

func (l *lane) wipe() error {
	n := l.minority.choose(l, true)
	if n == nil {
		return nil
	}
	l.Note("%s is killed, and its disk wiped", n)
	return l.down(n, n.kill, n.wipe)
}
