package storage

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/balsa/balsa/internal/batch"
)

// The suffixes of a segment's files.
const (
	dataSuffix = ".log"
	// indexSuffix is not Kafka's, because the format is not.
	indexSuffix     = ".idx"
	producersSuffix = ".producers"
	abortsSuffix    = ".aborts"
)

// never is a time that does not come.
const never = math.MaxInt64

// segmentID names a segment's files. Compaction writes the next generation beside the one that it replaces, so
// no name ever stands for two contents, and the checkpoint alone says which counts.
type segmentID struct {
	// Base is where the segment before ends. The first batch may begin later.
	Base       int64
	Generation uint32
}

func (id segmentID) name(suffix string) string {
	if id.Generation == 0 {
		return fmt.Sprintf("%020d%s", id.Base, suffix)
	}
	return fmt.Sprintf("%020d.%d%s", id.Base, id.Generation, suffix)
}

// producersName is the same for all generations.
func producersName(base int64) string { return segmentID{Base: base}.name(producersSuffix) }

func parseSegmentName(name string) (id segmentID, suffix string, ok bool) {
	parts := strings.Split(name, ".")
	// What does not parse gives another name.
	id.Base, _ = strconv.ParseInt(parts[0], 10, 64)
	if len(parts) == 3 {
		generation, _ := strconv.ParseUint(parts[1], 10, 32)
		id.Generation = uint32(generation)
	}
	suffix = "." + parts[len(parts)-1]
	known := suffix == dataSuffix || suffix == indexSuffix || suffix == producersSuffix || suffix == abortsSuffix
	return id, suffix, known && id.Base >= 0 && id.name(suffix) == name
}

// summary is what a checkpoint stores of a segment.
type summary struct {
	segmentID
	// End is the offset after the last batch.
	End, Size int64
	// Gaps is set if some batch begins later than the one before ends. Trail is that of the segment's end.
	Gaps  bool
	Trail uint64
	// FirstTimestamp is the greatest in the first batch.
	FirstTimestamp, MaxTimestamp int64
	// Created and Written are by the broker's clock, for records that have no timestamp.
	Created, Written int64
	// Horizon is the earliest time at which compaction may drop some tombstone or marker, or never.
	Horizon int64
	// Entries is how many the index file has. Last is the latest entry, whether or not it is there yet.
	Entries int64
	Last    entry
	// Aborts is the length of its list of aborted transactions, and FirstAborted the least offset in that, or never.
	Aborts       int32
	FirstAborted int64
}

// segment has no file until it has a batch.
type segment struct {
	summary
	data, index *file
	// pending has the index entries that follow those in the file.
	pending []entry
	// latest is before the last write since the broker's start, or else zero.
	latest place
	// aborts is nil once it is in a file.
	aborts []abort
}

func (l *Log) newSegment(id segmentID) *segment {
	return &segment{
		summary: emptySummary(id),
		data:    l.store.files.file(l.path(id.name(dataSuffix))),
		index:   l.store.files.file(l.path(id.name(indexSuffix))),
	}
}

func emptySummary(id segmentID) summary {
	s := summary{segmentID: id, End: id.Base, FirstTimestamp: batch.NoTimestamp, MaxTimestamp: batch.NoTimestamp, Horizon: never, FirstAborted: never}
	s.Last = s.beginning()
	return s
}

func (s *summary) beginning() entry { return entry{place{Offset: s.Base}, batch.NoTimestamp} }
func (s *summary) ending() entry    { return entry{place{s.End, s.Size, s.Trail}, s.MaxTimestamp} }

// newest is the time by which retention and compaction judge the segment's age.
func (s *summary) newest() int64 {
	if s.MaxTimestamp <= batch.NoTimestamp {
		return s.Written
	}
	return s.MaxTimestamp
}

func (s *segment) note(h batch.Header, indexInterval, now int64) {
	if s.Size == 0 {
		s.FirstTimestamp, s.Created = h.MaxTimestamp, now
	} else if s.Size-s.Last.Position > indexInterval {
		s.Last = s.ending()
		s.pending = append(s.pending, s.Last)
	}
	if h.Count > 0 { // an emptied batch has the times of records that are gone
		if s.MaxTimestamp = max(s.MaxTimestamp, h.MaxTimestamp); h.Attributes.Has(batch.DeleteHorizon) {
			s.Horizon = min(s.Horizon, h.FirstTimestamp)
		}
	}
	end := s.ending().after(h)
	s.Gaps = s.Gaps || h.BaseOffset > s.End
	s.End, s.Size, s.Trail, s.Written = end.Offset, end.Position, end.Trail, now
}
