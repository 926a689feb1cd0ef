package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kbin"
)

// inflatedBytes is how much of a batch is decompressed ahead of its reader. A small batch may hold thousands of times its size.
const inflatedBytes = 256 << 10

// zstdDecoders have no goroutines, so one that is never put back is merely collected.
var zstdDecoders = sync.Pool{New: func() any {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBatchBytes)) // which are valid
	return decoder
}}

// inflater gives a batch's records in their plain form, some at a time.
type inflater struct {
	// plain is what has been decompressed and not taken, and stream has the rest, or is nil.
	plain  []byte
	stream io.Reader
	total  int
}

func (c Compression) inflate(data []byte) (in inflater, err error) {
	switch c {
	case Uncompressed:
		in.plain = data
	case Snappy: // which cannot grow by much
		in.plain, err = xerial.Decode(data)
	case Gzip:
		in.stream, err = gzip.NewReader(bytes.NewReader(data))
	case LZ4:
		in.stream = lz4.NewReader(bytes.NewReader(data))
	case Zstd:
		decoder := zstdDecoders.Get().(*zstd.Decoder)
		in.stream, err = decoder, decoder.Reset(bytes.NewReader(data))
	default:
		err = fmt.Errorf("there is no codec %d", c)
	}
	return in, err
}

// fill makes plain begin with a whole record, unless the batch ends first. It never writes over what has been taken.
func (in *inflater) fill() error {
	for in.stream != nil {
		size, sizeBytes := kbin.Varint(in.plain)
		if sizeBytes < 0 || sizeBytes > 0 && int(size) <= len(in.plain)-sizeBytes {
			break
		}
		// A record's stated size is believed only as far as its bytes have come.
		if err := in.read(max(len(in.plain), inflatedBytes)); err != nil {
			return err
		}
	}
	return nil
}

func (in *inflater) read(most int) error {
	room := bytes.NewBuffer(in.plain[:len(in.plain):len(in.plain)])
	size, err := io.CopyN(room, in.stream, int64(most))
	if in.plain, in.total = room.Bytes(), in.total+int(size); in.total > maxBatchBytes {
		return fmt.Errorf("it has more than %d bytes", maxBatchBytes)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	if decoder, pooled := in.stream.(*zstd.Decoder); pooled && decoder.Reset(nil) == nil {
		zstdDecoders.Put(decoder)
	}
	in.stream = nil
	return nil
}

// decompress gives all of a batch's records at once. It may return the bytes that it was given.
func (c Compression) decompress(data []byte) ([]byte, error) {
	in, err := c.inflate(data)
	if err == nil && in.stream != nil {
		err = in.read(maxBatchBytes + 1)
	}
	return in.plain, err
}
