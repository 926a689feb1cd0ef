package storage

import (
	"fmt"

	"github.com/balsa/balsa/internal/records"
)

const (
	checkpointName = "checkpoint"
	checkpointKind = "balsaCKP"
)

// checkpointHead begins a checkpoint. The segments' summaries, the epochs and the producers follow.
type checkpointHead struct {
	ID                              records.Partition
	Start, HighWatermark, GapsBelow int64
	Incomplete                      bool
}

func (l *Log) encodeCheckpoint(c *contents) []byte {
	summaries := make([]summary, len(c.segments))
	for i, s := range c.segments {
		summaries[i] = s.summary
	}
	b := appendValue(beginSealed(checkpointKind), checkpointHead{l.id, c.start, c.highWatermark, c.gapsBelow, c.incomplete})
	return seal(appendList(appendList(appendList(b, summaries), c.epochs), c.producers.sorted()))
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
	c := contents{start: head.Start, highWatermark: head.HighWatermark, gapsBelow: head.GapsBelow, incomplete: head.Incomplete}
	for _, stored := range readList[summary](b) {
		s := l.newSegment(stored.Base)
		s.summary, c.segments = stored, append(c.segments, s)
	}
	c.epochs, c.producers = readList[epochStart](b), readProducers(b)
	switch {
	case b.err != nil || len(c.segments) == 0:
		return contents{}, fmt.Errorf("%s: %w", l.path(checkpointName), errUnsound)
	case head.ID != l.id:
		return contents{}, fmt.Errorf("%s: %w", l.path(checkpointName), errForeign)
	}
	return c, nil
}
