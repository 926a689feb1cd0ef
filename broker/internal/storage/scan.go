package storage

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/vfs"
)

const (
	// headerWindow is how much is read at a time for headers alone. It spans a default index interval.
	headerWindow = 4096 + batch.HeaderSize
	// checkWindow is how much is read at a time for checksums.
	checkWindow = 128 << 10
)

var windows = sync.Pool{New: func() any { return new([checkWindow]byte) }}

// view is a segment as it was at one moment. It is read without a lock, and holds until the log is cut.
type view struct {
	segment
	log  *Log
	cuts uint64
	// epochs is nil if they are being learned.
	epochs epochs
}

// view needs mu or writing.
func (l *Log) view(s *segment) *view {
	return &view{segment: *s, log: l, cuts: l.cuts.Load(), epochs: l.epochs}
}

// unknownEnd is the end of a view whose batches are being learned.
const unknownEnd = math.MaxInt64

// walk goes from batch to batch for as long as pass returns true, and returns where it stopped. With checked
// set, it verifies the checksum of each batch that pass has let by, and then gives that to passed, if not nil.
// Whatever keeps it from going on is a *damageError, unless the process is out of files.
func (v *view) walk(at place, checked bool, pass func(at place, h batch.Header) bool, passed func(batch.Header)) (place, error) {
	if at.Position >= v.Size {
		return at, nil
	}
	err := v.data.use(0, func(file vfs.File) error {
		window := windows.Get().(*[checkWindow]byte)
		defer windows.Put(window)
		r := &segmentReader{file: file, size: v.Size, room: window[:]}
		for at.Position < v.Size {
			h, err := r.header(at.Position)
			if err == nil {
				err = v.fits(at, h)
			}
			if err != nil || !pass(at, h) {
				return err
			}
			if checked {
				if err := r.verify(at.Position, h); err != nil {
					return err
				}
			}
			if at = at.after(h); passed != nil {
				passed(h)
			}
		}
		return nil
	})
	return at, v.blame(at, err)
}

func (v *view) blame(at place, err error) error {
	if err == nil || outOfFiles(err) {
		return err
	}
	return &damageError{v.log.path(v.name(dataSuffix)), at.Offset, err}
}

// fits checks the fields that a batch's checksum does not cover.
func (v *view) fits(at place, h batch.Header) error {
	switch last := at.Position+int64(h.Size) == v.Size && v.End != unknownEnd; {
	case h.BaseOffset < at.Offset, h.BaseOffset > at.Offset && !v.Gaps, h.End() > v.End, last && h.End() < v.End:
		return fmt.Errorf("%w: it claims offsets %d to %d", batch.ErrCorrupt, h.BaseOffset, h.End()-1)
	case at.Position+int64(h.Size) > v.Size:
		return fmt.Errorf("%w: its %d bytes go past the segment's end", batch.ErrCorrupt, h.Size)
	case v.epochs != nil && v.epochs.at(h.BaseOffset) != h.LeaderEpoch:
		return fmt.Errorf("%w: it claims leader epoch %d", batch.ErrCorrupt, h.LeaderEpoch)
	}
	return nil
}

// vouch verifies the offsets that a walk from one place to another has passed, which fits cannot where there are
// gaps. It walks on to a place whose trail is known.
func (v *view) vouch(from, to place) error {
	if !v.Gaps || to.Position == 0 {
		return nil
	}
	_, known := v.around(func(e entry) bool { return e.Position < to.Position })
	reached, err := v.walk(to, false, func(at place, _ batch.Header) bool { return at.Position < known.Position }, nil)
	if err == nil && reached != known.place {
		return v.blame(from, fmt.Errorf("%w: some batch before offset %d has other offsets than it had", batch.ErrCorrupt, known.Offset))
	}
	return err
}

// load reads and verifies the batch at a place.
func (v *view) load(at place, h batch.Header) (batch.Batch, error) {
	bytes := make([]byte, h.Size)
	err := v.data.use(0, func(file vfs.File) error {
		_, err := file.ReadAt(bytes, at.Position)
		return err
	})
	if err == nil {
		_, _, err = batch.Cut(bytes)
	}
	return bytes, v.blame(at, err)
}

// unsound reports whether an error is about a segment's bytes, as opposed to the disk's working.
func unsound(err error) bool { return errors.Is(err, batch.ErrCorrupt) || errors.Is(err, io.EOF) }

// segmentReader reads a file forwards through a window.
type segmentReader struct {
	file vfs.File
	size int64
	room []byte
	// window is the part of room that holds the file from position from on.
	window []byte
	from   int64
}

// at returns the bytes from a position on. If fewer than least are at hand, it reads up to want.
func (r *segmentReader) at(position int64, least, want int) ([]byte, error) {
	if position+int64(least) > r.from+int64(len(r.window)) {
		r.from, r.window = position, r.room[:min(int64(min(want, len(r.room))), r.size-position)]
		n, err := r.file.ReadAt(r.window, position)
		if r.window = r.window[:n]; err != nil && n < least {
			return nil, err
		}
	}
	return r.window[position-r.from:], nil
}

func (r *segmentReader) header(position int64) (batch.Header, error) {
	b, err := r.at(position, batch.HeaderSize, headerWindow)
	if err != nil {
		return batch.Header{}, err
	}
	h, err := batch.ParseHeader(b)
	if err != nil || !h.Attributes.Has(batch.Control) || h.Size <= len(b) {
		return h, err
	}
	if b, err = r.at(position, min(h.Size, batch.MaxMarkerSize), headerWindow); err != nil {
		return h, err
	}
	return batch.ParseHeader(b)
}

func (r *segmentReader) verify(position int64, h batch.Header) error {
	sum, end := uint32(0), position+int64(h.Size)
	for position += batch.ChecksumFrom; position < end; {
		b, err := r.at(position, 1, checkWindow)
		if err != nil {
			return err
		}
		b = b[:min(int64(len(b)), end-position)]
		sum, position = batch.Checksum(sum, b), position+int64(len(b))
	}
	if sum != h.Checksum {
		return fmt.Errorf("%w: its checksum is wrong", batch.ErrCorrupt)
	}
	return nil
}
