package oracle

import (
	"encoding/binary"
	"slices"
)

// streamCases are the forms of each codec that some library writes or reads. Kafka checks a batch with the
// code of its consumer, so one that balsa takes and Kafka does not would stop that consumer for good.
func streamCases() requests {
	all := requests{}
	good := batchOf(plain, keyed("a", 0), keyed("b", 0))
	records := good.Records
	first, second := records[:len(records)/2], records[len(records)/2:]
	add := func(name string, codec int16, parts ...[]byte) {
		all["a stream of "+codecs[codec]+" "+name] = produce(inbox, 0,
			good.flagged(codec).but(func(d *draft) { d.Records = slices.Concat(parts...) }).sealed())
	}
	packed := func(codec int16, b []byte) []byte {
		return good.flagged(codec).but(func(d *draft) { d.Records = b }).compressed().Records
	}
	skippable := []byte{0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9}
	for codec := int16(gzip); codec <= zstd; codec++ {
		whole := packed(codec, records)
		add("in two parts", codec, packed(codec, first), packed(codec, second))
		add("and a byte", codec, whole, []byte{0})
		add("without its last byte", codec, whole[:len(whole)-1])
		add("after a frame to skip", codec, skippable, whole)
	}

	framing := func(version, oldest byte) []byte {
		return append([]byte("\x82SNAPPY\x00"), 0, 0, 0, version, 0, 0, 0, oldest)
	}
	block := func(b []byte) []byte {
		b = packed(snappy, b)
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
	}
	add("as Java frames it", snappy, framing(1, 1), block(first), block(second))
	add("framed at version 0", snappy, framing(0, 0), block(records))
	add("framed at version 2", snappy, framing(2, 2), block(records))

	// A frame of LZ4 begins with its flags, its block size and their checksum. These blocks are not compressed.
	frame := func(descriptor ...byte) []byte { return append([]byte{0x04, 0x22, 0x4d, 0x18}, descriptor...) }
	stored := append(binary.LittleEndian.AppendUint32(nil, 1<<31|uint32(len(records))), records...)
	end := make([]byte, 4)
	add("with independent blocks", lz4, frame(0x60, 0x40, 0x82), stored, end)
	add("with linked blocks", lz4, frame(0x40, 0x40, 0xc0), stored, end)
	add("with a wrong checksum of its flags", lz4, frame(0x60, 0x40, 0x1a), stored, end)
	add("without its end mark", lz4, frame(0x60, 0x40, 0x82), stored)
	add("in the legacy format", lz4, []byte{0x02, 0x21, 0x4c, 0x18, byte(2 + len(records)), 0, 0, 0, 0xf0, byte(len(records) - 15)}, records)
	return all
}
