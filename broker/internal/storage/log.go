package storage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/seam"
)

// ErrFenced is the error of a change that was meant for another leader epoch, or for a log that is gone.
var ErrFenced = errors.New("the replica's role has changed")

// Log is one replica's records. It is safe for concurrent use. Its locks are taken in the order in which
// they are listed.
type Log struct {
	store    *Store
	dir      *directory
	id       records.Partition
	folder   string
	settings atomic.Pointer[Settings]
	// onDisk is set once the folder has been made, and retired once it is given up.
	onDisk, retired atomic.Bool
	// salvage is set when what was kept aside is due to go to the strays.
	salvage atomic.Bool
	// cuts counts the times that bytes were taken back, after which no earlier view holds.
	cuts atomic.Uint64

	// flushing is held while files are synced or dropped. Appends go on meanwhile.
	flushing sync.Mutex
	doomed   []doomedFile

	// writing is held while the contents change, disk and all. It suffices for reading them, apart from the
	// high watermark, the ending transactions, incomplete and scrubbed.
	writing     sync.Mutex
	leaderEpoch int32
	owed        debt

	// mu is never held across I/O. It is needed too for changing the contents, leaderEpoch and closed.
	mu sync.Mutex
	contents
	closed  bool
	failure error
	damage  *damageError
	// cut is the committed part of what Mend has set aside, if that is all that the log lacks.
	cut *offsets
	// awaited has the unknown producers that wait for their coordinators. abortLists is replaced, never changed.
	awaited    map[int64]awaited
	abortLists []abortList
	// wasRead is set by a read, until the next write-back.
	wasRead bool
	freshness
	durability
	cleanerWatch
}

// contents is what a checkpoint stores.
type contents struct {
	start, highWatermark int64
	// segments is never empty. Only the last changes, and only it may have no batch.
	segments  []*segment
	epochs    epochs
	producers producers
	unstable
	// copiesGaps is set, in a checkpoint, before a batch is copied that begins later than the log ends. Without it,
	// recovery takes such a batch for the work of a crash.
	copiesGaps bool
	incomplete bool
	// cleaned is the offset below which compaction has left no key twice.
	cleaned int64
	// swept is the offset from which no tombstone or marker has been dropped, here or before it was copied here.
	swept int64
	// scrubbed is when all segments were last verified.
	scrubbed int64
}

func newLog(dir *directory, id records.Partition, topic string) *Log {
	l := &Log{
		store: dir.store, dir: dir, id: id, folder: filepath.Join(dir.partitions(), folderName(id, topic)),
		leaderEpoch: records.NoEpoch,
	}
	l.settings.Store(unconfigured)
	l.contents = l.emptyAt(0)
	return l
}

func (l *Log) emptyAt(offset int64) contents {
	return contents{start: offset, highWatermark: offset, segments: []*segment{l.newSegment(segmentID{Base: offset})}, producers: producers{}}
}

func (l *Log) path(name string) string { return filepath.Join(l.folder, name) }

func nowMs() int64 { return seam.Now().UnixMilli() }

func (c *contents) active() *segment { return c.segments[len(c.segments)-1] }
func (c *contents) end() int64       { return c.active().End }

// segmentAt finds the last segment that begins at or before an offset, or else the first.
func (c *contents) segmentAt(offset int64) int {
	return max(0, sort.Search(len(c.segments), func(i int) bool { return c.segments[i].Base > offset })-1)
}

// note takes in a batch that has been added to the last segment's file.
func (c *contents) note(h batch.Header, indexInterval, now int64) {
	c.active().note(h, indexInterval, now)
	c.epochs = c.epochs.with(h.LeaderEpoch, h.BaseOffset)
	c.noteProducer(h, now)
}

// Position is how far a log has got.
type Position struct {
	Start, HighWatermark int64
	// Settled is the end, less what flush.messages or flush.ms says must first be synced.
	Settled int64
	// End has the epoch of the last batch, or records.NoEpoch.
	End records.EpochEnd
	// Swept is the offset from which the log has every tombstone and marker that was ever written.
	Swept int64
}

// Position may be called on nil, which stands for a log that has never held a record.
func (l *Log) Position() Position {
	if l == nil {
		return Position{End: records.EpochEnd{Epoch: records.NoEpoch}}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.position()
}

// Stable returns the position and the last stable offset. It may be called on nil.
func (l *Log) Stable() (Position, int64) {
	if l == nil {
		return l.Position(), 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.position(), l.stable()
}

// position needs mu.
func (l *Log) position() Position {
	return Position{l.start, l.highWatermark, l.settled, records.EpochEnd{Epoch: l.epochs.last(), Offset: l.end()}, l.swept}
}

// Commit raises the high watermark, though not past the end, and reports whether it moved.
func (l *Log) Commit(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.end()); offset <= l.highWatermark {
		return false
	}
	l.highWatermark = offset
	l.stable() // which drops the transactions that have ended
	l.soil(0)
	return true
}

// Bytes returns the size of the segments.
func (l *Log) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes()
}

func (c *contents) bytes() (bytes int64) {
	for _, s := range c.segments {
		bytes += s.Size
	}
	return bytes
}

// Directory returns the log directory that has the log.
func (l *Log) Directory() string { return l.dir.path }

// Fence refuses all changes from now on that name another leader epoch. It waits for the change in hand, so
// that afterwards the log ends where the new role finds it.
func (l *Log) Fence(leaderEpoch int32) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaderEpoch = leaderEpoch
}

// Fenced reports whether the log has been given another leader epoch than this one.
func (l *Log) Fenced(leaderEpoch int32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leaderEpoch != leaderEpoch
}

// usable returns why the log cannot be used, or nil. It needs mu.
func (l *Log) usable() error {
	if l.closed {
		return ErrFenced
	}
	return l.failure
}

// changeable is usable for a change. It needs writing.
func (l *Log) changeable(leaderEpoch int32) error {
	if l.leaderEpoch != leaderEpoch {
		return ErrFenced
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.usable()
}

// lockFiles keeps everybody else from changing or syncing the files.
func (l *Log) lockFiles() (unlock func()) {
	l.flushing.Lock()
	l.writing.Lock()
	return func() {
		l.writing.Unlock()
		l.flushing.Unlock()
	}
}

// Delete removes the log. The partition may have a new one as soon as it returns.
func (l *Log) Delete() { l.retire(l.dir.throwAway) }

func (l *Log) retire(dispose func(folder string) error) {
	if l.retired.Swap(true) { // the folder's name may be another log's by now
		return
	}
	l.cuts.Add(1)
	_ = l.close(false)
	if l.onDisk.Load() {
		if err := dispose(l.folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			l.dir.met(err)
			l.store.logger.Warn("cannot clear a log away; the next start will set it aside", "log", l.folder, "error", err)
		}
	}
	l.store.forget(l)
}

func (l *Log) close(flush bool) (err error) {
	defer l.lockFiles()()
	l.mu.Lock()
	failure, dirty := l.failure, l.dirty || l.undurable
	l.closed = true
	l.stopTimers()
	stop(&l.cleanerTimer)
	l.mu.Unlock()
	if flush && failure == nil && dirty && l.onDisk.Load() {
		err = l.checkpoint()
	} else if flush {
		err = failure
	}
	l.closeFiles()
	return err
}

func (l *Log) closeFiles() {
	for _, s := range l.segments {
		s.data.close()
		s.index.close()
	}
	for _, doomed := range l.doomed {
		doomed.close()
	}
}
