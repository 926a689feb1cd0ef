package store

import (
	"errors"
	"io"
	"runtime"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/raftlog/internal/frame"
)

// Backend is the stores that Raft writes its entries and votes to.
type Backend interface {
	raft.LogStore
	raft.StableStore
}

// Halting stands between Raft and its stores, and stops Raft at the first storage error.
//
// Left to itself, the library lets a follower that cannot write look healthy, and panics if it
// cannot store a term or read a committed entry. Halting reports the error and then ends the
// goroutine that met it, so nothing is said or done on the strength of a write that failed, and
// the process can stop in order. Only goroutines that Raft owns may call it.
type Halting struct {
	Backend   Backend
	Snapshots raft.SnapshotStore
	// Fail is told of the error, and must shut Raft down without waiting for it.
	Fail func(error)
}

func (h Halting) check(err error) error {
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		h.Fail(err)
		runtime.Goexit()
	}
	return err
}

func checked[T any](h Halting, call func() (T, error)) (T, error) {
	value, err := call()
	return value, h.check(err)
}

// FirstIndex implements [raft.LogStore].
func (h Halting) FirstIndex() (uint64, error) { return checked(h, h.Backend.FirstIndex) }

// LastIndex implements [raft.LogStore].
func (h Halting) LastIndex() (uint64, error) { return checked(h, h.Backend.LastIndex) }

// GetLog implements [raft.LogStore].
func (h Halting) GetLog(index uint64, entry *raft.Log) error {
	return h.check(h.Backend.GetLog(index, entry))
}

// StoreLog implements [raft.LogStore].
func (h Halting) StoreLog(entry *raft.Log) error { return h.check(h.Backend.StoreLog(entry)) }

// StoreLogs implements [raft.LogStore].
func (h Halting) StoreLogs(entries []*raft.Log) error { return h.check(h.Backend.StoreLogs(entries)) }

// DeleteRange implements [raft.LogStore].
func (h Halting) DeleteRange(first, last uint64) error {
	return h.check(h.Backend.DeleteRange(first, last))
}

// Set implements [raft.StableStore].
func (h Halting) Set(key, value []byte) error { return h.check(h.Backend.Set(key, value)) }

// Get implements [raft.StableStore].
func (h Halting) Get(key []byte) ([]byte, error) {
	return checked(h, func() ([]byte, error) { return h.Backend.Get(key) })
}

// SetUint64 implements [raft.StableStore].
func (h Halting) SetUint64(key []byte, value uint64) error {
	return h.check(h.Backend.SetUint64(key, value))
}

// GetUint64 implements [raft.StableStore].
func (h Halting) GetUint64(key []byte) (uint64, error) {
	return checked(h, func() (uint64, error) { return h.Backend.GetUint64(key) })
}

// List implements [raft.SnapshotStore].
func (h Halting) List() ([]*raft.SnapshotMeta, error) { return checked(h, h.Snapshots.List) }

// Open implements [raft.SnapshotStore].
func (h Halting) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, body, err := h.Snapshots.Open(id)
	return meta, body, h.check(err)
}

// Create implements [raft.SnapshotStore].
func (h Halting) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := h.Snapshots.Create(version, index, term, members, membersIndex, transport)
	return haltingSink{sink, h.Fail}, h.check(err)
}

// haltingSink reports a snapshot that cannot be written. Raft copes with the error itself. One that
// arrived damaged is no failure of this member's: it is dropped, and the leader sends it again.
type haltingSink struct {
	raft.SnapshotSink
	fail func(error)
}

func (s haltingSink) Write(p []byte) (int, error) {
	n, err := s.SnapshotSink.Write(p)
	return n, s.report(err)
}

func (s haltingSink) Close() error { return s.report(s.SnapshotSink.Close()) }

func (s haltingSink) report(err error) error {
	if err != nil && !errors.Is(err, frame.ErrDamaged) {
		s.fail(err)
	}
	return err
}
