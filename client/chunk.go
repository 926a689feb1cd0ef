package client

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/client/internal/codec"
	"github.com/balsa/balsa/proto/apipb"
)

// place is where a reader stands in a partition: at an offset, after a record of a leader epoch, which may be -1.
type place struct {
	offset int64
	epoch  int32
}

// chunk is what one fetch has brought, or else an error for the reader's caller. Its records are decompressed as that comes to them.
type chunk struct {
	from *feed
	err  error
	// size is the memory that it has claimed.
	size  int
	taken chan bool

	start, end place
	batches    []kmsg.RecordBatch
	// batch is the one that is being read, and the Inflater has the rest of its records.
	batch *kmsg.RecordBatch
	codec.Inflater
}

// newChunk leaves out the markers of transactions, and the batches of those that were aborted.
func newChunk(from *feed, start place, response *apipb.FetchResponse) (*chunk, error) {
	batches, err := cutBatches(response.Data)
	if err != nil {
		return nil, err
	}
	last := batches[len(batches)-1]
	c := &chunk{from: from, size: len(response.Data), start: start, end: place{last.FirstOffset + int64(last.LastOffsetDelta) + 1, last.PartitionLeaderEpoch}}
	if c.end.offset <= start.offset {
		return nil, fmt.Errorf("%w: it ends before offset %d, which was asked for", errCorrupt, start.offset)
	}
	aborted := map[int64][]int64{} // by producer, where its transactions begin
	for _, a := range response.Aborted {
		aborted[a.ProducerId] = append(aborted[a.ProducerId], a.FirstOffset)
	}
	c.batches = slices.DeleteFunc(batches, func(b kmsg.RecordBatch) bool {
		begun := func(first int64) bool { return first <= b.FirstOffset }
		if b.Attributes&controlBit == 0 {
			return b.Attributes&transactionalBit != 0 && slices.ContainsFunc(aborted[b.ProducerID], begun)
		}
		if marker, _, err := cutRecord(&b, b.Records); err == nil && len(marker.Key) >= 4 && binary.BigEndian.Uint16(marker.Key[2:]) == 0 {
			aborted[b.ProducerID] = slices.DeleteFunc(aborted[b.ProducerID], begun) // this aborts it, and so ends it
		}
		return true
	})
	return c, nil
}

// next returns a message and the place after it, or false at the end. After an error it goes on with the next batch.
func (c *chunk) next() (m Message, after place, more bool, err error) {
	for err == nil {
		switch err = c.Fill(); {
		case err != nil:
			err = c.undecodable(err)
		case len(c.Plain) > 0:
			if m, c.Plain, err = cutRecord(c.batch, c.Plain); err == nil && m.Offset >= c.start.offset {
				m.Topic, m.Partition = c.from.topic.name, c.from.key.Partition
				return m, place{m.Offset + 1, c.batch.PartitionLeaderEpoch}, true, nil
			}
		case len(c.batches) == 0:
			return m, c.end, false, nil
		default:
			if c.batch, c.batches = &c.batches[0], c.batches[1:]; c.batch.NumRecords == 0 {
				continue
			}
			if c.Inflater, err = codec.Codec(c.batch.Attributes & codecBits).Inflate(c.batch.Records); err != nil {
				err = c.undecodable(err)
			}
		}
	}
	c.Inflater = codec.Inflater{}
	return Message{}, after, true, c.from.failure(fmt.Errorf("%w: %w", ErrRecordsLost, err))
}

func (c *chunk) undecodable(err error) error {
	return fmt.Errorf("%w: that at offset %d cannot be decompressed: %w", errCorrupt, c.batch.FirstOffset, err)
}
