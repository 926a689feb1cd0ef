package trial

import (
	"errors"
	"os/exec"
	"syscall"
	"time"

	"github.com/balsa/balsa/test/faults/check"
)

// down stops a node whose hands are taken, harms it, and starts it again after a while.
func (l *lane) down(n *node, stop func(), harm func() error) error {
	defer n.hands.Unlock()
	stop()
	if err := harm(); err != nil {
		return err
	}
	l.last()
	l.Note("%s is started", n)
	return n.start()
}

func noHarm() error { return nil }

func (l *lane) kill() error {
	n := l.aim()
	if !l.seize(n) {
		return nil
	}
	l.Note("%s is killed", n)
	return l.down(n, n.kill, noHarm)
}

func (l *lane) restart() error {
	n := l.aim()
	if !l.seize(n) {
		return nil
	}
	l.Note("%s is asked to stop", n)
	return l.down(n, n.terminate, noHarm)
}

// terminate needs hands.
func (n *node) terminate() {
	process := n.state().process
	process.Signal(syscall.SIGTERM)
	err := process.Wait()
	// A process that has only just begun has yet to handle the signal.
	if status, exited := errors.AsType[*exec.ExitError](err); exited && status.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		n.judgeExit()
	} else if process.Running() {
		n.cluster.violate(check.Progress, "%s does not stop when it is asked to", n)
		n.dumpStacks()
	}
}

// dumpStacks ends the process, which writes what it was doing to its log.
func (n *node) dumpStacks() {
	process := n.state().process
	process.Signal(syscall.SIGQUIT)
	_ = process.Wait() // it fails, as it was told to
	process.Kill()
}

func (l *lane) pause() error {
	n := l.aim()
	if !n.hands.TryLock() {
		return nil
	}
	defer n.hands.Unlock()
	l.Note("%s is frozen", n)
	n.state().process.Signal(syscall.SIGSTOP)
	l.last()
	n.state().process.Signal(syscall.SIGCONT)
	l.Note("%s is thawed", n)
	return nil
}

// maxSkew is less than the hour by which a broker lets a record's time be ahead of its own.
const maxSkew = 50 * time.Minute

func (l *lane) clock() error {
	n, most := l.aim(), pick(l.random, []time.Duration{10 * time.Second, maxSkew})
	skew := between(l.random, -most, most).Truncate(time.Second)
	l.Note("the clock of %s jumps to %s from the true time", n, skew)
	n.rig.SetClock(skew)
	l.last()
	n.rig.SetClock(0)
	l.Note("the clock of %s is set right", n)
	return nil
}
