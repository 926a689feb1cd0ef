// Package store is a controller's Raft store: raft-boltdb for entries and votes, one file for the
// snapshot, and the member's identity. It adds what the library leaves out: a checksum on
// everything, and a full check before the store is trusted.
package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

const (
	dbName        = "raft.db"
	identityKey   = "balsa.identity"
	formatVersion = 1
	checksumSize  = 4
	unmapEvery    = 128

	// Keys of the library's.
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
)

// Identity says whose store this is. It lives inside the database, so that it cannot outlive the
// votes and entries that were promised under it.
type Identity struct {
	NodeID    int32           `json:"node_id"`
	Directory metadatapb.UUID `json:"directory_id"`
	transport.Cluster
}

type storedIdentity struct {
	Version uint32 `json:"version"`
	Identity
}

// Store implements [raft.LogStore] and [raft.StableStore]. Every entry and value ends with a
// CRC-32C, which also covers the entry's index, term and type, or the value's key.
type Store struct {
	*raftboltdb.BoltStore
	dir   string
	reach *reach // nil if the store is only read
	// appends counts the calls of StoreLogs, which Raft makes one at a time.
	appends int
}

// Create makes a new store in dir, which must not exist, and opens it.
func Create(dir string, identity Identity) (*Store, error) {
	// Made under another name, so that there never is a store without an identity.
	draft := dir + disk.TempSuffix
	if err := errors.Join(os.RemoveAll(draft), disk.MakeDir(draft)); err != nil {
		return nil, err
	}
	s, err := Open(draft)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.SetIdentity(identity), s.Close(), disk.SyncDir(draft)); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Rename(draft, dir), disk.SyncDir(filepath.Dir(dir))); err != nil {
		return nil, err
	}
	return Open(dir)
}

// Open opens a store that [Inspect] has found sound.
func Open(dir string) (*Store, error) {
	s, err := open(dir, false)
	if err != nil {
		return nil, err
	}
	if s.reach, err = openReach(dir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func open(dir string, readOnly bool) (*Store, error) {
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:                    filepath.Join(dir, dbName),
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			ReadOnly: readOnly,
			Timeout:  time.Second,
			// A synced freelist is rewritten on every commit, and compaction makes it large.
			NoFreelistSync: true,
			FreelistType:   bbolt.FreelistMapType,
		},
	})
	if err != nil {
		return nil, fmt.Errorf("opening the Raft store in %s: %w", dir, err)
	}
	return &Store{BoltStore: bolt, dir: dir}, nil
}

// Close frees the store.
func (s *Store) Close() error {
	if s.reach != nil {
		_ = s.reach.file.Close() // the note may lag
	}
	return s.BoltStore.Close()
}

// SetIdentity durably replaces the identity.
func (s *Store) SetIdentity(identity Identity) error {
	value, err := json.Marshal(storedIdentity{formatVersion, identity})
	if err != nil {
		return err
	}
	return s.Set([]byte(identityKey), value)
}

func seal(context, data []byte) []byte {
	sealed := append(make([]byte, 0, len(data)+checksumSize), data...)
	return binary.BigEndian.AppendUint32(sealed, frame.Checksum(context, data))
}

func unseal(context, sealed []byte) ([]byte, bool) {
	end := len(sealed) - checksumSize
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != frame.Checksum(context, sealed[:end]) {
		return nil, false
	}
	return sealed[:end], true
}

func entryContext(index uint64, entry *raft.Log) []byte {
	return append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, index), entry.Term), byte(entry.Type))
}

// StoreLog implements [raft.LogStore].
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements [raft.LogStore].
func (s *Store) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = &raft.Log{
			Index: entry.Index, Term: entry.Term, Type: entry.Type, AppendedAt: entry.AppendedAt,
			Data: seal(entryContext(entry.Index, entry), entry.Data),
		}
	}
	if err := seam.Commit(s.dir); err != nil {
		return err
	}
	if err := s.BoltStore.StoreLogs(sealed); err != nil || len(entries) == 0 {
		return err
	}
	if s.appends++; s.appends%unmapEvery == 0 {
		s.unmapPages()
	}
	return s.reach.set(entries[len(entries)-1].Index)
}

// DeleteRange implements [raft.LogStore].
func (s *Store) DeleteRange(first, last uint64) error {
	end, err := s.LastIndex()
	if err == nil && last >= end {
		err = s.reach.set(max(first, 1) - 1)
	}
	if err != nil {
		return err
	}
	if err := seam.Commit(s.dir); err != nil {
		return err
	}
	defer s.unmapPages()
	return s.BoltStore.DeleteRange(first, last)
}

// GetLog implements [raft.LogStore].
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	*entry = raft.Log{}
	if err := s.BoltStore.GetLog(index, entry); err != nil {
		return err
	}
	data, sound := unseal(entryContext(index, entry), entry.Data)
	if !sound || entry.Index != index {
		return fmt.Errorf("%w: the checksum of entry %d is wrong", frame.ErrDamaged, index)
	}
	entry.Data = data
	return nil
}

// Set implements [raft.StableStore].
//
// Raft stores a vote in two writes, the term and then the candidate. After a crash between them it
// would grant that term's vote to the candidate of an earlier one, without a look at its log. So
// the candidate is stored with its term, and counts only in that.
func (s *Store) Set(key, value []byte) error {
	if string(key) == candidateKey {
		term, err := s.get([]byte(voteTermKey))
		if err != nil {
			return err
		}
		value = append(term, value...)
	}
	if err := seam.Commit(s.dir); err != nil {
		return err
	}
	return s.BoltStore.Set(key, seal(key, value))
}

// Get implements [raft.StableStore]. A key that was never set has an empty value.
func (s *Store) Get(key []byte) ([]byte, error) {
	value, err := s.get(key)
	if err != nil || string(key) != candidateKey {
		return value, err
	}
	term, err := s.get([]byte(voteTermKey))
	if candidate, current := bytes.CutPrefix(value, term); current && err == nil {
		return candidate, nil
	}
	return nil, err
}

func (s *Store) get(key []byte) ([]byte, error) {
	sealed, err := s.BoltStore.Get(key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	value, sound := unseal(key, sealed)
	if !sound {
		return nil, fmt.Errorf("%w: the checksum of %q is wrong", frame.ErrDamaged, key)
	}
	return value, nil
}

// SetUint64 implements [raft.StableStore].
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 implements [raft.StableStore].
func (s *Store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if len(value) != 8 {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}

// Bootstrap makes the store that of a founder: it holds the first configuration and nothing else.
// What an earlier attempt left is overwritten.
func (s *Store) Bootstrap(members raft.Configuration) error {
	if err := s.Reset(); err != nil {
		return err
	}
	config := raft.DefaultConfig()
	config.LocalID = members.Servers[0].ID // is only checked for being there
	return raft.BootstrapCluster(config, s, s, raft.NewInmemSnapshotStore(), nil, members)
}

// Reset forgets a founding that was not finished. Nobody can have seen it, since Raft does not run
// until the identity names a cluster.
func (s *Store) Reset() error {
	return errors.Join(s.DeleteRange(0, 1), s.SetUint64([]byte(termKey), 0))
}

// DropSuperseded empties a log that does not lead up to the snapshot, as Raft requires after one
// is installed. The library keeps such a log: it then rejects every append that follows the
// snapshot, or as leader hands out entries that never committed.
func (s *Store) DropSuperseded(snapshot *raft.SnapshotMeta) error {
	first, last, err := s.bounds()
	if err != nil || snapshot == nil {
		return err
	}
	// The library's compaction may have taken the entry at the snapshot's index, whatever its term.
	// Terms never fall along a log, so the next one can still give it away.
	var entry raft.Log
	switch err := s.GetLog(max(first, snapshot.Index), &entry); {
	case err != nil && !errors.Is(err, raft.ErrLogNotFound):
		return err
	case err == nil && (entry.Term == snapshot.Term || first > snapshot.Index && entry.Term > snapshot.Term):
		return nil
	case last > 0:
		if err := s.DeleteRange(first, last); err != nil {
			return err
		}
	}
	return s.reach.set(snapshot.Index)
}

func (s *Store) bounds() (first, last uint64, err error) {
	if first, err = s.FirstIndex(); err == nil {
		last, err = s.LastIndex()
	}
	return first, last, err
}
