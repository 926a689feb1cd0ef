package batch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a way to compress records. The numbers are Kafka's.
type Codec uint8

// The codecs.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}

func (c Codec) String() string {
	if int(c) < len(codecNames) {
		return codecNames[c]
	}
	return fmt.Sprint("codec ", uint8(c))
}

// CodecNamed finds the codec that a topic's compression.type names.
func CodecNamed(name string) (Codec, bool) {
	i := slices.Index(codecNames, name)
	return Codec(max(i, 0)), i >= 0
}

// Compression is a codec, and how hard it tries on Kafka's scale for that codec. Level 0 is the default.
type Compression struct {
	Codec Codec
	Level int
}

// encoder is what the streaming codecs have in common.
type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// encoders has a *sync.Pool for each Compression.
var encoders sync.Map

// deflate appends the compressed form of some records.
func (c Compression) deflate(out, plain []byte) (_ []byte, err error) {
	switch c.Codec {
	case Uncompressed:
		return append(out, plain...), nil
	case Snappy:
		return append(out, xerial.Encode(nil, plain)...), nil
	}
	stored, _ := encoders.LoadOrStore(c, new(sync.Pool))
	pool := stored.(*sync.Pool)
	e, pooled := pool.Get().(encoder)
	if !pooled {
		if e, err = c.newEncoder(); err != nil {
			return nil, err
		}
	}
	defer pool.Put(e)
	buffer := bytes.NewBuffer(out)
	e.Reset(buffer)
	_, err = e.Write(plain)
	err = cmp.Or(err, e.Close())
	return buffer.Bytes(), err
}

func (c Compression) newEncoder() (encoder, error) {
	switch c.Codec {
	case Gzip:
		return gzip.NewWriterLevel(nil, cmp.Or(c.Level, gzip.DefaultCompression))
	case Zstd:
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(cmp.Or(c.Level, 3))))
	case LZ4:
		level := lz4.Fast
		if c.Level != 0 && c.Level != 9 { // Kafka's default stands for the fast mode
			level = lz4.Level1 << ((c.Level - 1) / 2)
		}
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.CompressionLevelOption(level))
	}
	return nil, errors.New("there is no such codec")
}
