package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/balsa/balsa/internal/vfs"
)

// asideName is the folder, inside a log's, that keeps what damage cost it until it is complete again.
const asideName = "damaged"

// Truncate drops the batches that end after an offset.
func (l *Log) Truncate(leaderEpoch int32, offset int64) error {
	defer l.lockFiles()()
	if err := l.changeable(leaderEpoch); err != nil || offset >= l.end() {
		return err
	}
	return l.cutAt(offset, false)
}

// Restart drops everything, and makes the log begin at an offset.
func (l *Log) Restart(leaderEpoch int32, offset int64) error {
	defer l.lockFiles()()
	if err := l.changeable(leaderEpoch); err != nil {
		return err
	}
	return l.shrinkTo(l.emptyAt(offset), l.segments, false)
}

// cutAt needs flushing and writing. With damaged set, the offset is a segment's base.
func (l *Log) cutAt(offset int64, damaged bool) error {
	if offset < l.start {
		if damaged {
			offset = l.start
		}
		return l.shrinkTo(l.emptyAt(offset), l.segments, damaged)
	}
	i := l.segmentAt(offset)
	old := l.segments[i]
	l.mu.Lock()
	current := l.contents
	l.mu.Unlock()
	next := l.reopenedAt(&current, i)
	if offset > old.Base {
		if stored, err := l.readCheckpoint(); err == nil && stored.active().Base == old.Base && stored.end() <= offset {
			next.active().summary, next.epochs, next.producers = stored.active().summary, l.epochs.below(stored.end()), stored.producers
		}
		if err := l.replay(&next, old.Size, l.gapsBelow, offset); err != nil {
			return l.judge(l.view(old), err)
		}
	}
	if next.end() < l.start { // the start was inside the batch that held the offset
		return l.shrinkTo(l.emptyAt(l.start), l.segments, false)
	}
	dropped := l.segments[i+1:]
	if next.active().Size == 0 {
		next.segments[i], dropped = l.newSegment(old.Base), l.segments[i:]
	}
	return l.shrinkTo(next, dropped, damaged)
}

// reopenedAt returns some contents as they were when a segment had just been begun.
func (l *Log) reopenedAt(c *contents, i int) contents {
	next, old := *c, c.segments[i]
	next.segments = append(slices.Clone(c.segments[:i]), &segment{summary: emptySummary(old.Base), data: old.data, index: old.index})
	next.epochs, next.producers = c.epochs.below(old.Base), l.producersBefore(next.segments, c.gapsBelow)
	return next
}

// shrinkTo replaces the contents with less. The checkpoint goes first: a crash after it brings back some of
// what was dropped, whereas a checkpoint that promised more than the files have would look like damage.
// It needs flushing and writing.
func (l *Log) shrinkTo(next contents, dropped []*segment, damaged bool) error {
	l.cuts.Add(1)
	l.mu.Lock()
	next.highWatermark = max(next.start, min(l.highWatermark, next.end()))
	next.gapsBelow, next.incomplete = min(next.gapsBelow, next.end()), l.incomplete || damaged
	l.contents, l.freshness, l.synced, l.settled = next, freshness{}, min(l.synced, next.end()), 0
	if l.damage != nil && (l.damage.offset >= next.end() || l.damage.offset < next.segments[0].Base) {
		l.damage = nil
	}
	l.mu.Unlock()

	if err := l.checkpoint(); err != nil {
		return l.fail(err)
	}
	for _, s := range slices.Backward(dropped) {
		if err := l.drop(s, damaged); err != nil {
			return l.fail(err)
		}
	}
	if s := l.active(); s.Size > 0 {
		if err := s.cutFile(); err != nil {
			return l.fail(err)
		}
	}
	return l.fail(l.store.fs.SyncDir(l.folder))
}

// cutFile durably drops whatever the segment's file has beyond its size.
func (s *segment) cutFile() error {
	return s.data.use(0, func(file vfs.File) error { return cmp.Or(file.Truncate(s.Size), file.Sync()) })
}

// drop removes a segment's files, or keeps its batches aside. The producers before it stay if the log ends there.
func (l *Log) drop(s *segment, keep bool) error {
	if keep {
		err := cmp.Or(l.store.fs.Mkdir(l.path(asideName)), s.data.move(func(path string) string {
			return filepath.Join(l.path(asideName), uniqueStamp()+"-"+filepath.Base(path))
		}))
		if s.data.close(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	} else if err := s.data.remove(); err != nil {
		return err
	}
	return l.dropDerived(s)
}

// dropDerived removes what can be derived from a segment that is gone.
func (l *Log) dropDerived(s *segment) error {
	if l.active().Base != s.Base || len(l.producers) == 0 {
		if err := l.store.fs.Remove(l.path(segmentName(s.Base, producersSuffix))); err != nil {
			return err
		}
	}
	return s.index.remove()
}
