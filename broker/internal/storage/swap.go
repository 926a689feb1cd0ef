package storage

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/vfs"
)

var errNoRoom = errors.New("its disk has too little space for a second copy of a segment")

// rewrite puts one compacted segment in the place of some. Until a checkpoint names it, recovery throws it away.
func (p *pass) rewrite(ctx context.Context, group []*view) error {
	l := p.log
	next := l.newSegment(segmentID{group[0].Base, group[0].Generation + 1})
	temporary := next.data.path + disk.TempSuffix
	file, err := l.store.fs.Open(temporary, os.O_CREATE|os.O_TRUNC)
	if err == nil {
		err = cmp.Or(p.fill(ctx, &segmentWriter{file: file, dir: l.dir}, next, group), file.Close())
	}
	if err == nil {
		err = l.swap(group, next, temporary, p.swept)
	}
	if err != nil {
		_ = l.store.fs.Remove(temporary) // or the next start does
	}
	if moved := group[0].holds(); err != nil && moved != nil {
		return moved
	}
	return err
}

func (p *pass) fill(ctx context.Context, out *segmentWriter, next *segment, group []*view) error {
	last := group[len(group)-1]
	for _, v := range group {
		err := p.each(ctx, v, v.Base, func(b batch.Batch) (bool, error) {
			f, err := p.decide(b, v, last.End)
			if f.expired {
				p.swept = b.Header().End()
			}
			if err == nil {
				b, err = p.filter(b, f)
			}
			if err != nil || b == nil {
				return true, err
			}
			h := b.Header()
			if a, aborted := p.abortOf(h); aborted && f.held {
				next.noteAbort(a)
			}
			next.note(h, p.settings.IndexInterval, p.now)
			return true, out.add(b)
		})
		if err != nil {
			return err
		}
	}
	next.Created, next.Written = group[0].Created, last.Written
	return out.write(true)
}

// segmentWriter writes a file from its beginning, in large pieces and with short syncs.
type segmentWriter struct {
	file            vfs.File
	dir             *directory
	buffer          []byte
	written, synced int64
}

func (w *segmentWriter) add(b batch.Batch) error {
	if w.buffer = append(w.buffer, b...); len(w.buffer) < passBytes {
		return nil
	}
	return w.write(w.written-w.synced >= writeBackBytes)
}

// write leaves the reserve alone, so that compaction is not what fills a disk.
func (w *segmentWriter) write(sync bool) error {
	if !w.dir.hasSpace(1, int64(len(w.buffer))) {
		return errNoRoom
	}
	n, err := w.file.WriteAt(w.buffer, w.written)
	if w.written, w.buffer = w.written+int64(n), w.buffer[:0]; err == nil && sync {
		w.synced, err = w.written, w.file.Sync()
	}
	if err != nil {
		w.dir.met(err)
	}
	return err
}

// swap makes a synced file part of the log, unless that has lost one of the old segments meanwhile. Appends wait
// for no sync of it, and readers of the old segments go on.
func (l *Log) swap(old []*view, next *segment, temporary string, swept int64) error {
	defer l.purge()
	defer l.lockFlushing()()
	l.mu.Lock()
	first, err := l.segmentAt(next.Base), cmp.Or(l.usable(), old[0].holds())
	if l.segments[first].data != old[0].data {
		err = cmp.Or(err, ErrMoved)
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err := l.install(next, temporary); err != nil {
		if failure := cmp.Or(next.data.remove(), next.index.remove(), l.abortsFile(next).remove()); failure != nil {
			return l.fail(failure)
		}
		l.dir.met(err)
		return err
	}

	l.writing.Lock()
	l.mu.Lock()
	replaced := l.segments[first : first+len(old)]
	l.segments = slices.Concat(l.segments[:first], []*segment{next}, l.segments[first+len(old):])
	l.swept = max(l.swept, swept)
	l.soil(0)
	l.mu.Unlock()
	// Only recovery can tell which checkpoint counts after an error, and so which files must go.
	if err = l.flushAndUnlock(); err == nil {
		err = l.store.fs.SyncDir(l.folder)
	}
	if err != nil {
		for _, s := range replaced {
			s.data.close()
			s.index.close()
		}
		return l.fail(err)
	}
	return l.doom(replaced)
}

// install durably gives a new segment its files. It needs flushing.
func (l *Log) install(s *segment, temporary string) error {
	if len(s.pending) > 0 {
		err := s.writeIndex()
		if err == nil {
			err = s.index.sync()
		}
		if err != nil {
			return err
		}
		s.Entries, s.pending = int64(len(s.pending)), nil
	}
	if s.Aborts > 0 {
		if err := l.writeAborts(s, s.aborts, true); err != nil {
			return err
		}
		s.aborts = nil
	}
	if err := l.store.fs.Rename(temporary, s.data.path); err != nil {
		return err
	}
	return l.store.fs.SyncDir(l.folder)
}
