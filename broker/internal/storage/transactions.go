package storage

import (
	"slices"

	"github.com/balsa/balsa/internal/batch"
)

// noOffset stands for a transaction or a marker that there is not.
const noOffset int64 = -1

// unstable has the transactions that hold back the last stable offset. It is derived, and not stored.
type unstable struct {
	// open has the first offset of each that has no marker, in order.
	open []int64
	// ending has those whose marker is not yet committed. Both fields rise, because one is left out if a later
	// marker holds back as much.
	ending []ended
}

type ended struct{ first, marker int64 }

// setProducers also finds the open transactions. Those that were ending count as stable from here on, which is
// safe, since a marker is sent only when its outcome is final.
func (c *contents) setProducers(all producers) {
	c.producers, c.unstable = all, unstable{}
	for _, p := range all {
		if p.TxnStart != noOffset {
			c.open = append(c.open, p.TxnStart)
		}
	}
	slices.Sort(c.open)
}

// noteProducer takes in what a batch of the last segment does to its producer.
func (c *contents) noteProducer(h batch.Header, now int64) {
	before, after := c.producers.note(h, now)
	switch before {
	case after:
	case noOffset:
		c.open = append(c.open, after)
	default:
		if i, found := slices.BinarySearch(c.open, before); found {
			c.open = slices.Delete(c.open, i, i+1)
		}
		for len(c.ending) > 0 && c.ending[len(c.ending)-1].first > before {
			c.ending = c.ending[:len(c.ending)-1]
		}
		if c.ending = append(c.ending, ended{before, h.BaseOffset}); h.Marker.Outcome == batch.Aborted {
			undecided := h.End()
			if len(c.open) > 0 {
				undecided = c.open[0]
			}
			c.active().noteAbort(abort{h.ProducerID, before, h.BaseOffset, undecided})
		}
	}
}

// stable returns the last stable offset: every transaction that has a batch below it has a committed marker.
// On a log it needs mu.
func (c *contents) stable() int64 {
	for len(c.ending) > 0 && c.ending[0].marker < c.highWatermark {
		c.ending = c.ending[1:]
	}
	offset := c.highWatermark
	if len(c.open) > 0 {
		offset = min(offset, c.open[0])
	}
	if len(c.ending) > 0 {
		offset = min(offset, c.ending[0].first)
	}
	return max(offset, c.start)
}

// closeVanished ends the stored transactions of which compaction has since left no batch in some segments.
// Their markers may be gone too, here and on the leader, and then nothing else would end them.
func (l *Log) closeVanished(all producers, segments []*segment) {
	for _, p := range all {
		if p.TxnStart == noOffset {
			continue
		}
		i := slices.IndexFunc(segments, func(s *segment) bool { return s.End > p.TxnStart })
		if i < 0 || segments[i].Generation == 0 {
			continue
		}
		if !slices.ContainsFunc(segments[i:], func(s *segment) bool { return l.mayHold(s, p) }) {
			p.TxnStart = noOffset
		}
	}
}

// mayHold reports whether a segment has a batch of a producer's open transaction, or cannot be read.
func (l *Log) mayHold(s *segment, p *producer) (found bool) {
	v := &view{segment: *s, log: l}
	_, err := v.walk(s.beginning().place, false, func(_ place, h batch.Header) bool {
		found = h.ProducerID == p.ID && h.BaseOffset >= p.TxnStart
		return !found
	}, nil)
	return found || err != nil
}
