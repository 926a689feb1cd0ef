//go:build linux

package rig

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"time"
)

// Machine is a rig as its process sees it. One process at a time may have it. It is safe for concurrent use.
type Machine struct {
	shared

	mu      sync.Mutex
	syncing map[identity]*syncs
}

// syncs orders the overlapping syncs of one file, so that a slow one never undoes a later one.
type syncs struct {
	users int // needs Machine.mu

	mu               sync.Mutex
	begun, published int
}

// Attach joins the rig in dir, for the life of the process.
func Attach(dir string) (*Machine, error) {
	s, err := share(dir)
	if err != nil {
		return nil, err
	}
	return &Machine{shared: s, syncing: map[identity]*syncs{}}, nil
}

// Now reads the clock.
func (m *Machine) Now() time.Time { return shift(time.Now(), m.skewSeconds.Load()) }

// Disk returns the state of the disk.
func (m *Machine) Disk() Disk { return Disk(m.disk.Load()) }

func (m *Machine) refusal(op, path string, needsRoom bool) error {
	switch state := m.Disk(); {
	case state == Failing:
		return &fs.PathError{Op: op, Path: path, Err: syscall.EIO}
	case state == Full && needsRoom:
		return &fs.PathError{Op: op, Path: path, Err: syscall.ENOSPC}
	}
	return nil
}

// Create returns the disk's answer to the creation of a path. One that exists needs nothing of the disk.
func (m *Machine) Create(path string) error {
	err := m.refusal("create", path, true)
	if err != nil {
		if _, missing := os.Lstat(path); missing == nil {
			return nil
		}
	}
	return err
}

// Grow returns the disk's answer to a write that needs room.
func (m *Machine) Grow(path string) error { return m.refusal("write", path, true) }

// Write returns the disk's answer to a write that ends at the given offset.
func (m *Machine) Write(file *os.File, end int64) error {
	if m.Disk() == Sound {
		return nil
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return m.refusal("write", file.Name(), end > info.Size())
}

// Delay takes the time of a sync.
func (m *Machine) Delay() {
	if longest := time.Duration(m.syncDelay.Load()); longest > 0 {
		time.Sleep(rand.N(longest))
	}
}

// Sync makes a file's content, or a directory's listing, durable as it was when the call began.
func (m *Machine) Sync(file *os.File) error { return m.sync(file, m.Delay) }

func (m *Machine) sync(file *os.File, delay func()) error {
	if err := m.refusal("sync", file.Name(), false); err != nil {
		return err
	}
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	// By this name the file can be read whatever its mode, and however it has been renamed or removed.
	if conn.Control(func(fd uintptr) { err = m.syncPath(fmt.Sprint("/proc/self/fd/", fd), file.Name(), delay) }) != nil {
		return &fs.PathError{Op: "sync", Path: file.Name(), Err: os.ErrClosed}
	}
	return err
}

func (m *Machine) syncPath(path, name string, delay func()) error {
	id, err := identify(path)
	if err != nil {
		return fmt.Errorf("the fault rig cannot sync %s: %w", name, err)
	}
	s := m.enter(id)
	defer m.leave(id, s)

	s.mu.Lock()
	s.begun++
	turn := s.begun
	record, err := capture(path)
	s.mu.Unlock()
	if err != nil {
		return fmt.Errorf("the fault rig cannot sync %s: %w", name, err)
	}
	delay()
	if err := m.refusal("sync", name, false); err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if turn > s.published {
		if err := m.durable.put(id, record); err != nil {
			return fmt.Errorf("the fault rig cannot sync %s: %w", name, err)
		}
		s.published = turn
	}
	return nil
}

func (m *Machine) enter(id identity) *syncs {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.syncing[id] == nil {
		m.syncing[id] = &syncs{}
	}
	m.syncing[id].users++
	return m.syncing[id]
}

func (m *Machine) leave(id identity, s *syncs) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.users--; s.users == 0 {
		delete(m.syncing, id)
	}
}
