package records

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/balsa/balsa/internal/batch"
)

// WriteTimeout bounds a Write.
const WriteTimeout = 30 * time.Second

// Logs is the partitions of the whole cluster, for a broker's own use: it checks no rights. Each call goes to the leader, and is
// repeated through changes of that, unless the topic has been deleted. It is safe for concurrent use.
//
// It is for many small callers. Those that write at the same time share a batch, and one that reads has no state to keep up.
type Logs interface {
	// Write stores entries once, on every in-sync replica, and in order within a partition. Either all of them have a Stamp, or none.
	// It sets the Err of those that have failed: to a *nodepb.Error if they were refused, and else to one after which they may be stored.
	// The writer is any number by which its calls can be told from others', or 0.
	Write(writer uint64, entries []Entry)
	// Read returns a small chunk. If there is nothing, it waits for some seconds, and may return an empty one.
	Read(ctx context.Context, p Partition, offset int64) (Chunk, error)
	// End returns an offset that is past all which has been acknowledged.
	End(ctx context.Context, p Partition) (int64, error)
}

// Entry is a record to write. Its time is that of the writing.
type Entry struct {
	Partition  Partition
	Key, Value []byte
	Headers    batch.Headers
	Stamp      Stamp
	Err        error
}

// Stamp lets an entry be written again, by any broker, and still be stored once. It is a producer id and an epoch, which rises with each
// entry and begins at 1. The leader takes one for stored if it has a later one, so they must be written in order, also when they are
// repeated. Sequence numbers would not do, since an entry that is never written leaves a gap. The zero value is no stamp.
type Stamp struct {
	Producer int64
	Epoch    int16
}

// Chunk is some batches of a partition, up to its last stable offset.
type Chunk struct {
	// From is the offset that was asked for. It is later if the log no longer has that, and earlier if the log has been cut.
	From    int64
	Batches []byte
	Aborted []Aborted
}

// Each visits the records that a reader of committed ones gets, until visit returns false, on the terms of [batch.Batch.Each]. It
// returns the offset to go on from, which is past the one that cannot be read if there is an error.
func (c Chunk) Each(visit func(batch.Record) bool) (next int64, err error) {
	aborts := slices.SortedFunc(slices.Values(c.Aborted), func(a, b Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborting, more := map[int64]bool{}, true
	next = c.From
	for rest := c.Batches; len(rest) > 0 && more && err == nil; {
		var b batch.Batch
		if b, rest, err = batch.Cut(rest); err != nil {
			return next + 1, err
		}
		h := b.Header()
		for ; len(aborts) > 0 && aborts[0].FirstOffset < h.End(); aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		switch next = max(next, h.End()); {
		case h.Attributes.Has(batch.Control):
			delete(aborting, h.ProducerID)
		case !h.Attributes.Has(batch.Transactional) || !aborting[h.ProducerID]:
			err = b.Each(func(r batch.Record) bool {
				if h.Attributes.Has(batch.LogAppendTime) {
					r.Timestamp = h.MaxTimestamp
				}
				if more = r.Offset < c.From || visit(r); !more {
					next = r.Offset
				}
				return more
			})
		}
	}
	return next, err
}
