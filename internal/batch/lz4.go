package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// checkLZ4 holds some bytes to the part of LZ4's format that Java's consumer can read: one frame, whose blocks are
// independent. The library takes more, and a batch like that would stop such a consumer for good.
func checkLZ4(compressed []byte) error {
	const (
		// The bits of a frame's flags.
		versionOne, independent, blockSums, hasSize, contentSum = 0x40, 0x20, 0x10, 0x08, 0x04

		notCompressed = 1 << 31
	)
	r := reader{rest: compressed}
	head := r.take(7) // the magic number, the flags, the size of blocks, a checksum
	if !bytes.HasPrefix(head, []byte{0x04, 0x22, 0x4d, 0x18}) {
		return errors.New("it does not begin with a frame")
	}
	flags := head[4]
	if flags&^(blockSums|hasSize|contentSum) != versionOne|independent {
		return errors.New("the frame must have independent blocks, and no dictionary")
	}
	skip := func(flag byte, size int64) {
		if flags&flag != 0 {
			r.take(size)
		}
	}
	skip(hasSize, 8)
	for size := r.take(4); !r.failed && binary.LittleEndian.Uint32(size)&^notCompressed != 0; size = r.take(4) {
		r.take(int64(binary.LittleEndian.Uint32(size) &^ notCompressed))
		skip(blockSums, 4)
	}
	if skip(contentSum, 4); r.failed || len(r.rest) > 0 {
		return errors.New("the frame does not end where the batch does")
	}
	return nil
}
