package batch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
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

// ErrInflates is wrapped by the error for records that decompress to more than [MaxSize].
var ErrInflates = errors.New("the records decompress to more than 128 MiB")

// keptBytes bounds the buffer that an inflater keeps between turns.
const keptBytes = 4 << 20

// turns bounds the memory of decompression, by letting no more run at once than there are processors.
var turns = make(chan struct{}, runtime.GOMAXPROCS(0))

// inflater has a decoder for each codec that it has met, since they are costly to make.
type inflater struct {
	plain bytes.Buffer
	gzip  gzip.Reader
	lz4   *lz4.Reader
	zstd  *zstd.Decoder
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

// inflate lends use the plain form of some records.
func inflate(codec Codec, compressed []byte, use func(plain []byte) error) error {
	if codec == Uncompressed {
		return use(compressed)
	}
	turns <- struct{}{}
	f := inflaters.Get().(*inflater)
	defer func() {
		if f.plain.Reset(); f.plain.Cap() <= keptBytes {
			inflaters.Put(f)
		}
		<-turns
	}()
	switch err := f.decode(codec, compressed); {
	case errors.Is(err, ErrInflates), errors.Is(err, zstd.ErrDecoderSizeExceeded), f.plain.Len() > MaxSize:
		return ErrInflates
	case err != nil:
		return fmt.Errorf("%w: decompressing %s: %w", ErrCorrupt, codec, err)
	}
	return use(f.plain.Bytes())
}

func (f *inflater) decode(codec Codec, compressed []byte) (err error) {
	var stream io.Reader
	switch source := bytes.NewReader(compressed); codec {
	case Gzip:
		stream, err = &f.gzip, f.gzip.Reset(source)
	case Snappy:
		return f.decodeSnappy(compressed)
	case LZ4:
		if f.lz4 == nil {
			f.lz4 = lz4.NewReader(nil)
		}
		f.lz4.Reset(source)
		stream, err = f.lz4, checkLZ4(compressed)
	case Zstd:
		return f.decodeZstd(compressed)
	default:
		return errors.New("there is no such codec")
	}
	if err != nil {
		return err
	}
	return f.readAll(stream)
}

// readAll stops one byte past [MaxSize]. The buffer's own ReadFrom would double it for that byte.
func (f *inflater) readAll(stream io.Reader) (err error) {
	const leastBytes = 64 << 10
	plain := f.plain.AvailableBuffer()
	for err == nil && len(plain) <= MaxSize {
		if len(plain) == cap(plain) {
			plain = append(make([]byte, 0, min(max(2*len(plain), leastBytes)+1, MaxSize+1)), plain...)
		}
		var n int
		n, err = stream.Read(plain[len(plain):cap(plain)])
		plain = plain[:len(plain)+n]
	}
	if f.plain = *bytes.NewBuffer(plain); err == io.EOF {
		return nil
	}
	return err
}

func (f *inflater) decodeZstd(compressed []byte) (err error) {
	if f.zstd == nil {
		if f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxSize)); err != nil {
			return err
		}
	}
	plain, err := f.zstd.DecodeAll(compressed, f.plain.AvailableBuffer())
	f.plain = *bytes.NewBuffer(plain)
	return err
}

// decodeSnappy takes one bare block, as librdkafka sends, or the Java client's framing of several. The
// library's own reader of those cannot be given a limit without being given that much memory.
func (f *inflater) decodeSnappy(compressed []byte) error {
	const framingBytes = 16
	if len(compressed) < framingBytes || !bytes.HasPrefix(compressed, []byte("\x82SNAPPY\x00")) {
		return f.decodeSnappyBlock(compressed)
	}
	for r := (reader{rest: compressed[framingBytes:]}); len(r.rest) > 0; {
		var block []byte
		if size := r.take(4); size != nil {
			block = r.take(int64(be.Uint32(size)))
		}
		if r.failed {
			return io.ErrUnexpectedEOF
		}
		if err := f.decodeSnappyBlock(block); err != nil {
			return err
		}
	}
	return nil
}

func (f *inflater) decodeSnappyBlock(block []byte) error {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	if size > MaxSize-f.plain.Len() {
		return ErrInflates
	}
	f.plain.Grow(size)
	plain, err := snappy.DecodeStrict(f.plain.AvailableBuffer()[:size], block)
	f.plain.Write(plain)
	return err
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
