package vfs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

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
