// Package journal keeps a node's copy of the committed log: snapshots, and segments of the entries
// after each.
//
// Files are named after the position at which they start. A segment continues the file before it;
// a snapshot may lie further on, if the node once fell too far behind. Appends are not synced,
// because whatever a crash takes from the end can be had again from the quorum. Files are only
// ever created whole, appended to or removed, so another process can read them without a lock.
package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

// Journal is an open journal. Its methods are safe for concurrent use.
type Journal struct {
	dir     string
	history metadatapb.UUID

	mu     sync.Mutex
	files  []file   // in order; the last is the segment being appended to
	active *os.File // that segment
}

// Open opens the journal that was surveyed, for the given history, and cuts it to its sound part.
// Damage must have been set aside.
func Open(s *Survey, history metadatapb.UUID) (*Journal, error) {
	if s.Damage != nil {
		return nil, s.Damage
	}
	if err := disk.MakeDir(s.dir); err != nil {
		return nil, err
	}
	names, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range names {
		if filepath.Ext(entry.Name()) == disk.TempSuffix {
			_ = os.Remove(filepath.Join(s.dir, entry.Name())) // only takes up room
		}
	}

	j := &Journal{dir: s.dir, history: history, files: slices.Clone(s.sound)}
	if len(j.files) == 0 || j.last().snapshot {
		return j, j.startSegment(s.End())
	}
	if err := os.Truncate(j.last().path(j.dir), j.last().size); err != nil {
		return nil, err
	}
	j.active, err = os.OpenFile(j.last().path(j.dir), os.O_WRONLY|os.O_APPEND, 0)
	return j, err
}

func (j *Journal) last() *file { return &j.files[len(j.files)-1] }

// startSegment syncs the active segment, if there is one, and begins the next. It needs mu.
func (j *Journal) startSegment(start Position) error {
	if j.active != nil {
		if err := disk.Sync(j.active); err != nil {
			return err
		}
	}
	f := file{start: start, end: start, size: frame.HeaderSize, modified: seam.Now()}
	err := disk.WriteFile(f.path(j.dir), func(w io.Writer) error {
		_, err := w.Write(frame.Header(frame.Segment, j.history))
		return err
	})
	if err != nil {
		return err
	}
	next, err := os.OpenFile(f.path(j.dir), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if j.active != nil {
		_ = j.active.Close() // it is synced
	}
	j.active, j.files = next, append(j.files, f)
	return nil
}

// Append adds the entry after the last. One that is in the journal already is ignored, as Raft
// delivers entries again after a restart. After an error the journal must be closed, unless the disk is
// only full.
func (j *Journal) Append(entry Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	last := j.last()
	if entry.Position.compare(last.end) <= 0 {
		return nil
	}
	if entry.Previous != last.end {
		return fmt.Errorf("the entry at %s follows %s, but the journal in %s ends at %s", entry.Position, entry.Previous, j.dir, last.end)
	}
	if err := frame.CheckSize(entryHeadSize + len(entry.Batch)); err != nil {
		return fmt.Errorf("the entry at %s: %w", entry.Position, err)
	}
	if _, err := seam.Appender(j.active).Write(entry.encode()); err != nil {
		if undoing := j.active.Truncate(last.size); undoing != nil {
			return fmt.Errorf("%v, and then: %w", err, undoing) //nolint:errorlint // the first no longer says what to do
		}
		return err
	}
	last.end, last.size = entry.Position, last.size+entry.size()
	return nil
}

// Sync makes every entry so far durable.
func (j *Journal) Sync() error {
	j.mu.Lock()
	active := j.active
	j.mu.Unlock()
	if err := disk.Sync(active); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil // it was synced before it was closed
}

// Roll begins a new segment at the end, where a snapshot can then be added while appends go on.
func (j *Journal) Roll() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if last := j.last(); last.end != last.start {
		return j.startSegment(last.end)
	}
	return nil
}

// AddSnapshot stores the snapshot that write encodes. Its position is one at which the journal was
// rolled, or else lies past the end, in which case the journal goes on from there.
func (j *Journal) AddSnapshot(at Position, write func(io.Writer) error) error {
	// Were the snapshot to outlive a crash and the end of the segment before it not, that segment
	// would look damaged.
	if err := j.Sync(); err != nil {
		return err
	}
	f := file{start: at, end: at, snapshot: true, modified: seam.Now()}
	if err := disk.WriteFile(f.path(j.dir), write); err != nil {
		return err
	}
	info, err := os.Stat(f.path(j.dir))
	if err != nil {
		return err
	}
	f.size = info.Size()

	j.mu.Lock()
	defer j.mu.Unlock()
	if at.compare(j.last().end) > 0 {
		if err := j.startSegment(at); err != nil {
			_ = os.Remove(f.path(j.dir)) // nothing would ever prune it
			return err
		}
	}
	if i, found := slices.BinarySearchFunc(j.files, f, file.compare); !found {
		j.files = slices.Insert(j.files, i, f)
	}
	return nil
}

// OpenFirstSnapshot opens the oldest snapshot of a generation, or fails with [ErrNotKept].
func (j *Journal) OpenFirstSnapshot(generation uint32) (*os.File, Position, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	i := slices.IndexFunc(j.files, func(f file) bool { return f.snapshot && f.start.Generation == generation })
	if i < 0 {
		return nil, Position{}, ErrNotKept
	}
	handle, err := os.Open(j.files[i].path(j.dir))
	return handle, j.files[i].start, err
}

// Prune removes the oldest history, one snapshot with its segments at a time, while the journal is
// larger than maxBytes or that history is older than maxAge. A negative limit is none. The newest
// snapshot and what follows it always stay.
func (j *Journal) Prune(maxBytes int64, maxAge time.Duration) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		next := 1 + slices.IndexFunc(j.files[1:], func(f file) bool { return f.snapshot })
		if next == 0 {
			return nil
		}
		tooLarge := maxBytes >= 0 && sizeOf(j.files) > maxBytes
		tooOld := maxAge >= 0 && seam.Now().Sub(j.files[next].modified) > maxAge
		if !tooLarge && !tooOld {
			return nil
		}
		// Newest first and one by one, so that a crash leaves no segment without its beginning.
		for i := next - 1; i >= 0; i-- {
			if err := os.Remove(j.files[i].path(j.dir)); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
			j.files = slices.Delete(j.files, i, i+1)
			if err := disk.SyncDir(j.dir); err != nil {
				return err
			}
		}
	}
}

func sizeOf(files []file) (total int64) {
	for _, f := range files {
		total += f.size
	}
	return total
}

// Stats describes a journal.
type Stats struct {
	End Position
	// Bytes is the size of all files, and SnapshotBytes that of the newest snapshot.
	Bytes, SnapshotBytes int64
	// TailBytes is the size of the entries after the newest snapshot.
	TailBytes int64
}

// Stats describes the journal as it is now.
func (j *Journal) Stats() Stats {
	j.mu.Lock()
	defer j.mu.Unlock()
	stats := Stats{End: j.last().end, Bytes: sizeOf(j.files)}
	newest := newestSnapshot(j.files)
	if newest >= 0 {
		stats.SnapshotBytes = j.files[newest].size
	}
	for _, f := range j.files[newest+1:] {
		stats.TailBytes += f.size - frame.HeaderSize
	}
	return stats
}

// Close syncs the journal and closes it.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return errors.Join(disk.Sync(j.active), j.active.Close())
}
