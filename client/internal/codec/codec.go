// Package codec compresses a batch's records, and decompresses them as they are read.
package codec

import (
	"bytes"
	"cmp"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxBatchBytes bounds a batch, also once it is decompressed.
const MaxBatchBytes = 128 << 20

// Codec is Kafka's number for a kind of compression, as the client's Compression is.
type Codec int8

const (
	none Codec = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

// Coders are costly to make. That of zstd is safe for concurrent use, and has no goroutines when used as here.
var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)) })

	writers = map[Codec]*sync.Pool{
		gzipCodec: {New: func() any { return gzip.NewWriter(nil) }},
		lz4Codec: {New: func() any {
			w := lz4.NewWriter(nil)
			_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb)) // which is a valid size
			return w
		}},
	}
)

// Compress appends the compressed form of some records.
func (c Codec) Compress(out, plain []byte) ([]byte, error) {
	switch c {
	case snappyCodec:
		return append(out, xerial.Encode(nil, plain)...), nil
	case zstdCodec:
		encoder, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		return encoder.EncodeAll(plain, out), nil
	}
	w, buffer := writers[c].Get().(interface {
		io.WriteCloser
		Reset(io.Writer)
	}), bytes.NewBuffer(out)
	defer writers[c].Put(w)
	w.Reset(buffer)
	_, err := w.Write(plain)
	err = cmp.Or(err, w.Close())
	w.Reset(nil)
	return buffer.Bytes(), err
}
