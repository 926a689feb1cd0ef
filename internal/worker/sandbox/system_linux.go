package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// ownExecutable is the running one, even if its file has been replaced.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

// demote lets the node have the processor first, and the kernel kill the sandbox first. The sandbox works without either.
func demote(pid int) {
	_ = unix.Setpriority(unix.PRIO_PGRP, pid, 5)
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
}

// wide has a place for each sandbox whose pipes hold a whole batch. Linux gives one user 64 MiB of pipes, and cripples any further.
var wide = make(chan struct{}, 8)

// widen saves wake-ups, where the system allows it.
func widen(pipes ...*os.File) (release func()) {
	size, release := bufferBytes, func() {}
	select {
	case wide <- struct{}{}:
		size, release = 1<<20, func() { <-wide }
	default:
	}
	for _, pipe := range pipes {
		if raw, err := pipe.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
		}
	}
	return release
}
