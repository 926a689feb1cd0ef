package client

import (
	"math/bits"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/client/internal/codec"
)

// promiseBytes is what a record counts for beside its bytes, until it has its outcome.
const promiseBytes = 64

// promise is whom to tell of a record's outcome: a callback, or else a Send that waits.
type promise struct {
	callback func(Receipt, error)
	waiter   chan outcome
}

type outcome struct {
	Receipt
	err error
}

// batch is records on their way to a partition. Until it is sealed it needs its producer's mu, and then it is its sender's.
type batch struct {
	// bytes has room for the header, and then the records. All its capacity counts as memory.
	bytes          []byte
	promises       []promise
	firstMs, maxMs int64
	born           time.Time
	// urgent says that somebody waits for it, and sealed that it takes no more records.
	urgent, sealed bool
	// done is closed when it has an outcome.
	done chan struct{}

	// packed says that bytes has the codec's form, or that this has been found no better.
	packed bool
	codec  codec.Codec
	// numbered says that its header is written, with a sequence number that it must keep.
	numbered bool
	// maybeStored says that an attempt has ended without a clear refusal, and lent that one may still be reading the bytes.
	maybeStored, lent bool
}

// add returns how many bytes of memory the batch has grown by.
func (b *batch) add(r *Record, p promise, mostBytes int) (grown int) {
	ms := r.Time.UnixMilli()
	if len(b.promises) == 0 {
		b.firstMs, b.maxMs = ms, ms
	}
	before := cap(b.bytes)
	if needed := max(len(b.bytes), headerBytes) + r.mostBytes(); needed > before {
		larger := newBuffer(max(needed, min(2*before, mostBytes)))[:max(len(b.bytes), headerBytes)]
		copy(larger, b.bytes)
		freeBuffer(b.bytes)
		b.bytes = larger
	}
	b.bytes = r.appendTo(b.bytes, int32(len(b.promises)), ms-b.firstMs)
	b.promises, b.maxMs = append(b.promises, p), max(b.maxMs, ms)
	return cap(b.bytes) - before + promiseBytes
}

// pack compresses a sealed batch, if that makes it smaller. It returns the change in memory.
func (b *batch) pack(compression Compression) (grown int) {
	if b.packed || compression == Uncompressed {
		return 0
	}
	b.packed = true
	scratch := newBuffer(len(b.bytes))
	defer freeBuffer(scratch)
	packed, err := codec.Codec(compression).Compress(scratch[:headerBytes], b.bytes[headerBytes:])
	if err != nil || len(packed) >= len(b.bytes) {
		return 0
	}
	plain := b.bytes
	defer freeBuffer(plain)
	b.bytes, b.codec = append(newBuffer(len(packed)), packed...), codec.Codec(compression)
	return cap(b.bytes) - cap(plain)
}

// number writes the header.
func (b *batch) number(s *sequence) {
	if b.lent {
		b.bytes, b.lent = append(make([]byte, 0, cap(b.bytes)), b.bytes...), false
	}
	count := int32(len(b.promises))
	writeHeader(b.bytes, kmsg.RecordBatch{
		Attributes: int16(b.codec), FirstTimestamp: b.firstMs, MaxTimestamp: b.maxMs, NumRecords: count,
		ProducerID: s.producerID, ProducerEpoch: s.epoch, FirstSequence: s.next,
	})
	b.numbered, s.next = true, (s.next+count)&(1<<31-1)
}

// halves returns two sealed batches with the same records, and the memory that they take. The second is done when this one would be.
func (b *batch) halves() (halves [2]*batch, memory int, _ error) {
	plain, err := b.codec.Decompress(b.bytes[headerBytes:])
	halves[0], halves[1] = &batch{born: b.born, sealed: true, done: make(chan struct{})}, &batch{born: b.born, sealed: true, done: b.done}
	header := &kmsg.RecordBatch{FirstTimestamp: b.firstMs}
	for i := 0; i < len(b.promises) && err == nil; i++ {
		var m Message
		if m, plain, err = cutRecord(header, plain); m.Time.IsZero() {
			m.Time = time.UnixMilli(-1)
		}
		memory += halves[2*i/len(b.promises)].add(&Record{Key: m.Key, Value: m.Value, Headers: m.Headers, Time: m.Time}, b.promises[i], maxBatchBytes)
	}
	return halves, memory, err
}

// free returns how much memory the bytes took.
func (b *batch) free() int {
	size := cap(b.bytes)
	if !b.lent {
		freeBuffer(b.bytes)
	}
	b.bytes = nil
	return size
}

// buffers has slices whose capacity is two to the power of the index. A batch's bytes cost more to allocate and clear than to fill.
var buffers [21]sync.Pool

// newBuffer returns an empty slice with at least this capacity.
func newBuffer(size int) []byte {
	class := bits.Len(uint(size - 1))
	if class >= len(buffers) {
		return make([]byte, 0, size)
	}
	if kept, found := buffers[class].Get().(*[]byte); found {
		return (*kept)[:0]
	}
	return make([]byte, 0, 1<<class)
}

func freeBuffer(b []byte) {
	if class := bits.Len(uint(cap(b) - 1)); class < len(buffers) && cap(b) == 1<<class {
		buffers[class].Put(&b)
	}
}
