package storage

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/vfs"
)

// A segment's files are named for its base offset.
const (
	dataSuffix = ".log"
	// indexSuffix is not Kafka's, because the format is not.
	indexSuffix     = ".idx"
	producersSuffix = ".producers"
)

func segmentName(base int64, suffix string) string { return fmt.Sprintf("%020d%s", base, suffix) }

func parseSegmentName(name string) (base int64, suffix string, ok bool) {
	digits, _, _ := strings.Cut(name, ".")
	base, err := strconv.ParseInt(digits, 10, 64)
	return base, name[len(digits):], err == nil && base >= 0 && segmentName(base, "") == digits
}

// summary is what a checkpoint stores of a segment.
type summary struct {
	// Base is at most the first batch's offset, and End the offset after the last batch.
	Base, End int64
	Size      int64
	// FirstTimestamp is the greatest in the first batch.
	FirstTimestamp, MaxTimestamp int64
	// Created and Written are by the broker's clock, for records that have no timestamp.
	Created, Written int64
	// Entries is how many the index file has. Last is the latest entry, whether or not it is there yet.
	Entries int64
	Last    entry
}

// segment has no file until it has a batch.
type segment struct {
	summary
	data, index *file
	// pending has the index entries that follow those in the file.
	pending []entry
}

// entry says where a batch is. It serves to find offsets and times alike.
type entry struct {
	Offset, Position int64
	// MaxBefore is the greatest timestamp in the segment before the batch.
	MaxBefore int64
}

// entrySize is that of an entry in a file: the offset (8), the position (4), the timestamp (8), and a CRC-32C
// of them (4). One that fails its check is done without, so an index is never more than slow.
const entrySize = 24

func (l *Log) newSegment(base int64) *segment {
	return &segment{
		summary: emptySummary(base),
		data:    l.store.files.file(l.path(segmentName(base, dataSuffix))),
		index:   l.store.files.file(l.path(segmentName(base, indexSuffix))),
	}
}

func emptySummary(base int64) summary {
	s := summary{Base: base, End: base, FirstTimestamp: batch.NoTimestamp, MaxTimestamp: batch.NoTimestamp}
	s.Last = s.beginning()
	return s
}

func (s *summary) beginning() entry { return entry{Offset: s.Base, MaxBefore: batch.NoTimestamp} }

func (s *segment) note(h batch.Header, indexInterval, now int64) {
	if s.Size == 0 {
		s.FirstTimestamp, s.Created = h.MaxTimestamp, now
	} else if s.Size-s.Last.Position > indexInterval {
		s.Last = entry{h.BaseOffset, s.Size, s.MaxTimestamp}
		s.pending = append(s.pending, s.Last)
	}
	s.End, s.Size, s.MaxTimestamp, s.Written = h.End(), s.Size+int64(h.Size), max(s.MaxTimestamp, h.MaxTimestamp), now
}

// writeIndex puts the pending entries into the file, and leaves it to the caller to count them.
func (s *segment) writeIndex() error {
	out := make([]byte, 0, len(s.pending)*entrySize)
	for _, e := range s.pending {
		out = be.AppendUint64(be.AppendUint32(be.AppendUint64(out, uint64(e.Offset)), uint32(e.Position)), uint64(e.MaxBefore))
		out = be.AppendUint32(out, batch.Checksum(0, out[len(out)-entrySize+sealBytes:]))
	}
	return s.index.use(os.O_CREATE, func(file vfs.File) error {
		_, err := file.WriteAt(out, s.Entries*entrySize)
		return err
	})
}

// floor returns the last entry that fits, or the segment's beginning. Those that fit must come first.
func (s *segment) floor(fits func(entry) bool) entry {
	if fits(s.Last) {
		return s.Last
	}
	if i := sort.Search(len(s.pending), func(i int) bool { return !fits(s.pending[i]) }); i > 0 {
		return s.pending[i-1]
	}
	best := s.beginning()
	if s.Entries == 0 {
		return best
	}
	_ = s.index.use(0, func(file vfs.File) error {
		b := make([]byte, entrySize)
		for low, high := int64(0), s.Entries; low < high; {
			middle := (low + high) / 2
			_, err := file.ReadAt(b, middle*entrySize)
			e := entry{int64(be.Uint64(b)), int64(be.Uint32(b[8:])), int64(be.Uint64(b[12:]))}
			if err == nil && be.Uint32(b[20:]) == batch.Checksum(0, b[:20]) && e.Position < s.Size && fits(e) {
				best, low = e, middle+1
			} else {
				high = middle
			}
		}
		return nil
	})
	return best
}
