//go:build race

package socket

import (
	"errors"
	"syscall"
)

// The usual calls tell the race detector which bytes they touch, and that a read follows a write.

func read(fd uintptr, p []byte) (int, syscall.Errno)  { return withErrno(syscall.Read(int(fd), p)) }
func write(fd uintptr, p []byte) (int, syscall.Errno) { return withErrno(syscall.Write(int(fd), p)) }

func withErrno(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
