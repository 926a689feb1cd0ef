//go:build linux || darwin || freebsd

package vfs

import (
	"io/fs"
	"math"
	"syscall"

	"github.com/balsa/balsa/internal/seam"
)

func (system) Space(path string) (total, usable int64, err error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(path, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type depends on the system
	return int64(stat.Blocks) * block, seam.Usable(int64(stat.Bavail) * block), nil
}

// quickOpen means nothing to a regular file. It spares package os four system calls, which set the flag and clear it again.
const quickOpen = syscall.O_NONBLOCK

// maxOpenFiles returns how many files and sockets the process may have open.
func maxOpenFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return int(min(limit.Cur, math.MaxInt32))
}
