package storage

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/vfs"
)

// recovery is one reading of a log's folder.
type recovery struct {
	// clean says that the log was closed with a checkpoint, and again that it is open and has failed.
	clean, again bool

	contents
	log *Log
	// sizes has the segment files by their base offsets.
	sizes map[int64]int64
	// checkpointed is where the checkpoint ends, if there is one.
	checkpointed  int64
	hasCheckpoint bool
	damage        *damageError
	// lost says why the log has been found incomplete just now.
	lost string
}

// open recovers a log at the start. Only a format that is too new is an error; the health shows all else.
func (l *Log) open(clean bool) error {
	defer l.lockFiles()()
	err := l.recover(recovery{clean: clean})
	if errors.Is(err, errFormat) {
		return err
	}
	_ = l.fail(err)
	return nil
}

// recover needs flushing and writing.
func (l *Log) recover(r recovery) error {
	l.cuts.Add(1)
	l.closeFiles()
	r.log, l.doomed, l.owed = l, nil, debt{}
	if err := r.run(); err != nil {
		return err
	}
	l.mu.Lock()
	// Whatever it has told a leader, or a producer, may be counted on.
	if r.again && (r.end() < l.end() || l.incomplete) {
		r.lost = cmp.Or(r.lost, "it is shorter than before it failed")
	}
	r.incomplete = r.incomplete || r.lost != ""
	r.start = min(r.start, r.end())
	r.highWatermark = min(r.highWatermark, r.end())
	l.contents, l.failure, l.damage, l.freshness = r.contents, nil, nil, freshness{}
	l.synced, l.settled = min(r.checkpointed, r.end()), 0
	if l.settle(); r.end() != r.checkpointed || !r.hasCheckpoint {
		l.soil(0)
	}
	if r.damage != nil {
		l.noteDamage(r.damage)
	}
	l.mu.Unlock()
	if r.lost == "" {
		return nil
	}
	l.store.logger.Error("a log has lost records, and must copy them from another replica", "log", l.folder, "because", r.lost)
	return l.checkpoint()
}

func (r *recovery) run() error {
	l := r.log
	var err error
	r.contents, err = l.readCheckpoint()
	r.hasCheckpoint = err == nil
	switch {
	case errors.Is(err, errForeign):
		if err := l.dir.setAside(l.folder); err != nil {
			return err
		}
	case err != nil && !errors.Is(err, errUnsound) && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// A log that a crash caught before its first checkpoint has lost nothing that was promised.
	doubted := err != nil && (r.clean || errors.Is(err, errUnsound))

	if err := r.list(); errors.Is(err, fs.ErrNotExist) {
		if r.contents = l.emptyAt(0); l.onDisk.Swap(false) {
			r.lost = "its folder is missing"
		}
		return nil
	} else if err != nil {
		return err
	}
	if r.hasCheckpoint {
		r.checkpointed = r.end()
		r.compareSizes()
	} else {
		r.contents = l.emptyAt(r.nextBase(-1, 0))
		r.producers, r.checkpointed = l.producersBefore(r.segments, 0), r.start
	}
	whole, err := r.readTail()
	if doubted && (!whole || len(r.sizes) == 0) {
		r.lost = "its checkpoint is gone, and so are batches"
	}
	if err != nil {
		return err
	}
	return r.clearAway()
}

func (r *recovery) list() error {
	entries, err := r.log.store.fs.List(r.log.folder)
	r.sizes = map[int64]int64{}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, deletedSuffix) || strings.HasSuffix(entry.Name, disk.TempSuffix) {
			err = cmp.Or(err, r.log.store.fs.Remove(r.log.path(entry.Name)))
		} else if base, suffix, ok := parseSegmentName(entry.Name); ok && suffix == dataSuffix {
			r.sizes[base] = entry.Size
		}
	}
	return err
}

// nextBase finds the first segment file after an offset.
func (r *recovery) nextBase(after, otherwise int64) int64 {
	next := int64(math.MaxInt64)
	for base := range r.sizes {
		if base > after {
			next = min(next, base)
		}
	}
	if next == math.MaxInt64 {
		return otherwise
	}
	return next
}

// compareSizes finds the segments that are shorter than the checkpoint says.
func (r *recovery) compareSizes() {
	for _, s := range r.segments {
		switch {
		case r.sizes[s.Base] >= s.Size:
		case s == r.active():
			r.lost = "its last segment is missing or cut short"
			r.contents = r.log.reopenedAt(&r.contents, len(r.segments)-1)
		case r.damage == nil:
			r.damage = &damageError{s.data.path, s.Base, errors.New("it is missing or cut short")}
		}
	}
}

// readTail takes in the sound batches that follow the checkpoint, and cuts off what follows them in their file.
// It reports whether there was nothing else.
func (r *recovery) readTail() (whole bool, err error) {
	l := r.log
	for {
		s, size := r.active(), r.sizes[r.active().Base]
		from, gapsBelow := s.Size, r.gapsBelow
		if !r.hasCheckpoint {
			gapsBelow = math.MaxInt64
		}
		if err := l.replay(&r.contents, size, gapsBelow, math.MaxInt64); err != nil && !unsound(err) {
			return false, err
		}
		if s.Size > from {
			l.owed.addData(s.data)
			l.owed.names, l.owed.folder = true, true
			if err := cmp.Or(r.rewrite(s, from), l.saveIndex(s)); err != nil {
				return false, err
			}
		}
		if s.Size < size {
			l.store.logger.Warn("cutting off the end of a log, which a crash left unfinished", "log", l.folder, "offset", s.End, "bytes", size-s.Size)
			return false, s.cutFile()
		}
		next := r.nextBase(s.Base, -1)
		if next < s.End || next > s.End && r.hasCheckpoint || s.Size == 0 {
			return next < 0, nil
		}
		if err := l.saveProducers(r.producers, next); err != nil {
			return false, err
		}
		if r.segments = append(r.segments, l.newSegment(next)); next > s.End {
			r.gapsBelow = next
		}
	}
}

// rewrite writes the end of a segment over itself if the log has failed. After a failed sync, Linux goes on
// showing bytes that it will never write.
func (r *recovery) rewrite(s *segment, from int64) error {
	if !r.again {
		return nil
	}
	return s.data.use(0, func(file vfs.File) error {
		_, err := io.Copy(io.NewOffsetWriter(file, from), io.NewSectionReader(file, from, s.Size-from))
		return err
	})
}

// replay takes in the batches that follow what is known of the last segment, up to a size of its file and an
// offset.
func (l *Log) replay(c *contents, size, gapsBelow, until int64) error {
	s, interval, now := c.active(), l.settings.Load().IndexInterval, nowMs()
	v := &view{segment: *s, log: l, gapsBelow: gapsBelow}
	v.Size, v.End = size, math.MaxInt64
	var backwards bool
	at, err := v.walk(place{s.End, s.Size}, true, func(_ place, h batch.Header) bool {
		backwards = h.LeaderEpoch < max(c.epochs.last(), 0)
		return !backwards && h.End() <= until
	}, func(h batch.Header) { c.note(h, interval, now) })
	if backwards {
		return v.blame(at, batch.ErrCorrupt)
	}
	return err
}

// clearAway drops the files of segments that are not part of the log. Those before it were being deleted.
// Those after it follow a hole, and are kept aside if that is damage.
func (r *recovery) clearAway() error {
	l, cleared := r.log, false
	for _, base := range slices.Backward(slices.Sorted(maps.Keys(r.sizes))) {
		if r.segments[r.segmentAt(base)].Base == base {
			continue
		}
		if err := l.drop(l.newSegment(base), r.lost != "" && base > r.end()); err != nil {
			return err
		}
		cleared = true
	}
	if cleared {
		return l.store.fs.SyncDir(l.folder)
	}
	return nil
}
