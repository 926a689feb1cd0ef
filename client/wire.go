package client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/client/internal/codec"
)

// Kafka's record batch, version 2.
const (
	headerBytes   = 61
	maxBatchBytes = codec.MaxBatchBytes
	// The length counts the bytes from lengthEnd on, and the checksum covers those from checksumEnd on.
	lengthEnd   = 12
	checksumEnd = 21

	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errCorrupt = errors.New("a batch is corrupt")
)

// mostBytes is at least what a record takes in a batch.
func (r *Record) mostBytes() int {
	size := 36 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 10 + len(h.Key) + len(h.Value)
	}
	return size
}

func (r *Record) appendTo(out []byte, index int32, sinceFirstMs int64) []byte {
	field := func(size int) int { return kbin.VarintLen(int32(size)) + size } // null takes as much as empty
	size := 1 + kbin.VarlongLen(sinceFirstMs) + kbin.VarintLen(index) + field(len(r.Key)) + field(len(r.Value)) + kbin.VarintLen(int32(len(r.Headers)))
	for _, h := range r.Headers {
		size += field(len(h.Key)) + field(len(h.Value))
	}
	out = append(kbin.AppendVarint(out, int32(size)), 0)
	out = kbin.AppendVarint(kbin.AppendVarlong(out, sinceFirstMs), index)
	out = kbin.AppendVarintBytes(kbin.AppendVarintBytes(out, r.Key), r.Value)
	out = kbin.AppendVarint(out, int32(len(r.Headers)))
	for _, h := range r.Headers {
		out = kbin.AppendVarintBytes(kbin.AppendVarintString(out, h.Key), h.Value)
	}
	return out
}

// writeHeader fills in the room that whole has before its records.
func writeHeader(whole []byte, header kmsg.RecordBatch) {
	header.Length, header.Magic, header.PartitionLeaderEpoch = int32(len(whole)-lengthEnd), 2, -1
	header.LastOffsetDelta = header.NumRecords - 1
	header.AppendTo(whole[:0])
	binary.BigEndian.PutUint32(whole[checksumEnd-4:], crc32.Checksum(whole[checksumEnd:], castagnoli))
}

// cutBatches checks and separates some whole batches.
func cutBatches(data []byte) (batches []kmsg.RecordBatch, _ error) {
	for len(data) > 0 {
		var b kmsg.RecordBatch
		if err := b.ReadFrom(data); err != nil || b.Magic != 2 || b.Length < headerBytes-lengthEnd || b.LastOffsetDelta < 0 {
			return nil, fmt.Errorf("%w: it has no sound header", errCorrupt)
		}
		size := lengthEnd + int(b.Length)
		if crc32.Checksum(data[checksumEnd:size], castagnoli) != uint32(b.CRC) {
			return nil, fmt.Errorf("%w: that at offset %d has a wrong checksum", errCorrupt, b.FirstOffset)
		}
		batches, data = append(batches, b), data[size:]
	}
	return batches, nil
}

// cutRecord takes the first off the plain records of a batch.
func cutRecord(b *kmsg.RecordBatch, plain []byte) (m Message, rest []byte, _ error) {
	all := kbin.Reader{Src: plain}
	r := kbin.Reader{Src: all.VarintBytes()}
	r.Int8() // attributes, of which there are none
	ms := b.FirstTimestamp + r.Varlong()
	if b.Attributes&appendTimeBit != 0 {
		ms = b.MaxTimestamp
	}
	if ms != -1 {
		m.Time = time.UnixMilli(ms)
	}
	m.Offset, m.Key, m.Value = b.FirstOffset+int64(r.Varint()), r.VarintBytes(), r.VarintBytes()
	for count := r.Varint(); count > 0 && r.Ok(); count-- {
		m.Headers = append(m.Headers, Header{r.VarintString(), r.VarintBytes()})
	}
	if !all.Ok() || !r.Ok() {
		return Message{}, nil, fmt.Errorf("%w: a record of that at offset %d does not fit its length", errCorrupt, b.FirstOffset)
	}
	return m, all.Src, nil
}
