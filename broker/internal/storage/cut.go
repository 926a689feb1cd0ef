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
	return l.beginAgain(offset, false)
}

// beginAgain drops everything. It needs flushing and writing.
func (l *Log) beginAgain(offset int64, damaged bool) error {
	next := l.emptyAt(offset)
	if old := l.segments[l.segmentAt(offset)]; old.Base == offset { // or a crash could bring deleted records back
		next.segments[0] = l.newSegment(segmentID{offset, old.Generation + 1})
	}
	return l.shrinkTo(next, l.segments, damaged)
}

// cutAt needs flushing and writing. With damaged set, the offset is a segment's base.
func (l *Log) cutAt(offset int64, damaged bool) error {
	if offset < l.start {
		if damaged {
			offset = l.start
		}
		return l.beginAgain(offset, damaged)
	}
	i := l.segmentAt(offset)
	old := l.segments[i]
	l.mu.Lock()
	current := l.contents
	l.mu.Unlock()
	next, err := l.reopenedAt(&current, i)
	if err != nil {
		return l.stumble(err)
	}
	if offset > old.Base {
		if stored, err := l.readCheckpoint(); err == nil && stored.active().segmentID == old.segmentID && stored.end() <= offset {
			next.active().summary, next.active().aborts, next.epochs = stored.active().summary, stored.active().aborts, l.epochs.below(stored.end())
			next.setProducers(stored.producers)
		}
		v, from := l.view(old), next.active().ending().place
		err := l.replay(&next, v, offset)
		if err == nil {
			err = v.vouch(from, next.active().ending().place)
		}
		if err != nil {
			return l.judge(v, err)
		}
		next.active().Created, next.active().Written = old.Created, old.Written
	}
	if next.end() < l.start { // the start was inside the batch that held the offset
		return l.beginAgain(l.start, false)
	}
	dropped := l.segments[i+1:]
	if next.active().Size == 0 {
		next.segments[i], dropped = l.newSegment(old.segmentID), l.segments[i:]
	}
	return l.shrinkTo(next, dropped, damaged)
}

// reopenedAt returns some contents as they were when a segment had just been begun.
func (l *Log) reopenedAt(c *contents, i int) (contents, error) {
	next, old := *c, c.segments[i]
	next.segments = append(slices.Clone(c.segments[:i]), &segment{summary: emptySummary(old.segmentID), data: old.data, index: old.index})
	next.epochs = c.epochs.below(old.Base)
	all, err := l.producersBefore(next.segments)
	next.setProducers(all)
	return next, err
}

// shrinkTo replaces the contents with less. The checkpoint goes first: a crash after it brings back some of
// what was dropped, whereas a checkpoint that promised more than the files have would look like damage.
// It needs flushing and writing.
func (l *Log) shrinkTo(next contents, dropped []*segment, damaged bool) error {
	l.cuts.Add(1)
	l.mu.Lock()
	next.highWatermark = max(next.start, min(l.highWatermark, next.end()))
	next.cleaned, next.incomplete, next.scrubbed = min(next.cleaned, next.end()), l.incomplete || damaged, l.scrubbed
	l.contents, l.freshness, l.synced, l.settled = next, freshness{}, min(l.synced, next.end()), min(l.settled, next.end())
	if l.damage != nil && (l.damage.offset >= next.end() || l.damage.offset < next.segments[0].Base) {
		l.damage = nil
		l.store.HealthChanged.Ring()
	}
	l.offerToCleaner()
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

// drop removes a segment's files, or keeps its batches aside.
func (l *Log) drop(s *segment, keep bool) error {
	remove := (*file).remove
	if keep {
		remove = l.keepAside
	}
	if err := remove(s.data); err != nil {
		return err
	}
	return l.dropDerived(s)
}

func (l *Log) keepAside(f *file) error {
	defer f.close()
	err := l.store.fs.Mkdir(l.path(asideName))
	if err == nil {
		err = f.move(func(path string) string {
			return filepath.Join(l.path(asideName), uniqueStamp()+"-"+filepath.Base(path))
		})
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// needsProducersAt reports whether a file of the producers before an offset belongs to the log.
func (c *contents) needsProducersAt(base int64) bool {
	s := c.segments[c.segmentAt(base)]
	return s.Base == base && (s.Size > 0 || len(c.producers) > 0)
}

// dropDerived removes what can be derived from a segment that is gone. The producers before it stay if
// another has taken its place.
func (l *Log) dropDerived(s *segment) error {
	l.mu.Lock()
	inherited := l.needsProducersAt(s.Base)
	l.mu.Unlock()
	if !inherited {
		if err := l.store.fs.Remove(l.path(producersName(s.Base))); err != nil {
			return err
		}
	}
	if s.Aborts > 0 {
		if err := l.abortsFile(s).remove(); err != nil {
			return err
		}
	}
	return s.index.remove()
}
