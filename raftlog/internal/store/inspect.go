package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/balsa/balsa/raftlog/internal/frame"
)

// Summary describes a sound store.
type Summary struct {
	Identity Identity
	// LastIndex is that of the last entry, or of the snapshot if that is later.
	LastIndex uint64
}

// Inspect reads a whole store, and changes nothing. If there is none, the summary is nil. The error
// wraps frame.ErrDamaged if the store is there but cannot be trusted.
func Inspect(dir string) (*Summary, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	summary, err := inspect(dir)
	if err != nil {
		return nil, fmt.Errorf("the Raft store in %s: %w", dir, err)
	}
	return summary, nil
}

func inspect(dir string) (summary *Summary, err error) {
	// bbolt has no checksums on its pages, and meets a bad one with a panic or a wild read.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			summary, err = nil, fmt.Errorf("%w: %v", frame.ErrDamaged, cause)
		}
	}()

	path := filepath.Join(dir, dbName)
	if err := checkMetaPages(path); err != nil {
		return nil, err
	}
	identity, err := checkBuckets(path)
	if err != nil {
		return nil, err
	}
	snapshots, err := loadSnapshots(dir, identity.History)
	if err != nil {
		return nil, err
	}
	s, err := open(dir, true)
	if err != nil {
		return nil, asDamage(err)
	}
	defer s.Close()
	last, err := s.checkEntries(snapshots.Latest())
	if err != nil {
		return nil, asDamage(err)
	}
	return &Summary{Identity: identity, LastIndex: last}, nil
}

// asDamage blames the content for any error but those of getting at the file.
func asDamage(err error) error {
	if _, isSystem := errors.AsType[*fs.PathError](err); isSystem || errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, frame.ErrDamaged) {
		return err
	}
	return fmt.Errorf("%w: %w", frame.ErrDamaged, err)
}

// checkMetaPages insists that both of bbolt's root pages are sound. bbolt itself falls back on the
// older one without a word, which forgets the last entry or the last vote.
func checkMetaPages(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is missing", frame.ErrDamaged, dbName)
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}

	// Places within a root page, from the end of its header.
	const pageHeader, pageSizeAt, pageCountAt, checksumAt = 16, 8, 40, 56
	var pageSize int64
	for page := range int64(2) {
		meta := make([]byte, checksumAt+8)
		_, err := file.ReadAt(meta, page*pageSize+pageHeader)
		sum := fnv.New64a()
		_, _ = sum.Write(meta[:checksumAt])
		if err != nil || sum.Sum64() != binary.NativeEndian.Uint64(meta[checksumAt:]) {
			return fmt.Errorf("%w: root page %d of %s is wrong", frame.ErrDamaged, page, dbName)
		}
		pageSize = int64(binary.NativeEndian.Uint32(meta[pageSizeAt:]))
		if int64(binary.NativeEndian.Uint64(meta[pageCountAt:]))*pageSize > info.Size() {
			return fmt.Errorf("%s: %w", dbName, frame.ErrTorn)
		}
	}
	return nil
}

// checkBuckets visits every page on this goroutine, where a panic can be caught. It checks the
// values and the order of the entries, and returns the identity.
func checkBuckets(path string) (Identity, error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return Identity{}, asDamage(err)
	}
	defer db.Close()

	var stored storedIdentity
	err = db.View(func(tx *bbolt.Tx) error {
		values, entries := tx.Bucket([]byte("conf")), tx.Bucket([]byte("logs"))
		if values == nil || entries == nil {
			return errors.New("a bucket is missing")
		}
		var previous uint64
		err := entries.ForEach(func(key, _ []byte) error {
			index := binary.BigEndian.Uint64(key)
			if previous != 0 && index != previous+1 {
				return fmt.Errorf("entry %d follows entry %d", index, previous)
			}
			previous = index
			return nil
		})
		if err != nil {
			return err
		}
		return values.ForEach(func(key, sealed []byte) error {
			value, sound := unseal(key, sealed)
			if !sound {
				return errors.New("the checksum of a value is wrong")
			}
			if string(key) == identityKey {
				return json.Unmarshal(value, &stored)
			}
			return nil
		})
	})
	switch {
	case stored.Version > formatVersion:
		return Identity{}, frame.VersionError(stored.Version, formatVersion)
	case err != nil:
		return Identity{}, asDamage(err)
	case stored.Directory.IsZero():
		return Identity{}, fmt.Errorf("%w: it has no identity", frame.ErrDamaged)
	}
	return stored.Identity, nil
}

// checkEntries reads every entry, and returns the last index that the store reaches.
func (s *Store) checkEntries(snapshot *raft.SnapshotMeta) (uint64, error) {
	var covered uint64
	if snapshot != nil {
		covered = snapshot.Index
	}
	first, last, err := s.bounds()
	if err != nil || last == 0 {
		return covered, err
	}
	if first > covered+1 {
		return 0, fmt.Errorf("its entries begin at %d, and no snapshot holds those before", first)
	}
	for index := first; index <= last; index++ {
		if err := s.GetLog(index, new(raft.Log)); err != nil {
			return 0, err
		}
	}
	return max(covered, last), nil
}
