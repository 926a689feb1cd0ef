// Package vfs is the seam between a broker's logs and their disks. Package vfstest has a disk that fails,
// fills up, and forgets what was not synced.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/balsa/balsa/internal/buffer"
	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/seam"
)

// FS is a file system. Its errors are the operating system's, such as [fs.ErrNotExist] and ENOSPC.
type FS interface {
	// Open opens a file to read and write. The flags may be [os.O_CREATE] and [os.O_TRUNC].
	Open(path string, flags int) (File, error)
	// Mkdir creates a directory, unless it exists.
	Mkdir(path string) error
	// List returns what a directory has, by name.
	List(path string) ([]Entry, error)
	Rename(from, to string) error
	// Remove removes a file, or a directory with all that it has, if it exists.
	Remove(path string) error
	// SyncDir makes the creations, renamings and removals in a directory durable.
	SyncDir(path string) error
	// Space returns the size of the disk that has a path, and how much of it can still be used.
	Space(path string) (total, usable int64, err error)
}

// File is an open file. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// Entry is a file or a directory.
type Entry struct {
	Name  string
	Size  int64
	IsDir bool
}

// OS is the real file system.
var OS FS = system{}

type system struct{}

type systemFile struct{ *os.File }

func (f systemFile) WriteAt(p []byte, offset int64) (int, error) {
	return seam.WriteAt(f.File, p, offset)
}

func (system) Open(path string, flags int) (File, error) {
	file, err := seam.OpenFile(path, flags|os.O_RDWR|quickOpen, disk.FileMode)
	if err != nil {
		return nil, err
	}
	return systemFile{file}, nil
}

func (system) Mkdir(path string) error {
	if err := seam.Mkdir(path, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (system) List(path string) ([]Entry, error) {
	found, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(found))
	for _, entry := range found {
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{entry.Name(), info.Size(), info.IsDir()})
	}
	return entries, nil
}

func (system) Rename(from, to string) error { return os.Rename(from, to) }
func (system) Remove(path string) error     { return os.RemoveAll(path) }
func (system) SyncDir(path string) error    { return disk.SyncDir(path) }

// copyBytes is how much is sent at a time where the kernel cannot do it.
const copyBytes = 64 << 10

// Send writes part of a file, without copying it if the file and the writer allow. It calls valid between
// the pieces, and gives up on an error from that.
func Send(w io.Writer, file File, offset, size int64, valid func() error) (sent int64, err error) {
	if sent, handled, err := sendFile(w, file, offset, size, valid); handled {
		return sent, err
	}
	room := buffer.Get(copyBytes)
	defer room.Free()
	for sent < size {
		piece := room.Bytes[:copyBytes]
		if lender, lends := w.(interface{ AvailableBuffer() []byte }); lends {
			if lent := lender.AvailableBuffer(); cap(lent) > 0 {
				piece = lent[:cap(lent)]
			}
		}
		piece = piece[:min(size-sent, int64(len(piece)))]
		if _, err := file.ReadAt(piece, offset+sent); err != nil {
			return sent, err
		}
		if err := valid(); err != nil {
			return sent, err
		}
		n, err := w.Write(piece)
		if sent += int64(n); err != nil {
			return sent, err
		}
	}
	return sent, nil
}
