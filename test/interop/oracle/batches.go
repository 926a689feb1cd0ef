package oracle

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file writes and reads record batches with franz-go, so that balsa's own code is not its own witness.

const (
	minute = 60_000
	day    = 24 * 60 * minute
)

// t0 is when the records of the cases were written. It is recent, so that none expires during a run.
var t0 = time.Now().UnixMilli() - 10*minute

// timeText names a time by its distance from t0, which is not the same in every run.
func timeText(ms int64) string {
	switch {
	case t0+10*minute <= ms && ms <= time.Now().UnixMilli():
		return "now"
	case t0-10*day <= ms && ms <= t0+10*day:
		return fmt.Sprintf("t0%+d", ms-t0)
	}
	return fmt.Sprint(ms)
}

// The bits of a batch's attributes, after those of its codec.
const (
	codecBits     = 7
	logAppendTime = 8
	transactional = 16
	control       = 32
	deleteHorizon = 64
)

// codecs has the names that compression.type takes, by Kafka's numbers.
var codecs = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}

const (
	plain = iota
	gzip
	snappy
	lz4
	zstd
)

// draft is a batch that a case may still spoil. Its Records are not yet compressed.
type draft struct{ kmsg.RecordBatch }

// keyed is a record that was written some time after t0.
func keyed(key string, after int64) kmsg.Record {
	return kmsg.Record{Key: []byte(key), Value: []byte("the value of " + key), TimestampDelta64: after}
}

func filled(size int) kmsg.Record { return kmsg.Record{Key: []byte("k"), Value: make([]byte, size)} }

// batchOf numbers the records that have no number.
func batchOf(codec int16, records ...kmsg.Record) draft {
	d := draft{kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: codec, LastOffsetDelta: int32(len(records) - 1), FirstTimestamp: t0,
		MaxTimestamp: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(len(records)),
	}}
	for i, r := range records {
		if r.OffsetDelta == 0 {
			r.OffsetDelta = int32(i)
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		d.Records, d.MaxTimestamp = r.AppendTo(d.Records), max(d.MaxTimestamp, t0+r.TimestampDelta64)
	}
	return d
}

func (d draft) but(change func(*draft)) draft {
	d.Records = bytes.Clone(d.Records)
	change(&d)
	return d
}

func (d draft) flagged(flags int16) draft {
	d.Attributes |= flags
	return d
}

func (d draft) by(producer int64, epoch int16, sequence int32) draft {
	d.ProducerID, d.ProducerEpoch, d.FirstSequence = producer, epoch, sequence
	return d
}

func (d draft) compressed() draft {
	if codec := d.Attributes & codecBits; codec != plain {
		compressor, err := kgo.DefaultCompressor([]kgo.CompressionCodec{
			gzip: kgo.GzipCompression(), snappy: kgo.SnappyCompression(), lz4: kgo.Lz4Compression(), zstd: kgo.ZstdCompression(),
		}[codec])
		if err != nil {
			panic(err)
		}
		d.Records, _ = compressor.Compress(new(bytes.Buffer), d.Records)
	}
	return d
}

func (d draft) bytes() []byte { return d.compressed().sealed() }

// Where a batch has its length, its format's version and its checksum, and what those leave out.
const (
	atLength     = 8
	unmeasured   = 12
	atMagic      = 16
	atChecksum   = 17
	unchecksumed = 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sealed leaves the records as they are, and works out the length and the checksum.
func (d draft) sealed() []byte {
	b := d.AppendTo(nil)
	binary.BigEndian.PutUint32(b[atLength:], uint32(len(b)-unmeasured))
	binary.BigEndian.PutUint32(b[atChecksum:], crc32.Checksum(b[unchecksumed:], castagnoli))
	return b
}

// describeBatches flattens what a Fetch has brought. Offsets are counted from an origin.
func describeBatches(all []byte, origin int64) Answer {
	out := Answer{}
	for i := 0; len(all) > 0; i++ {
		var b kmsg.RecordBatch
		if b.ReadFrom(all) != nil {
			out[".rest"] = "part of a batch"
			break
		}
		size, path := unmeasured+int(b.Length), fmt.Sprintf("[%d].", i)
		out[path+"Offsets"] = fmt.Sprint(b.FirstOffset-origin, " and ", b.LastOffsetDelta, " more, in epoch ", b.PartitionLeaderEpoch)
		out[path+"Format"] = fmt.Sprint("magic ", b.Magic, ", sound: ", uint32(b.CRC) == crc32.Checksum(all[unchecksumed:size], castagnoli))
		out[path+"Attributes"] = fmt.Sprint(b.Attributes)
		out[path+"MaxTimestamp"] = timeText(b.MaxTimestamp)
		out[path+"Producer"] = fmt.Sprint(b.ProducerID, b.ProducerEpoch, b.FirstSequence)
		out[path+"Records"] = describeRecords(b)
		all = all[size:]
	}
	return out
}

// describeRecords gives what a consumer would make of them.
func describeRecords(b kmsg.RecordBatch) string {
	rest, err := kgo.DefaultDecompressor().Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
	texts := []string{fmt.Sprint(b.NumRecords)}
	for err == nil && len(rest) > 0 {
		var r kmsg.Record
		err = r.ReadFrom(rest)
		size, prefix := binary.Varint(rest)
		rest = rest[min(len(rest), max(1, prefix+int(size))):]
		written := b.FirstTimestamp + r.TimestampDelta64
		if b.Attributes&logAppendTime != 0 {
			written = b.MaxTimestamp
		}
		text := fmt.Sprint(r.OffsetDelta, " ", timeText(written), " ", bytesText(r.Key), "=", bytesText(r.Value))
		for _, header := range r.Headers {
			text += fmt.Sprintf(" %q:%s", header.Key, bytesText(header.Value))
		}
		texts = append(texts, text)
	}
	if err != nil {
		texts = append(texts, "unreadable")
	}
	return strings.Join(texts, "; ")
}

func bytesText(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case len(b) > 40:
		return fmt.Sprintf("%d bytes with the CRC %x", len(b), crc32.ChecksumIEEE(b))
	}
	return fmt.Sprintf("%q", b)
}
