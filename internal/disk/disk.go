// Package disk holds the file operations that must survive a power cut. Everything that it
// creates is private to its owner.
package disk

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/balsa/balsa/internal/seam"
)

const (
	// FileMode is the mode of every data file.
	FileMode fs.FileMode = 0o600
	// TempSuffix ends the name of a file that is still being written. One that a crash left behind
	// holds nothing of value.
	TempSuffix = ".tmp"
)

// IsFull reports whether an error says that a disk, or the user's share of it, has no room.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// Sync makes what a file holds durable. It is the one way to sync an [os.File].
func Sync(file *os.File) error { return seam.Sync(file, (*os.File).Sync) } //nolint:forbidigo // this is that way

// SyncDir makes the creations, renamings and removals in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(Sync(dir), dir.Close())
}

// MakeDir durably creates a directory and its parents, unless it exists.
func MakeDir(path string) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := seam.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}

// Draft is a file that appears whole or not at all.
type Draft struct {
	*bufio.Writer
	path string
	file *os.File
	// ended is set once the temporary name may be that of a later draft.
	ended bool
}

// NewDraft begins the file that will be at path. End it with Commit or Discard.
func NewDraft(path string) (*Draft, error) {
	file, err := seam.OpenFile(path+TempSuffix, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, FileMode)
	if err != nil {
		return nil, err
	}
	return &Draft{Writer: bufio.NewWriterSize(seam.Appender(file), 64<<10), path: path, file: file}, nil
}

// Commit puts the file durably in its place.
func (d *Draft) Commit() error {
	err := errors.Join(d.Flush(), Sync(d.file), d.file.Close())
	if err == nil {
		err = os.Rename(d.file.Name(), d.path)
	}
	if err != nil {
		d.Discard()
		return err
	}
	d.ended = true
	return SyncDir(filepath.Dir(d.path))
}

// Discard drops the draft. After Commit it does nothing.
func (d *Draft) Discard() {
	if !d.ended {
		d.ended = true
		_ = d.file.Close()
		_ = os.Remove(d.file.Name())
	}
}

// WriteFile replaces the file at path with what write produces, or leaves it as it was.
func WriteFile(path string, write func(io.Writer) error) error {
	draft, err := NewDraft(path)
	if err != nil {
		return err
	}
	if err := write(draft); err != nil {
		draft.Discard()
		return err
	}
	return draft.Commit()
}

// MakeAsideDir creates a new folder under parent/damaged, for files that are kept for inspection.
func MakeAsideDir(parent string) (string, error) {
	root := filepath.Join(parent, "damaged")
	if err := MakeDir(root); err != nil {
		return "", err
	}
	stamp := seam.Now().UTC().Format("20060102T150405Z-")
	if err := seam.Create(filepath.Join(root, stamp)); err != nil {
		return "", err
	}
	path, err := os.MkdirTemp(root, stamp)
	if err != nil {
		return "", err
	}
	return path, SyncDir(root)
}
