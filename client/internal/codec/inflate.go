package codec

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
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxBatchBytes)) // which are valid
	return decoder
}}

// Inflater gives a batch's records in their plain form, some at a time.
type Inflater struct {
	// Plain is what has been decompressed and not taken, and stream has the rest, or is nil.
	Plain  []byte
	stream io.Reader
	total  int
}

// Inflate begins on a batch's records.
func (c Codec) Inflate(data []byte) (in Inflater, err error) {
	switch c {
	case none:
		in.Plain = data
	case snappyCodec: // which cannot grow by much
		in.Plain, err = xerial.Decode(data)
	case gzipCodec:
		in.stream, err = gzip.NewReader(bytes.NewReader(data))
	case lz4Codec:
		in.stream = lz4.NewReader(bytes.NewReader(data))
	case zstdCodec:
		decoder := zstdDecoders.Get().(*zstd.Decoder)
		in.stream, err = decoder, decoder.Reset(bytes.NewReader(data))
	default:
		err = fmt.Errorf("there is no codec %d", c)
	}
	return in, err
}

// Fill makes Plain begin with a whole record, unless the batch ends first. It never writes over what has been taken.
func (in *Inflater) Fill() error {
	for in.stream != nil {
		size, sizeBytes := kbin.Varint(in.Plain)
		if sizeBytes < 0 || sizeBytes > 0 && int(size) <= len(in.Plain)-sizeBytes {
			break
		}
		// A record's stated size is believed only as far as its bytes have come.
		if err := in.read(max(len(in.Plain), inflatedBytes)); err != nil {
			return err
		}
	}
	return nil
}

func (in *Inflater) read(most int) error {
	room := bytes.NewBuffer(in.Plain[:len(in.Plain):len(in.Plain)])
	size, err := io.CopyN(room, in.stream, int64(most))
	if in.Plain, in.total = room.Bytes(), in.total+int(size); in.total > MaxBatchBytes {
		return fmt.Errorf("it has more than %d bytes", MaxBatchBytes)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	if decoder, pooled := in.stream.(*zstd.Decoder); pooled && decoder.Reset(nil) == nil {
		zstdDecoders.Put(decoder)
	}
	in.stream = nil
	return nil
}

// Decompress gives all of a batch's records at once. It may return the bytes that it was given.
func (c Codec) Decompress(data []byte) ([]byte, error) {
	in, err := c.Inflate(data)
	if err == nil && in.stream != nil {
		err = in.read(MaxBatchBytes + 1)
	}
	return in.Plain, err
}
