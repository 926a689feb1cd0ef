package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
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
	// sizes has the segments' files of batches, and latest the last generation of those at each base.
	sizes  map[segmentID]int64
	latest map[int64]uint32
	// names has all in the folder.
	names []string
	// checkpointed is where the checkpoint ends, if there is one.
	checkpointed  int64
	hasCheckpoint bool
	// doubted is set if there was a checkpoint, and it is gone or damaged.
	doubted bool
	damage  *damageError
	// lost says why the log has been found incomplete just now.
	lost string
}

// open recovers a log at the start, and reports whether it is known to be as long as it was. Only a format that is
// too new is an error; the health shows all else.
func (l *Log) open(clean bool) (intact bool, err error) {
	defer l.lockFiles()()
	r := &recovery{clean: clean}
	if err = l.recover(r); errors.Is(err, errFormat) {
		return false, err
	}
	return l.fail(err) == nil && !r.incomplete && !r.doubted, nil
}

// recover needs flushing and writing.
func (l *Log) recover(r *recovery) error {
	l.cuts.Add(1)
	l.closeFiles()
	r.log, l.doomed, l.owed = l, nil, debt{}
	if err := r.run(); err != nil {
		return err
	}
	l.owed.folder = r.again && l.onDisk.Load()
	l.mu.Lock()
	// Whatever it has told a leader, or a producer, may be counted on.
	if r.again && (r.end() < l.end() || l.incomplete) {
		r.lost = cmp.Or(r.lost, "it is shorter than before it failed")
	}
	r.incomplete = r.incomplete || r.lost != ""
	r.start = min(r.start, r.end())
	r.highWatermark, r.cleaned = min(r.highWatermark, r.end()), min(r.cleaned, r.end())
	l.dirty = false
	l.stopTimers()
	l.contents, l.failure, l.damage, l.freshness = r.contents, nil, nil, freshness{}
	l.synced, l.settled = min(r.checkpointed, r.end()), 0
	if l.settle(); r.end() != r.checkpointed || !r.hasCheckpoint {
		l.soil(0)
	}
	if l.offerToCleaner(); r.damage != nil {
		l.noteDamage(r.damage)
	}
	l.mu.Unlock()
	switch {
	case r.lost != "":
		l.store.logger.Error("a log has lost records, and must copy them from another replica", "log", l.folder, "because", r.lost)
	case r.doubted:
		l.store.logger.Warn("a log's checkpoint is missing or damaged, and has been rebuilt from its segments", "log", l.folder)
	default:
		return nil
	}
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
	r.doubted = err != nil && (r.clean || errors.Is(err, errUnsound))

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
		err = r.compareSizes()
	} else {
		err = r.beginWithoutCheckpoint()
	}
	if err != nil {
		return err
	}
	whole, err := r.readTail()
	// What was kept aside shows an earlier loss, of which only the checkpoint knew.
	if r.doubted && (!whole || len(r.sizes) == 0 || slices.Contains(r.names, asideName)) {
		r.lost = "its checkpoint is gone, and so are batches"
	}
	if err != nil {
		return err
	}
	for _, s := range r.segments {
		if r.doubted && (s.Gaps || s.Generation > 0 && s != r.active()) { // only the checkpoint knew what compaction dropped
			r.swept = s.End
		}
	}
	return r.clearAway()
}

func (r *recovery) list() error {
	l := r.log
	entries, err := l.store.fs.List(l.folder)
	r.sizes, r.latest = map[segmentID]int64{}, map[int64]uint32{}
	for _, entry := range entries {
		r.names = append(r.names, entry.Name)
		if id, suffix, ok := parseSegmentName(entry.Name); ok && suffix == dataSuffix {
			r.sizes[id], r.latest[id.Base] = entry.Size, max(r.latest[id.Base], id.Generation)
		}
	}
	if err != nil || r.clean {
		return err
	}
	// What is decided from these names must not be undone by a power cut.
	return l.store.fs.SyncDir(l.folder)
}

// beginWithoutCheckpoint starts from the first segment there is. Until its first checkpoint a log begins at 0,
// and has been neither compacted nor given gaps.
func (r *recovery) beginWithoutCheckpoint() error {
	var first int64
	if len(r.latest) > 0 {
		first = slices.Min(slices.Collect(maps.Keys(r.latest)))
	}
	for id := range r.sizes {
		r.doubted = r.doubted || first > 0 || id.Generation > 0
	}
	r.contents = r.log.emptyAt(first)
	r.segments[0] = r.log.newSegment(segmentID{first, r.latest[first]})
	r.checkpointed = first
	all, err := r.log.producersBefore(r.segments)
	r.setProducers(all)
	return err
}

// compareSizes finds the segments that are shorter than the checkpoint says.
func (r *recovery) compareSizes() (err error) {
	for _, s := range r.segments {
		switch {
		case r.sizes[s.segmentID] >= s.Size:
		case s == r.active():
			r.lost = "its last segment is missing or cut short"
			r.contents, err = r.log.reopenedAt(&r.contents, len(r.segments)-1)
		case r.damage == nil:
			r.damage = &damageError{s.data.path, s.Base, errors.New("it is missing or cut short")}
		}
	}
	return err
}

// readTail takes in the sound batches that follow the checkpoint, and cuts off what follows them in their file.
// It reports whether there was nothing else.
func (r *recovery) readTail() (whole bool, err error) {
	l := r.log
	for whole = true; ; {
		s := r.active()
		from, v := s.Size, &view{segment: *s, log: l}
		v.Size, v.End, v.Gaps = r.sizes[s.segmentID], unknownEnd, r.copiesGaps || r.doubted
		if err := l.replay(&r.contents, v, unknownEnd); errors.Is(err, errEpochGoesBack) {
			// No crash does that. The epoch before may be the damaged one, and would win elections for a log that is cut short.
			r.lost = "a batch's leader epoch is damaged"
		} else if err != nil && !unsound(err) {
			return false, err
		}
		if s.Size > from {
			l.owed.addData(s.data)
			l.owed.names = true
			if err := cmp.Or(r.rewrite(s, from), l.saveIndex(s)); err != nil {
				return false, err
			}
		}
		if s.Size < v.Size {
			l.store.logger.Warn("cutting off the end of a log, which a crash left unfinished", "log", l.folder, "offset", s.End, "bytes", v.Size-s.Size)
			if err := r.cutOff(s); err != nil {
				return false, err
			}
			whole = false
		} else if _, exists := r.sizes[s.segmentID]; exists && s.Size == from && !r.clean {
			// It may have been cut and not synced, and what was cut off must not come back.
			if err := s.data.sync(); err != nil {
				return false, err
			}
		}
		next := segmentID{Base: s.End}
		if !r.hasCheckpoint {
			next.Generation = r.latest[next.Base]
		}
		if _, found := r.sizes[next]; !found || s.Size == 0 {
			for base := range r.latest {
				whole = whole && base <= s.End
			}
			return whole, nil
		}
		if err := cmp.Or(l.saveProducers(r.producers, next.Base), l.saveAborts(s)); err != nil {
			return false, err
		}
		s.aborts, r.segments = nil, append(r.segments, l.newSegment(next))
	}
}

// cutOff drops what a segment's file has beyond its size. If a crash does not explain that, a copy is kept.
func (r *recovery) cutOff(s *segment) error {
	if l := r.log; r.doubted || r.lost != "" {
		if err := l.store.fs.Mkdir(l.path(asideName)); err != nil {
			return err
		}
		kept := l.store.files.file(filepath.Join(l.path(asideName), uniqueStamp()+"-"+s.name(dataSuffix)))
		defer kept.close()
		err := kept.use(os.O_CREATE, func(to vfs.File) error {
			return s.data.use(0, func(from vfs.File) error {
				_, err := io.Copy(io.NewOffsetWriter(to, 0), io.NewSectionReader(from, s.Size, r.sizes[s.segmentID]-s.Size))
				return cmp.Or(err, to.Sync(), l.store.fs.SyncDir(l.path(asideName)), l.store.fs.SyncDir(l.folder))
			})
		})
		if err != nil {
			return err
		}
	}
	return s.cutFile()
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

var errEpochGoesBack = fmt.Errorf("%w: its leader epoch is lower than the one before", batch.ErrCorrupt)

// replay takes in the batches of a view that follow what is known of the last segment, up to an offset.
func (l *Log) replay(c *contents, v *view, until int64) error {
	interval, now := l.settings.Load().IndexInterval, nowMs()
	var backwards bool
	at, err := v.walk(c.active().ending().place, true, func(_ place, h batch.Header) bool {
		backwards = h.LeaderEpoch < max(c.epochs.last(), 0)
		return !backwards && h.End() <= until
	}, func(h batch.Header) { c.note(h, interval, now) })
	if backwards {
		return v.blame(at, errEpochGoesBack)
	}
	return err
}

// clearAway drops the files that are not part of the log, lest they be taken for part of it when it has grown.
// Segments before its end were being deleted or compacted. Those after it follow a hole, and are kept aside if
// that is damage.
func (r *recovery) clearAway() error {
	l, cleared := r.log, false
	for _, name := range slices.Backward(r.names) {
		id, suffix, ours := parseSegmentName(name)
		s, remove := r.segments[r.segmentAt(id.Base)], (*file).remove
		switch {
		case strings.HasSuffix(name, deletedSuffix), strings.HasSuffix(name, disk.TempSuffix):
		case !ours, suffix != producersSuffix && id == s.segmentID, suffix == producersSuffix && r.needsProducersAt(id.Base):
			continue
		case suffix == dataSuffix && id.Base >= r.end() && (r.lost != "" || r.incomplete):
			remove = l.keepAside
		}
		if err := remove(l.store.files.file(l.path(name))); err != nil {
			return err
		}
		cleared = true
	}
	if cleared {
		return l.store.fs.SyncDir(l.folder)
	}
	return nil
}
