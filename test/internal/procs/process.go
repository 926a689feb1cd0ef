// Package procs runs balsa as real processes, on Linux, for the suites in this module.
package procs

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait of the suites.
const Patience = time.Minute

// shownBytes is how much of the end of its output a process shows after a failure.
const shownBytes = 32 << 10

// Process is a command that runs in the background, in a process group of its own.
type Process struct {
	tb      testing.TB
	command *exec.Cmd
	log     string
	// logStart is where its own output begins there.
	logStart int64
	exited   chan struct{}
	err      error // once exited
}

// Spawn starts a command. It is killed when the test ends, and its output shown if that failed.
func Spawn(tb testing.TB, command *exec.Cmd) *Process {
	tb.Helper()
	p, err := Launch(tb, command, filepath.Join(tb.TempDir(), "output"))
	require.NoError(tb, err)
	tb.Cleanup(func() {
		p.Kill()
		if tb.Failed() {
			output := p.Output()
			tb.Logf("%s:\n%s", command, output[max(0, len(output)-shownBytes):])
		}
	})
	return p
}

// Launch starts a command that the caller must end, and appends its output to a file.
func Launch(tb testing.TB, command *exec.Cmd, log string) (*Process, error) {
	p := &Process{tb: tb, command: command, log: log, exited: make(chan struct{})}
	output, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if p.logStart, err = output.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	command.Stdout, command.Stderr = output, output
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		p.err = command.Wait()
	}()
	return p, nil
}

// Output returns what the process has printed.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.log)
	require.NoError(p.tb, err)
	return string(output[p.logStart:])
}

// Running reports whether the process has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal signals the process and its children, unless it has exited. It does not wait.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.command.Process.Pid, signal) // fails only if it has exited just now
	}
}

// Wait returns how the process exited.
func (p *Process) Wait() error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(Patience):
		return errors.New("the process did not exit")
	}
}

// Kill sends SIGKILL, and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM, and insists on exit status 0.
func (p *Process) Terminate() {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	require.NoError(p.tb, p.Wait())
}

// Eventually waits until check succeeds, and otherwise fails the test with its last error.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			require.NoError(tb, err)
			return
		}
	}
}
