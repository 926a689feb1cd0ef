package client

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

// Compression is a way to compress batches. Readers understand them all.
type Compression int8

// The numbers are Kafka's.
const (
	Uncompressed Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// Coders are costly to make. That of zstd is safe for concurrent use, and has no goroutines when used as here.
var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)) })

	writers = map[Compression]*sync.Pool{
		Gzip: {New: func() any { return gzip.NewWriter(nil) }},
		LZ4: {New: func() any {
			w := lz4.NewWriter(nil)
			_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb)) // which is a valid size
			return w
		}},
	}
)

// compress appends the compressed form of some records.
func (c Compression) compress(out, plain []byte) ([]byte, error) {
	switch c {
	case Snappy:
		return append(out, xerial.Encode(nil, plain)...), nil
	case Zstd:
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
