package storage

import (
	"fmt"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

const (
	checkpointName = "checkpoint"
	checkpointKind = "balsaCKP"
)

// checkpointHead begins a checkpoint. The segments' summaries, the epochs, the producers and the last
// segment's aborts follow.
type checkpointHead struct {
	ID                                             records.Partition
	Start, HighWatermark, Cleaned, Swept, Scrubbed int64
	CopiesGaps, Incomplete                         bool
}

func (l *Log) encodeCheckpoint(c *contents) []byte {
	summaries := make([]summary, len(c.segments))
	for i, s := range c.segments {
		summaries[i] = s.summary
	}
	b := appendValue(beginSealed(checkpointKind), checkpointHead{l.id, c.start, c.highWatermark, c.cleaned, c.swept, c.scrubbed, c.copiesGaps, c.incomplete})
	b = appendList(appendList(appendList(b, summaries), c.epochs), c.producers.sorted())
	return seal(appendList(b, c.active().aborts))
}

// errForeign is wrapped by the error for a folder that was given another partition's name.
var errForeign = fmt.Errorf("%w: it is another partition's", errUnsound)

func (l *Log) readCheckpoint() (contents, error) {
	b, err := readSealed(l.store.fs, l.path(checkpointName), checkpointKind)
	if err != nil {
		return contents{}, err
	}
	var head checkpointHead
	b.value(&head)
	c := contents{
		start: head.Start, highWatermark: head.HighWatermark, cleaned: head.Cleaned, swept: head.Swept, scrubbed: head.Scrubbed,
		copiesGaps: head.CopiesGaps, incomplete: head.Incomplete,
	}
	for _, stored := range readList[summary](b) {
		s := l.newSegment(stored.segmentID)
		s.summary, c.segments = stored, append(c.segments, s)
	}
	c.epochs = readList[epochStart](b)
	c.setProducers(readProducers(b))
	if aborts := readList[abort](b); len(aborts) > 0 && len(c.segments) > 0 {
		c.active().aborts = aborts
	}
	switch {
	case b.err != nil || len(b.rest) > 0 || !c.coherent():
		return contents{}, fmt.Errorf("%s: %w", l.path(checkpointName), errUnsound)
	case head.ID != l.id:
		return contents{}, fmt.Errorf("%s: %w", l.path(checkpointName), errForeign)
	}
	return c, nil
}

// coherent checks what the rest of the package relies on.
func (c *contents) coherent() bool {
	if len(c.segments) == 0 || c.segments[0].Base < 0 {
		return false
	}
	end := c.segments[0].Base
	for _, s := range c.segments {
		empty := s == c.active() && s.summary == emptySummary(s.segmentID)
		filled := s.Base < s.End && s.End < unknownEnd && 0 <= s.Last.Position && s.Last.Position < s.Size &&
			0 <= s.Entries && s.Entries <= s.Size/batch.HeaderSize
		if s.Base != end || !empty && !filled {
			return false
		}
		end = s.End
	}
	for i := 1; i < len(c.epochs); i++ {
		if c.epochs[i].Epoch <= c.epochs[i-1].Epoch || c.epochs[i].Offset <= c.epochs[i-1].Offset {
			return false
		}
	}
	return len(c.active().aborts) == int(c.active().Aborts) && c.segments[0].Base <= c.start && c.start <= c.highWatermark && c.highWatermark <= end && c.cleaned <= end
}
