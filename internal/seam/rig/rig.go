//go:build linux

// Package rig gives a real process a wall clock that is wrong, and a disk that fills up, fails, is slow, and forgets
// what was not synced. A test holds the [Rig]. The process, built with "-tags faults", reaches it as a [Machine]
// through package seam.
//
// All state is in the rig's directory, so it outlasts the process: what one process wrote and none synced can be lost
// long after. A sync copies the whole file there, which suits small files only. The file system needs user xattrs.
//
// The model is the weakest that POSIX allows. A file's sync says nothing of its name, and a directory's nothing of what
// its entries hold. A move between directories counts in each when that one is synced, so a power cut may leave both
// names, or neither if only the source was synced.
package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Variable is the environment variable that gives a process its rig's directory.
const Variable = "BALSA_FAULT_RIG"

// Disk is the state of a disk.
type Disk int32

const (
	// Sound is a disk that works.
	Sound Disk = iota
	// Full has no usable space, and answers ENOSPC to creating and growing. Overwriting, truncating, renaming,
	// removing and syncing work.
	Full
	// Failing answers EIO to creating, writing and syncing. A sync that fails makes nothing durable.
	Failing
)

// switches is the content of a file that the test and the process both map.
type switches struct {
	skewSeconds atomic.Int64
	syncDelay   atomic.Int64
	disk        atomic.Int32
}

const (
	switchesName = "switches"
	switchesSize = int(unsafe.Sizeof(switches{}))
)

// shared is what the two sides have in common.
type shared struct {
	*switches
	mapping []byte
	durable records
}

func share(dir string) (shared, error) {
	file, err := os.OpenFile(filepath.Join(dir, switchesName), os.O_RDWR, 0)
	if err != nil {
		return shared{}, err
	}
	defer file.Close()
	mapping, err := unix.Mmap(int(file.Fd()), 0, switchesSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return shared{}, fmt.Errorf("mapping %s: %w", file.Name(), err)
	}
	return shared{(*switches)(unsafe.Pointer(&mapping[0])), mapping, records(filepath.Join(dir, "durable"))}, nil
}

// Rig is a test's hold on one node's clock and disk. Its setters are safe for concurrent use, take effect at once in a
// running process, and last across its restarts.
type Rig struct {
	shared
	root string
}

// New makes a rig in dir for the node whose files are all below root. Both exist, and neither is inside the other.
// Root stands for the mount point, so it is itself durable, and so is what it holds now.
func New(dir, root string) (*Rig, error) {
	if inside(dir, root) || inside(root, dir) {
		return nil, fmt.Errorf("the rig's directory %s and the root %s must lie apart", dir, root)
	}
	if err := os.WriteFile(filepath.Join(dir, switchesName), make([]byte, switchesSize), 0o600); err != nil {
		return nil, err
	}
	s, err := share(dir)
	if err != nil {
		return nil, err
	}
	r := &Rig{s, root}
	if err := r.WriteBack(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func inside(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// Close frees the rig, which must not be used again. Its directory stays.
func (r *Rig) Close() error {
	mapping := r.mapping
	if r.shared = (shared{}); mapping == nil {
		return nil
	}
	return unix.Munmap(mapping)
}

// SetClock sets how far the wall clock is ahead, cut to whole seconds. The monotonic clock does not change.
func (r *Rig) SetClock(skew time.Duration) { r.skewSeconds.Store(int64(skew / time.Second)) }

// SetDisk sets the state of the disk.
func (r *Rig) SetDisk(state Disk) { r.disk.Store(int32(state)) }

// SetSyncDelay makes each sync take a random time up to d.
func (r *Rig) SetSyncDelay(d time.Duration) { r.syncDelay.Store(int64(d)) }
