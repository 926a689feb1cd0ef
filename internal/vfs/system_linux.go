package vfs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/balsa/balsa/internal/seam"
)

func (f systemFile) Sync() error { return seam.Sync(f.File, syncData) }

// syncData leaves out the file's times, which saves a write to the file system's journal.
func syncData(f *os.File) error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}

// maxQuickRead bounds a read during which the goroutine cannot be preempted.
const maxQuickRead = 64 << 10

// ReadAt first asks for a read that cannot block. The runtime need not hear of that, and so wakes no thread to
// watch over it. If some of the bytes are not in memory, or the file system has no such reads, it takes the usual way.
func (f systemFile) ReadAt(p []byte, offset int64) (int, error) {
	if 0 < len(p) && len(p) <= maxQuickRead && offset >= 0 {
		piece := unix.Iovec{Base: &p[0]}
		piece.SetLen(len(p))
		n, _, errno := unix.RawSyscall6(unix.SYS_PREADV2, f.Fd(), uintptr(unsafe.Pointer(&piece)), 1, uintptr(offset), uintptr(offset>>32), unix.RWF_NOWAIT)
		if errno == 0 && int(n) == len(p) {
			return len(p), nil
		}
	}
	return f.File.ReadAt(p, offset)
}

// Release tells the kernel that the start of a file, so many bytes, need not stay in memory.
func Release(file File, size int64) {
	if source, isReal := file.(systemFile); isReal {
		_ = unix.Fadvise(int(source.Fd()), 0, size, unix.FADV_DONTNEED) // it is only advice
	}
}

func sendFile(w io.Writer, file File, offset, size int64, valid func() error) (sent int64, handled bool, err error) {
	source, isReal := file.(systemFile)
	conn, isConn := w.(syscall.Conn)
	if !isReal || !isConn {
		return 0, false, nil
	}
	socket, err := conn.SyscallConn()
	if err != nil {
		return 0, false, nil //nolint:nilerr // a wrapper around something that is no socket
	}
	waitErr := socket.Write(func(fd uintptr) (done bool) {
		for sent < size {
			if err = valid(); err != nil {
				return true
			}
			at := offset + sent
			switch n, failure := syscall.Sendfile(int(fd), int(source.Fd()), &at, int(size-sent)); {
			case errors.Is(failure, syscall.EINTR):
			case errors.Is(failure, syscall.EAGAIN):
				return false
			case failure != nil:
				err = os.NewSyscallError("sendfile", failure)
				return true
			case n == 0:
				err = io.ErrUnexpectedEOF
				return true
			default:
				sent += int64(n)
			}
		}
		return true
	})
	return sent, true, cmp.Or(err, waitErr)
}
