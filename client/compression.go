package client

import (
	"bytes"
	"cmp"
	"fmt"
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

// Coders are costly to make. Those of zstd are safe for concurrent use, and have no goroutines when used as here.
var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)) })
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBatchBytes)) })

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

// decompress may return the bytes that it was given.
func (c Compression) decompress(data []byte) (plain []byte, err error) {
	var stream io.Reader
	switch c {
	case Uncompressed:
		return data, nil
	case Snappy: // which cannot grow by much
		return xerial.Decode(data)
	case Zstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(data, nil)
	case Gzip:
		stream, err = gzip.NewReader(bytes.NewReader(data))
	case LZ4:
		stream = lz4.NewReader(bytes.NewReader(data))
	default:
		err = fmt.Errorf("there is no codec %d", c)
	}
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(stream, maxBatchBytes+1))
	}
	if len(plain) > maxBatchBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxBatchBytes)
	}
	return plain, err
}
