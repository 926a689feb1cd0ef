package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// ErrBadRecord is wrapped by the errors for a batch whose records cannot be told apart.
var ErrBadRecord = errors.New("malformed record")

// Record is one record. A nil key or value is null, which is not the same as empty.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           Headers
	// size is how many bytes the record had in its batch, once decompressed.
	size int
}

// Each calls visit for each record in turn, until that returns false. A record's bytes last only as long as
// the call. Visit must not use this package's codecs, of which Each holds one of a few turns.
//
// Timestamps are those that the records bear, even if the batch says [LogAppendTime].
func (b Batch) Each(visit func(Record) bool) error {
	h := b.Header()
	return inflate(h.Attributes.Codec(), b[HeaderSize:], func(plain []byte) error { return eachRecord(h, plain, visit) })
}

func eachRecord(h Header, plain []byte, visit func(Record) bool) error {
	all := reader{rest: plain}
	for i := range h.Count {
		r := reader{rest: all.bytes(false)}
		record := Record{size: len(r.rest)}
		r.take(1) // attributes, of which there are none
		record.Timestamp = h.FirstTimestamp + r.varint(binary.MaxVarintLen64)
		record.Offset = h.BaseOffset + r.number()
		record.Key, record.Value = r.bytes(true), r.bytes(true)
		record.Headers = r.rest
		count := r.number()
		for n := count; n > 0 && !r.failed; n-- {
			r.bytes(false)
			r.bytes(true)
		}
		if all.failed || r.failed || count < 0 || len(r.rest) > 0 {
			return fmt.Errorf("%w: number %d of %d does not fit its length", ErrBadRecord, i, h.Count)
		}
		if !visit(record) {
			return nil
		}
	}
	if len(all.rest) > 0 {
		return fmt.Errorf("%w: %d bytes follow the last of %d", ErrBadRecord, len(all.rest), h.Count)
	}
	return nil
}

// reader takes fields off some bytes. After a failure it has none left.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

// number reads a field of 32 bits. Java's consumer stops for good at one that takes more bytes than those need.
func (r *reader) number() int64 { return r.varint(binary.MaxVarintLen32) }

func (r *reader) varint(mostBytes int) int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 || size > mostBytes {
		size = -1
	}
	r.take(int64(size))
	return n
}

func (r *reader) bytes(nullable bool) []byte {
	n := r.number()
	if nullable && n < 0 && n >= math.MinInt32 {
		return nil
	}
	return r.take(n)
}

// Builder makes a batch from records.
type Builder struct {
	header Header
	bytes  []byte
	record []byte
}

// NewBuilder begins a batch with this header. The size, the count and the checksum are worked out, and
// LastDelta and MaxTimestamp are raised to cover the records.
func NewBuilder(h Header) *Builder {
	h.Count = 0
	return &Builder{header: h, bytes: make([]byte, HeaderSize, 256)}
}

// Add copies a record in. Offsets must rise.
func (b *Builder) Add(r Record) {
	h := &b.header
	h.Count++
	h.LastDelta = max(h.LastDelta, int32(r.Offset-h.BaseOffset))
	if !h.Attributes.Has(LogAppendTime) {
		h.MaxTimestamp = max(h.MaxTimestamp, r.Timestamp)
	}
	out := binary.AppendVarint(append(b.record[:0], 0), r.Timestamp-h.FirstTimestamp)
	out = appendBytes(appendBytes(binary.AppendVarint(out, r.Offset-h.BaseOffset), r.Key), r.Value)
	if out = append(out, r.Headers...); r.Headers == nil {
		out = append(out, 0)
	}
	b.record, b.bytes = out, appendBytes(b.bytes, out)
}

func appendBytes(out, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(out, -1)
	}
	return append(binary.AppendVarint(out, int64(len(field))), field...)
}

// Finish returns the batch, whose codec is that of the compression, unless it has no records.
func (b *Builder) Finish(compression Compression) (Batch, error) {
	if b.header.Count == 0 {
		compression = Compression{}
	}
	return assemble(b.header, b.bytes[HeaderSize:], compression)
}

func assemble(h Header, plain []byte, compression Compression) (Batch, error) {
	bytes, err := compression.deflate(make([]byte, HeaderSize, HeaderSize+len(plain)/2), plain)
	if err != nil {
		return nil, fmt.Errorf("compressing with %s: %w", compression.Codec, err)
	}
	h.Attributes = h.Attributes&^codecMask | Attributes(compression.Codec)
	Batch(bytes).setHeader(h)
	return bytes, nil
}
