//go:build linux

package rig

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// identity names a file or a directory through its renamings. It is random, as inode numbers are used again.
type identity string

const (
	identityAttribute = "user.balsa.rig"
	// maxListings bounds the tries at reading a directory that keeps changing.
	maxListings = 100_000
)

// identify returns a path's identity, and gives it one if it has none.
func identify(path string) (identity, error) {
	for value := make([]byte, 64); ; {
		n, err := unix.Getxattr(path, identityAttribute, value)
		if err == nil {
			return identity(value[:n]), nil
		}
		if errors.Is(err, unix.ENODATA) {
			err = unix.Setxattr(path, identityAttribute, []byte(rand.Text()), unix.XATTR_CREATE)
		}
		if errors.Is(err, unix.ENOTSUP) {
			return "", fmt.Errorf("the file system of %s has no user xattrs; set TMPDIR to one that has, such as ext4: %w", path, err)
		} else if err != nil && !errors.Is(err, unix.EEXIST) {
			return "", &fs.PathError{Op: "identify", Path: path, Err: err}
		}
	}
}

// entry is a name in a directory.
type entry struct {
	Name  string
	ID    identity
	IsDir bool
}

// list returns a directory's entries, in order, as they were at one moment. A single reading could miss a file that is
// renamed meanwhile, so it takes two that agree.
func list(dir string) ([]entry, error) {
	var before []entry
	for range maxListings {
		now, err := readEntries(dir)
		if err != nil || now != nil && before != nil && slices.Equal(now, before) {
			return now, err
		}
		before = now
	}
	return nil, fmt.Errorf("%s never stops changing", dir)
}

// readEntries returns nil if an entry went while it read.
func readEntries(dir string) ([]entry, error) {
	names, err := readNames(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]entry, len(names))
	for i, name := range names {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is neither a file nor a directory", path)
		}
		if err == nil {
			entries[i] = entry{Name: name, IsDir: info.IsDir()}
			entries[i].ID, err = identify(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// readNames gets all names from one system call, which no renaming can interleave with.
func readNames(dir string) ([]string, error) {
	for size := 16 << 10; ; size *= 4 {
		file, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		buffer := make([]byte, size)
		n, err := unix.ReadDirent(int(file.Fd()), buffer)
		more := 0
		if err == nil {
			more, err = unix.ReadDirent(int(file.Fd()), make([]byte, 1024))
		}
		_ = file.Close()
		switch {
		case errors.Is(err, unix.ENOENT): // it is open somewhere, and removed
			return nil, nil
		case err != nil:
			return nil, &fs.PathError{Op: "list", Path: dir, Err: err}
		case more == 0:
			_, _, names := unix.ParseDirent(buffer[:n], -1, nil)
			slices.Sort(names)
			return names, nil
		case n < size/2: // a signal cut the call short, or the directory grew
			size /= 4
		}
	}
}

// capture returns what a sync of the path makes durable: a file's content, or a directory's entries.
func capture(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		entries, err := list(path)
		if err != nil {
			return nil, err
		}
		return json.Marshal(entries)
	}
	content := make([]byte, info.Size())
	n, err := file.ReadAt(content, 0)
	if errors.Is(err, io.EOF) { // it has just been truncated
		err = nil
	}
	return content[:n], err
}

// records is a directory that holds, under each identity, what was captured at its last sync.
type records string

// put replaces a record, whole or not at all even if the process is killed.
func (r records) put(id identity, record []byte) error {
	path := filepath.Join(string(r), string(id))
	if err := os.WriteFile(path+".tmp", record, 0o600); err != nil {
		return err
	}
	// A renaming over a file would make ext4 write it to the real disk first.
	if unix.Renameat2(unix.AT_FDCWD, path+".tmp", unix.AT_FDCWD, path, unix.RENAME_EXCHANGE) == nil {
		return os.Remove(path + ".tmp")
	}
	return os.Rename(path+".tmp", path)
}

// content returns what a file held at its last sync, which is nothing if there was none.
func (r records) content(id identity) ([]byte, error) {
	record, err := os.ReadFile(filepath.Join(string(r), string(id)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return record, err
}

// entries is content for a directory.
func (r records) entries(id identity) (entries []entry, err error) {
	record, err := r.content(id)
	if err != nil || record == nil {
		return nil, err
	}
	err = json.Unmarshal(record, &entries)
	return entries, err
}
