package storage

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/vfs"
)

// ErrMoved is the error of a read whose part of the log was cut off or deleted, before or meanwhile.
var ErrMoved = errors.New("the log no longer has those records")

// freshFor is how long, to within a factor of two, appended batches are trusted to be in memory as they were
// written. Older ones have their checksums verified before they are sent. So readers that keep up cost no
// copy, and nobody is sent what a disk has spoiled.
const freshFor = 500 * time.Millisecond

// freshness has where the log ended at two recent appends.
type freshness struct {
	older, newer struct {
		offset int64
		at     time.Time
	}
}

func (f *freshness) appendedAt(offset int64) {
	if now := time.Now(); now.Sub(f.newer.at) > freshFor {
		f.older = f.newer
		f.newer.offset, f.newer.at = offset, now
	}
}

func (f *freshness) fresh(offset int64) bool {
	return offset >= f.older.offset && time.Since(f.older.at) < 2*freshFor || offset >= f.newer.offset && time.Since(f.newer.at) < 2*freshFor
}

// Span is whole batches of one segment. It implements records.Span.
type Span struct {
	view     *view
	from, to place
}

// Read finds the batches from the one that holds an offset on, up to a limit and a size. With atLeastOne, the
// size does not hold for the first. It returns nil if there are none, and may be called on nil.
func (l *Log) Read(offset, limit int64, maxBytes int, atLeastOne bool) (*Span, error) {
	if l == nil || offset >= limit {
		return nil, nil
	}
	v, checked, err := l.viewAt(offset)
	if v == nil {
		return nil, err
	}
	span, err := v.span(offset, limit, int64(maxBytes), atLeastOne, checked)
	if err = l.judge(v, err); span.Len() > 0 && !errors.Is(err, ErrMoved) {
		return span, nil // what comes before damage is still good
	}
	return nil, err
}

// viewAt returns the segment that has the first batch which ends after an offset, or nil, and whether that
// batch must be checked.
func (l *Log) viewAt(offset int64) (v *view, checked bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(); err != nil {
		return nil, false, err
	}
	if l.wasRead = true; offset < l.start {
		return nil, false, ErrMoved
	}
	for _, s := range l.segments[l.segmentAt(offset):] {
		if s.End > offset && s.Size > 0 {
			return l.view(s), !l.fresh(offset), nil
		}
	}
	return nil, false, nil
}

func (v *view) span(offset, limit, maxBytes int64, atLeastOne, checked bool) (*Span, error) {
	if !checked && offset == v.latest.Offset && v.End <= limit && v.Size-v.latest.Position <= maxBytes {
		return &Span{v, v.latest, v.ending().place}, nil // a reader that keeps up needs no search
	}
	s, floor := &Span{view: v}, v.floor(func(e entry) bool { return e.Offset <= offset })
	from, err := v.walk(floor, false, func(_ place, h batch.Header) bool {
		if h.End() > offset && atLeastOne {
			maxBytes = max(maxBytes, int64(h.Size))
		}
		return h.End() <= offset
	}, nil)
	if err != nil {
		return s, err
	}
	s.from, s.to = from, from
	last := from.Position + min(maxBytes, v.Size)
	if !checked {
		if v.End <= limit && v.Size <= last {
			s.to = v.ending().place
		} else if near := v.floor(func(e entry) bool { return e.Offset <= limit && e.Position <= last }); near.Position > from.Position {
			s.to = near
		}
	}
	s.to, err = v.walk(s.to, checked, func(at place, h batch.Header) bool { return h.End() <= limit && at.Position+int64(h.Size) <= last }, nil)
	if checked {
		if doubt := v.vouch(floor, s.to); doubt != nil {
			s.to, err = s.from, doubt
		}
	}
	return s, err
}

// judge takes note of what a reader has met, unless the log has changed under it.
func (l *Log) judge(v *view, err error) error {
	if err == nil {
		return v.holds()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if moved := v.current(); moved != nil {
		return moved
	}
	if damage, found := errors.AsType[*damageError](err); found {
		if l.noteDamage(damage); !unsound(err) && !errors.Is(err, fs.ErrNotExist) {
			l.dir.met(err)
		}
	}
	return err
}

func (v *view) holds() error {
	if v.log.cuts.Load() != v.cuts {
		return ErrMoved
	}
	return nil
}

// Len returns the size of the batches.
func (s *Span) Len() int { return int(s.to.Position - s.from.Position) }

// End returns the offset to go on from.
func (s *Span) End() int64 { return s.to.Offset }

// AppendTo copies the batches.
func (s *Span) AppendTo(b []byte) ([]byte, error) {
	had := len(b)
	b = slices.Grow(b, s.Len())[:had+s.Len()]
	err := s.view.data.use(0, func(file vfs.File) error {
		_, err := file.ReadAt(b[had:], s.from.Position)
		return err
	})
	if err := s.view.log.judge(s.view, s.view.blame(s.from, err)); err != nil {
		return b[:had], err
	}
	return b, nil
}

// WriteTo sends the batches. An error may be the writer's, so it is not held against the log.
func (s *Span) WriteTo(w io.Writer) (sent int64, err error) {
	err = s.view.data.use(0, func(file vfs.File) (err error) {
		sent, err = vfs.Send(w, file, s.from.Position, int64(s.Len()), s.view.holds)
		return err
	})
	if err == nil {
		err = s.view.holds()
	}
	return sent, err
}
