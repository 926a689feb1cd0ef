package storage

import (
	"os"
	"sort"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/vfs"
)

// place is between two batches of a segment.
type place struct {
	// Offset is where the batch before ends.
	Offset, Position int64
	// Trail is a hash of the offsets of all batches before. A batch's checksum does not cover its offset, and
	// where there are gaps nor does the batch before imply it.
	Trail uint64
}

// after returns the place behind a batch that is at this one.
func (p place) after(h batch.Header) place {
	const prime = 0x100000001b3 // FNV's
	return place{h.End(), p.Position + int64(h.Size), ((p.Trail^uint64(h.BaseOffset))*prime ^ uint64(h.End())) * prime}
}

// entry says where a batch is. It serves to find offsets and times alike.
type entry struct {
	place
	// MaxBefore is the greatest timestamp in the segment before the batch.
	MaxBefore int64
}

// entrySize is that of an entry in a file: the offset (8), the position (4), the trail (8), the timestamp (8), and
// a checksum (4). One that fails its check is done without, so an index is never more than slow.
const entrySize = 32

// entryChecksum begins from the segment's name, so that another's entries do not pass.
func (id segmentID) entryChecksum(b []byte) uint32 {
	return batch.Checksum(uint32(id.Base)+id.Generation<<24, b[:entrySize-sealBytes])
}

// writeIndex puts the pending entries into the file, and leaves it to the caller to count them.
func (s *segment) writeIndex() error {
	out := make([]byte, 0, len(s.pending)*entrySize)
	for i, e := range s.pending {
		out = be.AppendUint32(be.AppendUint64(out, uint64(e.Offset)), uint32(e.Position))
		out = be.AppendUint64(be.AppendUint64(out, e.Trail), uint64(e.MaxBefore))
		out = be.AppendUint32(out, s.entryChecksum(out[i*entrySize:]))
	}
	return s.index.use(os.O_CREATE, func(file vfs.File) error {
		_, err := file.WriteAt(out, s.Entries*entrySize)
		return err
	})
}

// floor returns the last entry that fits, or the segment's beginning. Those that fit must come first.
func (s *segment) floor(fits func(entry) bool) place {
	before, _ := s.around(fits)
	return before.place
}

// around is floor, and also returns an entry that does not fit, as early as it finds one, or the segment's ending.
func (s *segment) around(fits func(entry) bool) (before, after entry) {
	if fits(s.Last) {
		return s.Last, s.ending()
	}
	before, after = s.beginning(), s.Last
	i := sort.Search(len(s.pending), func(i int) bool { return !fits(s.pending[i]) })
	if i < len(s.pending) {
		after = s.pending[i]
	}
	if i > 0 {
		return s.pending[i-1], after
	}
	if s.Entries == 0 {
		return before, after
	}
	_ = s.index.use(0, func(file vfs.File) error {
		b := make([]byte, entrySize)
		for low, high := int64(0), s.Entries; low < high; {
			middle := low + (high-low)/2
			_, err := file.ReadAt(b, middle*entrySize)
			e := entry{place{int64(be.Uint64(b)), int64(be.Uint32(b[8:])), be.Uint64(b[12:])}, int64(be.Uint64(b[20:]))}
			switch {
			case err != nil || be.Uint32(b[28:]) != s.entryChecksum(b) || e.Position >= s.Size:
				high = middle
			case fits(e):
				before, low = e, middle+1
			default:
				after, high = e, middle
			}
		}
		return nil
	})
	return before, after
}
