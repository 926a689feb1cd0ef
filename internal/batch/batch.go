// Package batch is Kafka's record batch, version 2: the unit that producers send, logs store and
// consumers fetch. It reads headers in place, so that a batch is passed on as the bytes that it came in.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

const (
	// HeaderSize is the bytes before a batch's records.
	HeaderSize = 61
	// ChecksumFrom is where the bytes begin that the checksum covers. The base offset, the size and the
	// leader epoch come before.
	ChecksumFrom = 21
	// MaxSize bounds a batch whatever the settings say, and its records once they are decompressed.
	MaxSize = 128 << 20

	// NoProducer is the producer id of a batch whose producer is not idempotent.
	NoProducer int64 = -1
	// NoSequence is the sequence number of a batch that a broker has made.
	NoSequence int32 = -1
	// NoTimestamp is the timestamp of a record that has none.
	NoTimestamp int64 = -1

	magic = 2
)

// Where the fields of a header are.
const (
	atLength         = 8
	atLeaderEpoch    = 12
	atMagic          = 16
	atChecksum       = 17
	atAttributes     = 21
	atLastDelta      = 23
	atFirstTimestamp = 27
	atMaxTimestamp   = 35
	atProducerID     = 43
	atProducerEpoch  = 51
	atBaseSequence   = 53
	atCount          = 57
)

// Attributes is a batch's codec and flags.
type Attributes uint16

// The flags.
const (
	LogAppendTime Attributes = 1 << (3 + iota)
	Transactional
	Control
	// DeleteHorizon says that FirstTimestamp is when compaction may drop the batch's tombstones.
	DeleteHorizon

	codecMask Attributes = 7
)

// Codec returns how the records are compressed.
func (a Attributes) Codec() Codec { return Codec(a & codecMask) }

// Has reports whether a flag is set.
func (a Attributes) Has(flag Attributes) bool { return a&flag != 0 }

// ErrCorrupt is wrapped by the errors for bytes that are no sound batch.
var ErrCorrupt = errors.New("corrupt record batch")

// Header is what a batch says of itself.
type Header struct {
	BaseOffset int64
	// Size is the bytes of the whole batch.
	Size        int
	LeaderEpoch int32
	Checksum    uint32
	Attributes  Attributes
	// LastDelta is the last offset less the first. Compaction leaves it, even if it drops that record.
	LastDelta                    int32
	FirstTimestamp, MaxTimestamp int64
	ProducerID                   int64
	ProducerEpoch                int16
	BaseSequence                 int32
	Count                        int32
	// Marker is set for a control batch, if all its bytes were at hand.
	Marker Marker
}

var be = binary.BigEndian

// ParseHeader reads the header that b begins with. It does not judge what follows.
func ParseHeader(b []byte) (Header, error) {
	if len(b) < HeaderSize {
		return Header{}, fmt.Errorf("%w: %d bytes are too few for a header", ErrCorrupt, len(b))
	}
	h, size := Batch(b).Header(), statedSize(b)
	switch {
	case b[atMagic] != magic:
		return h, fmt.Errorf("%w: its format is version %d", ErrCorrupt, b[atMagic])
	case size < HeaderSize || size > MaxSize:
		return h, fmt.Errorf("%w: it claims to have %d bytes", ErrCorrupt, size)
	case h.BaseOffset < 0 || h.LastDelta < 0 || h.BaseOffset >= math.MaxInt64-int64(h.LastDelta):
		return h, fmt.Errorf("%w: it claims offsets from %d, and %d more", ErrCorrupt, h.BaseOffset, h.LastDelta)
	}
	return h, nil
}

func statedSize(b []byte) int64 { return atLeaderEpoch + int64(int32(be.Uint32(b[atLength:]))) }

// End returns the offset after the batch's last.
func (h Header) End() int64 { return h.BaseOffset + int64(h.LastDelta) + 1 }

// LastSequence returns the sequence number of the batch's last offset.
func (h Header) LastSequence() int32 { return AddToSequence(h.BaseSequence, h.LastDelta) }

// AddToSequence counts on from a sequence number. After the greatest comes 0.
func AddToSequence(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }

// Batch is the bytes of one batch, of at least [HeaderSize].
type Batch []byte

// Cut takes the first batch off some bytes, and checks its checksum.
func Cut(b []byte) (first Batch, rest []byte, err error) {
	h, err := ParseHeader(b)
	switch {
	case err != nil:
		return nil, nil, err
	case h.Size > len(b):
		return nil, nil, fmt.Errorf("%w: only %d of its %d bytes are there", ErrCorrupt, len(b), h.Size)
	case Checksum(0, b[ChecksumFrom:h.Size]) != h.Checksum:
		return nil, nil, fmt.Errorf("%w: its checksum is wrong", ErrCorrupt)
	}
	return b[:h.Size:h.Size], b[h.Size:], nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum adds bytes to a CRC-32C, which begins as 0.
func Checksum(sum uint32, b []byte) uint32 { return crc32.Update(sum, castagnoli, b) }

// Header reads the header without judging it.
func (b Batch) Header() Header {
	h := Header{
		BaseOffset:     int64(be.Uint64(b)),
		Size:           int(statedSize(b)),
		LeaderEpoch:    int32(be.Uint32(b[atLeaderEpoch:])),
		Checksum:       be.Uint32(b[atChecksum:]),
		Attributes:     Attributes(be.Uint16(b[atAttributes:])),
		LastDelta:      int32(be.Uint32(b[atLastDelta:])),
		FirstTimestamp: int64(be.Uint64(b[atFirstTimestamp:])),
		MaxTimestamp:   int64(be.Uint64(b[atMaxTimestamp:])),
		ProducerID:     int64(be.Uint64(b[atProducerID:])),
		ProducerEpoch:  int16(be.Uint16(b[atProducerEpoch:])),
		BaseSequence:   int32(be.Uint32(b[atBaseSequence:])),
		Count:          int32(be.Uint32(b[atCount:])),
	}
	if h.Attributes.Has(Control) && HeaderSize < h.Size && h.Size <= len(b) {
		h.Marker = readMarker(h, b[HeaderSize:h.Size])
	}
	return h
}

// Place gives the batch its place in a log.
func (b Batch) Place(baseOffset int64, leaderEpoch int32) {
	be.PutUint64(b, uint64(baseOffset))
	be.PutUint32(b[atLeaderEpoch:], uint32(leaderEpoch))
}

// setHeader writes a header, with the size and the checksum that the batch then has.
func (b Batch) setHeader(h Header) {
	b.Place(h.BaseOffset, h.LeaderEpoch)
	be.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	b[atMagic] = magic
	be.PutUint16(b[atAttributes:], uint16(h.Attributes))
	be.PutUint32(b[atLastDelta:], uint32(h.LastDelta))
	be.PutUint64(b[atFirstTimestamp:], uint64(h.FirstTimestamp))
	be.PutUint64(b[atMaxTimestamp:], uint64(h.MaxTimestamp))
	be.PutUint64(b[atProducerID:], uint64(h.ProducerID))
	be.PutUint16(b[atProducerEpoch:], uint16(h.ProducerEpoch))
	be.PutUint32(b[atBaseSequence:], uint32(h.BaseSequence))
	be.PutUint32(b[atCount:], uint32(h.Count))
	be.PutUint32(b[atChecksum:], Checksum(0, b[ChecksumFrom:]))
}
