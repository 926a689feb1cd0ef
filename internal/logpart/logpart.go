// Package logpart reads the log as a node's public streams carry it.
package logpart

import (
	"errors"
	"io"
	"iter"

	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Sink takes the two things that a log is made of.
type Sink struct {
	// Snapshot must read the records to their end, or fail.
	Snapshot func(*metadatapb.SnapshotHeader, iter.Seq2[*metadatapb.Record, error]) error
	Batch    func(*metadatapb.Position, *metadatapb.Batch) error
}

// Receive puts parts together, until next or the sink fails. It returns nil at [io.EOF]. A nil part is
// skipped, except within a snapshot.
func (s Sink) Receive(next func() (*apipb.LogPart, error)) error {
	for {
		part, err := next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case part.GetSnapshot() != nil:
			err = s.Snapshot(part.GetSnapshot(), snapshotRecords(next))
		case part.GetBatch() != nil:
			err = s.Batch(part.GetBatch().GetPosition(), part.GetBatch().GetBatch())
		}
		if err != nil {
			return err
		}
	}
}

func snapshotRecords(next func() (*apipb.LogPart, error)) iter.Seq2[*metadatapb.Record, error] {
	return func(yield func(*metadatapb.Record, error) bool) {
		for last := false; !last; {
			part, err := next()
			if errors.Is(err, io.EOF) || err == nil && part.GetRecords() == nil {
				err = errors.New("it ends too soon")
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, record := range part.GetRecords().GetRecords() {
				if !yield(record, nil) {
					return
				}
			}
			last = part.GetRecords().GetLast()
		}
	}
}
