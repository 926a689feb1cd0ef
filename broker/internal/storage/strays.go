package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/balsa/balsa/internal/records"
)

// Found describes a log as Open has found it.
type Found struct {
	Directory, Folder string
	// LastEpoch is that of its last batch, or records.NoEpoch.
	LastEpoch int32
}

// Inventory describes every log.
func (s *Store) Inventory() map[records.Partition]Found {
	found := map[records.Partition]Found{}
	for _, l := range s.all() {
		found[l.id] = Found{l.dir.path, filepath.Base(l.folder), l.Position().End.Epoch}
	}
	return found
}

// SetAside moves logs to the strays, for good even if the power fails. It must come before Run.
func (s *Store) SetAside(ids []records.Partition) (err error) {
	moved := map[*directory]bool{}
	for _, id := range ids {
		if l := s.Find(id); l != nil {
			l.retire(func(folder string) error {
				failure := l.dir.setAside(folder)
				if moved[l.dir] = moved[l.dir] || failure == nil; !errors.Is(failure, fs.ErrNotExist) {
					err = cmp.Or(err, failure)
				}
				return failure
			})
		}
	}
	for d, some := range moved {
		if some {
			err = cmp.Or(err, s.fs.SyncDir(filepath.Join(d.path, straysName)), s.fs.SyncDir(d.partitions()))
		}
		err = cmp.Or(err, d.writeManifest())
	}
	if err != nil {
		return fmt.Errorf("setting logs aside: %w", err)
	}
	return nil
}

// Strays returns the paths of all that has been set aside, in order.
func (s *Store) Strays() (paths []string, err error) {
	for _, d := range s.dirs {
		entries, err := s.fs.List(filepath.Join(d.path, straysName))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			paths = append(paths, filepath.Join(d.path, straysName, entry.Name))
		}
	}
	slices.Sort(paths)
	return paths, nil
}
