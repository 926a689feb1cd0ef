package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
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

func inspect(dir string) (*Summary, error) {
	identity, err := checkDatabase(filepath.Join(dir, dbName))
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
	if reached, err := readReach(dir); err != nil {
		return nil, err
	} else if last < reached {
		return nil, fmt.Errorf("%w: it ends at %d, and has reached %d before", frame.ErrDamaged, last, reached)
	}
	return &Summary{Identity: identity, LastIndex: last}, nil
}

// asDamage blames the content for any error but those of getting at the file.
func asDamage(err error) error {
	_, isSystem := errors.AsType[*fs.PathError](err)
	_, isErrno := errors.AsType[syscall.Errno](err) // of a lock or a mapping
	if isSystem || isErrno || errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, frame.ErrDamaged) {
		return err
	}
	return fmt.Errorf("%w: %w", frame.ErrDamaged, err)
}

// checkDatabase checks the pages, the values and the order of the entries, and returns the identity.
func checkDatabase(path string) (Identity, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Identity{}, fmt.Errorf("%w: %s is missing", frame.ErrDamaged, dbName)
	} else if err != nil {
		return Identity{}, err
	}
	defer file.Close()
	pages, err := readMeta(file)
	if err != nil {
		return Identity{}, err
	}
	// Opened like this, bbolt takes its lock and reads only the meta pages.
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return Identity{}, fmt.Errorf("%s is in use, as by a controller that is running: %w", dbName, err)
	} else if err != nil {
		return Identity{}, asDamage(err)
	}
	defer db.Close()

	var stored storedIdentity
	if err = pages.check(); err == nil {
		err = db.View(func(tx *bbolt.Tx) error { return checkBuckets(tx, &stored) })
	}
	switch {
	case stored.Version > formatVersion:
		return Identity{}, frame.VersionError(stored.Version, formatVersion)
	case err != nil:
		return Identity{}, asDamage(fmt.Errorf("%s: %w", dbName, err))
	}
	return stored.Identity, nil
}

// checkBuckets reads the identity first, as its version says whether the rest can be judged at all.
func checkBuckets(tx *bbolt.Tx, stored *storedIdentity) error {
	values, entries := tx.Bucket([]byte("conf")), tx.Bucket([]byte("logs"))
	if values == nil {
		return errors.New("it has no values")
	}
	identity, sound := unseal([]byte(identityKey), values.Get([]byte(identityKey)))
	if !sound || json.Unmarshal(identity, stored) != nil || stored.Directory.IsZero() {
		return errors.New("it has no sound identity")
	}
	if entries == nil {
		return errors.New("it has no log")
	}
	var previous uint64
	err := entries.ForEach(func(key, _ []byte) error {
		if len(key) != 8 || previous != 0 && binary.BigEndian.Uint64(key) != previous+1 {
			return fmt.Errorf("the entry after %d has the wrong index", previous)
		}
		previous = binary.BigEndian.Uint64(key)
		return nil
	})
	return errors.Join(err, values.ForEach(func(key, sealed []byte) error {
		if _, sound := unseal(key, sealed); !sound {
			return errors.New("the checksum of a value is wrong")
		}
		return nil
	}))
}

// checkEntries reads every entry, and returns the last index that the store reaches.
func (s *Store) checkEntries(snapshot *raft.SnapshotMeta) (uint64, error) {
	var covered uint64
	if snapshot != nil {
		covered = snapshot.Index
	}
	first, last, err := s.bounds()
	if err != nil || first == 0 && last == 0 {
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
