package store

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/seam"
)

const reachName = "raft.reach"

// reach is a file with an index that the store is known to reach, and its checksum. One flipped bit
// in a pointer can lead bbolt to an older copy of a page, which is sound in itself and lacks the
// last entries; only a note kept elsewhere shows that.
//
// The note may lag, so raising it needs no sync. It must never be ahead, so lowering it does.
type reach struct {
	mu    sync.Mutex
	file  *os.File
	index uint64
}

// readReach returns 0 if the note is missing or damaged, since it then proves nothing.
func readReach(dir string) (uint64, error) {
	sealed, err := os.ReadFile(filepath.Join(dir, reachName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if value, sound := unseal([]byte(reachName), sealed); sound && len(value) == 8 {
		return binary.BigEndian.Uint64(value), nil
	}
	return 0, nil
}

func openReach(dir string) (*reach, error) {
	index, err := readReach(dir)
	if err != nil {
		return nil, err
	}
	file, err := seam.OpenFile(filepath.Join(dir, reachName), os.O_CREATE|os.O_WRONLY, disk.FileMode)
	if err != nil {
		return nil, err
	}
	return &reach{file: file, index: index}, nil
}

func (r *reach) set(index uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := seam.WriteAt(r.file, seal([]byte(reachName), binary.BigEndian.AppendUint64(nil, index)), 0)
	if err == nil && index < r.index {
		err = disk.Sync(r.file)
	}
	r.index = index
	return err
}
