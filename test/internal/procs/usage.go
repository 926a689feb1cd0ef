package procs

import (
	"fmt"
	"os"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Resident returns the bytes of the process that are in memory, shared pages included.
func (p *Process) Resident() int64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.command.Process.Pid))
	require.NoError(p.tb, err)
	var size, pages int64
	_, err = fmt.Sscan(string(text), &size, &pages)
	require.NoError(p.tb, err)
	return pages * int64(os.Getpagesize())
}

// CPU returns the processor time that the process has used. It reads the process's clock, because /proc
// counts in ticks, which are too coarse for one that is idle.
func (p *Process) CPU() time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	require.NoError(p.tb, unix.ClockGettime(int32(^p.command.Process.Pid<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}

// OpenFiles returns how many files and sockets the process has open.
func (p *Process) OpenFiles() int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.command.Process.Pid))
	require.NoError(p.tb, err)
	return len(open)
}

// Root returns where the process's own view of the file system can be reached.
func (p *Process) Root() string { return fmt.Sprintf("/proc/%d/root", p.command.Process.Pid) }
