package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

const snapshotName = "raft.snapshot"

// Snapshots is a [raft.SnapshotStore] that keeps only the newest snapshot, in one file: a header,
// a frame with Raft's index, term and configuration, and then the snapshot as the journal has it.
// The library's file store would leave Raft's part without a checksum, and pass over a snapshot
// that it cannot read as if it had never been there.
type Snapshots struct {
	path    string
	history metadatapb.UUID
	// writing is held from Create until the sink is closed. Raft may install a snapshot while it is
	// taking one.
	writing sync.Mutex

	mu     sync.Mutex
	latest *raft.SnapshotMeta
}

// Snapshots opens the store's snapshots, which belong to the given history.
func (s *Store) Snapshots(history metadatapb.UUID) (*Snapshots, error) {
	return loadSnapshots(s.dir, history)
}

func loadSnapshots(dir string, history metadatapb.UUID) (*Snapshots, error) {
	s := &Snapshots{path: filepath.Join(dir, snapshotName), history: history}
	meta, file, err := s.open(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	s.latest = meta
	return s, file.Close()
}

// open checks a whole file, and leaves it at the start of its body.
func (s *Snapshots) open(path string) (*raft.SnapshotMeta, *os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	meta, err := s.check(file)
	if err != nil {
		_ = file.Close()
		return nil, nil, fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return meta, file, nil
}

func (s *Snapshots) check(file *os.File) (*raft.SnapshotMeta, error) {
	r := bufio.NewReaderSize(file, 64<<10)
	if err := frame.ReadHeader(r, frame.RaftSnapshot, s.history); err != nil {
		return nil, err
	}
	head, err := frame.MustRead(r)
	if err != nil {
		return nil, err
	}
	if len(head) < 24 {
		return nil, fmt.Errorf("%w: its first frame is too short", frame.ErrDamaged)
	}
	if _, err := frame.CheckSnapshot(r, s.history); err != nil {
		return nil, err
	}
	meta := &raft.SnapshotMeta{
		Version:            raft.SnapshotVersionMax,
		ID:                 snapshotName,
		Index:              binary.BigEndian.Uint64(head),
		Term:               binary.BigEndian.Uint64(head[8:]),
		ConfigurationIndex: binary.BigEndian.Uint64(head[16:]),
		Configuration:      raft.DecodeConfiguration(head[24:]),
	}
	body := int64(frame.HeaderSize + frame.Overhead + len(head))
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	meta.Size = end - body
	_, err = file.Seek(body, io.SeekStart)
	return meta, err
}

// Latest describes the snapshot, or returns nil if there is none.
func (s *Snapshots) Latest() *raft.SnapshotMeta {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// List implements [raft.SnapshotStore].
func (s *Snapshots) List() ([]*raft.SnapshotMeta, error) {
	if latest := s.Latest(); latest != nil {
		return []*raft.SnapshotMeta{latest}, nil
	}
	return nil, nil
}

// Open implements [raft.SnapshotStore]. It opens the newest snapshot, whichever was asked for.
func (s *Snapshots) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, file, err := s.open(s.path)
	if err != nil {
		return nil, nil, err
	}
	return meta, file, nil
}

// Create implements [raft.SnapshotStore].
func (s *Snapshots) Create(_ raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	s.writing.Lock()
	draft, err := disk.NewDraft(s.path)
	if err != nil {
		s.writing.Unlock()
		return nil, err
	}
	var head []byte
	for _, n := range [...]uint64{index, term, membersIndex} {
		head = binary.BigEndian.AppendUint64(head, n)
	}
	// A buffered writer keeps its first error for Flush.
	_, _ = draft.Write(frame.Append(frame.Header(frame.RaftSnapshot, s.history), head, raft.EncodeConfiguration(members)))
	return &sink{Draft: draft, store: s}, nil
}

type sink struct {
	*disk.Draft
	store *Snapshots
	once  sync.Once
	err   error
}

func (*sink) ID() string { return snapshotName }

func (k *sink) Cancel() error { return k.finish(func() error { return nil }) }

// Close puts the snapshot in place, unless it arrived damaged or a later one is there.
func (k *sink) Close() error {
	return k.finish(func() error {
		if err := k.Flush(); err != nil {
			return err
		}
		meta, file, err := k.store.open(k.store.path + disk.TempSuffix)
		if err != nil {
			return err
		}
		_ = file.Close()
		if latest := k.store.Latest(); latest != nil && latest.Index >= meta.Index {
			return nil
		}
		if err := k.Commit(); err != nil {
			return err
		}
		k.store.mu.Lock()
		defer k.store.mu.Unlock()
		k.store.latest = meta
		return nil
	})
}

func (k *sink) finish(last func() error) error {
	k.once.Do(func() {
		defer k.store.writing.Unlock()
		defer k.Discard()
		k.err = last()
	})
	return k.err
}
