// Package storage keeps a broker's logs on its disks.
//
// A [Log] is a folder of segments, each a file of record batches with an index. Its checkpoint says what was
// synced, with everything that can be derived from that: the leader epochs, the producers, the segments' sizes.
// So opening a log reads the checkpoint and only the batches after it, and anything missing before it is known
// to be damage and not the work of a power cut.
//
// A [Store] has all logs, bounds their open files, writes them back, compacts and verifies them, and watches their
// disks. It knows nothing of other brokers. A log that is idle has no goroutine, no timer unless compaction
// awaits a time and, once others need it, no open file.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/vfs"
)

const (
	// syncers is how many logs are synced at once for producers that wait, and at a start or a stop.
	syncers = 8
	// tendPause is the least time between two looks at the directories.
	tendPause = time.Second
)

// Config sets up a store. Only Dirs is needed.
type Config struct {
	// Dirs are the log directories, which must exist.
	Dirs []string
	// FS is the real file system unless set.
	FS vfs.FS
	// MaxOpenFiles bounds the files that are open and not in use. Zero is a share of the process's limit.
	MaxOpenFiles int
	// RetentionInterval is log.retention.check.interval.ms. Zero means five minutes.
	RetentionInterval time.Duration
	// NoCleaner is set if log.cleaner.enable is false. No log is then compacted.
	NoCleaner bool
	// CleanerBackoff is log.cleaner.backoff.ms, the pause when no log is due. Zero means 15 seconds.
	CleanerBackoff time.Duration
	// CleanerBufferBytes is log.cleaner.dedupe.buffer.size, which bounds the map of keys. Zero means 128 MiB.
	CleanerBufferBytes int64
	// ScrubInterval is how often each log is verified. Zero means a week, and a negative one never.
	ScrubInterval time.Duration
	// ScrubBytesPerSecond is how fast. Zero means 8 MiB.
	ScrubBytesPerSecond int64
	// Moved is called, with no lock held, when the position of a log has changed in the background.
	Moved  func(records.Partition)
	Logger *slog.Logger
}

// Store is safe for concurrent use. Its owner calls Open, Run and Close, in that order.
type Store struct {
	config Config
	fs     vfs.FS
	logger *slog.Logger
	files  *fileCache
	dirs   []*directory
	// HealthChanged rings when the health of a log or of a directory has.
	HealthChanged notify.Bell

	syncs, writeBacks, cleanable *queue[*Log]
	// trash has the paths to remove.
	trash *queue[string]
	// dirsDue rings when a directory needs a probe or a new manifest, and retentionDue when one is full.
	dirsDue, retentionDue notify.Bell

	mu   sync.Mutex
	logs map[records.Partition]*Log
}

// New returns a store that has touched nothing.
func New(config Config) *Store {
	config.RetentionInterval = cmp.Or(config.RetentionInterval, 5*time.Minute)
	config.CleanerBackoff, config.CleanerBufferBytes = cmp.Or(config.CleanerBackoff, 15*time.Second), cmp.Or(config.CleanerBufferBytes, 128<<20)
	config.ScrubInterval, config.ScrubBytesPerSecond = cmp.Or(config.ScrubInterval, 7*24*time.Hour), cmp.Or(config.ScrubBytesPerSecond, 8<<20)
	if config.Moved == nil {
		config.Moved = func(records.Partition) {}
	}
	s := &Store{
		config: config, fs: cmp.Or(config.FS, vfs.OS), logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		HealthChanged: notify.NewBell(), dirsDue: notify.NewBell(), retentionDue: notify.NewBell(),
		syncs: newQueue[*Log](), writeBacks: newQueue[*Log](), cleanable: newQueue[*Log](), trash: newQueue[string](),
		logs: map[records.Partition]*Log{},
	}
	s.files = &fileCache{fs: s.fs, limit: cmp.Or(config.MaxOpenFiles, vfs.ShareFiles(false).Logs)}
	for _, path := range config.Dirs {
		s.dirs = append(s.dirs, &directory{store: s, path: path})
	}
	return s
}

// Open finds and recovers the logs. Clean says that the directories were marked after the last Close. The
// result is true if that holds up: every log that was there then is there now, as long as it was.
func (s *Store) Open(clean bool) (intact bool, err error) {
	intact = clean
	listed := make([][]string, len(s.dirs))
	for i, dir := range s.dirs {
		var sound bool
		if listed[i], sound, err = dir.readManifest(); err == nil {
			err = dir.findLogs()
		}
		if err != nil {
			return false, fmt.Errorf("opening the log directory %s: %w", dir.path, err)
		}
		intact = intact && sound
	}
	for i, dir := range s.dirs {
		for _, name := range listed[i] {
			if id, topic, ok := parseFolderName(name); ok && s.Find(id) == nil {
				s.add(dir, id, topic).onDisk.Store(true)
			}
		}
	}
	var doubted atomic.Bool
	err = s.each(func(l *Log) error {
		intact, err := l.open(clean)
		if !intact {
			doubted.Store(true)
		}
		return err
	})
	return intact && err == nil && !doubted.Load(), err
}

// Run does the background work until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	for range syncers {
		group.Go(func() { s.syncs.serve(ctx, (*Log).syncNow) })
	}
	// One at a time, so that a disk which is shared with Raft is never busy for long.
	group.Go(func() { s.writeBacks.serve(ctx, (*Log).writeBack) })
	group.Go(func() { s.trash.serve(ctx, s.discard) })
	group.Go(func() { s.tendDirectories(ctx) })
	group.Go(func() { s.runCleaner(ctx) })
	if s.config.ScrubInterval > 0 {
		group.Go(func() { s.runScrub(ctx) })
	}
	for notify.Sleep(ctx, s.config.RetentionInterval, s.retentionDue) == nil {
		for _, l := range s.all() {
			if ctx.Err() == nil && l.retain() {
				s.config.Moved(l.id)
			}
		}
	}
}

func (s *Store) discard(path string) {
	if err := s.fs.Remove(path); err != nil {
		s.logger.Warn("cannot remove deleted records; the next start will try again", "path", path, "error", err)
	}
}

// Close ends all use of the logs. With flush set it first puts them on their disks, and an error says that
// the stop was not clean.
func (s *Store) Close(flush bool) error {
	err := s.each(func(l *Log) error { return l.close(flush) })
	for _, dir := range s.dirs {
		if flush {
			err = errors.Join(err, dir.writeManifest())
		}
	}
	s.files.closeAll()
	return err
}

// each calls a function for every log, several at a time, and returns the first error.
func (s *Store) each(call func(*Log) error) error {
	var group errgroup.Group
	group.SetLimit(syncers)
	for _, l := range s.all() {
		group.Go(func() error { return call(l) })
	}
	return group.Wait()
}

func (s *Store) all() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.logs))
}

// Find returns a partition's log, or nil.
func (s *Store) Find(id records.Partition) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs[id]
}

// Create returns an empty log for a partition that has none, in the usable directory that has the fewest. It
// does not touch the disk, and nor does the log until it is written to.
func (s *Store) Create(id records.Partition, topic string) (*Log, error) {
	var chosen *directory
	for _, dir := range s.dirs {
		if dir.check() == nil && (chosen == nil || dir.logs.Load() < chosen.logs.Load()) {
			chosen = dir
		}
	}
	if chosen == nil {
		return nil, s.Unusable()
	}
	return s.add(chosen, id, topic), nil
}

// Unusable returns nil if a directory can take a new log, and otherwise what is wrong with the first.
func (s *Store) Unusable() (err error) {
	for _, dir := range slices.Backward(s.dirs) {
		if err = dir.check(); err == nil {
			break
		}
	}
	return err
}

func (s *Store) add(dir *directory, id records.Partition, topic string) *Log {
	l := newLog(dir, id, topic)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[id] = l
	dir.logs.Add(1)
	return l
}

func (s *Store) forget(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l.id)
	l.dir.logs.Add(-1)
	l.dir.listingChanged()
}

// SetAsideStrays moves away the logs that do not belong on this broker.
func (s *Store) SetAsideStrays(belongs func(records.Partition) bool) {
	for _, l := range s.all() {
		if !belongs(l.id) {
			l.retire(l.dir.setAside)
		}
	}
}

// OpenFiles returns how many files the logs have open.
func (s *Store) OpenFiles() int { return s.files.count() }
