package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// ErrInflates is wrapped by the error for records that decompress to more than [MaxSize].
var ErrInflates = errors.New("the records decompress to more than 128 MiB")

// Records are decompressed into a buffer that never grows, and again into a larger one if they do not fit. A buffer
// that grew would leave several times its size as garbage, for a few kilobytes from a client.
const (
	leastBufferBytes = 256 << 10
	usualBufferBytes = 16 << 20
	bufferGrowth     = 8
)

// tier bounds the memory of decompression, by how many buffers of a size there are at once.
type tier struct {
	least, most int
	turns       chan struct{}
	inflaters   sync.Pool
}

// tiers has a turn for each processor, and for the few batches that need more room, one in all.
var tiers = [...]*tier{
	{least: leastBufferBytes, most: usualBufferBytes, turns: make(chan struct{}, runtime.GOMAXPROCS(0))},
	{least: MaxSize, most: MaxSize, turns: make(chan struct{}, 1)},
}

// inflater has a decoder for each codec that it has met, since they are costly to make.
type inflater struct {
	buffer []byte
	gzip   gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

var errNoRoom = errors.New("the buffer is too small")

// inflate lends use the plain form of some records.
func inflate(codec Codec, compressed []byte, use func(plain []byte) error) error {
	if codec == Uncompressed {
		return use(compressed)
	}
	for _, t := range tiers {
		if err := t.inflate(codec, compressed, use); !errors.Is(err, errNoRoom) {
			return err
		}
	}
	return ErrInflates
}

func (t *tier) inflate(codec Codec, compressed []byte, use func(plain []byte) error) error {
	t.turns <- struct{}{}
	defer func() { <-t.turns }()
	f, pooled := t.inflaters.Get().(*inflater)
	if !pooled {
		f = &inflater{buffer: make([]byte, t.least)}
	}
	defer t.inflaters.Put(f)
	for {
		switch plain, err := f.decode(codec, compressed); {
		case err == nil:
			return use(plain)
		case !errors.Is(err, errNoRoom):
			return fmt.Errorf("%w: decompressing %s: %w", ErrCorrupt, codec, err)
		case len(f.buffer) == t.most:
			return err
		}
		f.buffer = make([]byte, min(len(f.buffer)*bufferGrowth, t.most))
	}
}

func (f *inflater) decode(codec Codec, compressed []byte) (_ []byte, err error) {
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
		return nil, errors.New("there is no such codec")
	}
	if err != nil {
		return nil, err
	}
	return f.readAll(stream)
}

// readAll cannot use [io.ReadFull], which reports a stream that is cut short as it does one that has ended.
func (f *inflater) readAll(stream io.Reader) (_ []byte, err error) {
	var size, n int
	for ; err == nil && size <= len(f.buffer); size += n {
		into := f.buffer[size:]
		if len(into) == 0 {
			into = make([]byte, 1) // to see whether that was all
		}
		n, err = stream.Read(into)
	}
	switch {
	case size > len(f.buffer):
		return nil, errNoRoom
	case err != io.EOF:
		return nil, err
	}
	return f.buffer[:size], nil
}

func (f *inflater) decodeZstd(compressed []byte) (_ []byte, err error) {
	if f.zstd == nil {
		// The limit on memory alone would count for each frame, of which there can be any number.
		f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxSize), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return nil, err
		}
	}
	plain, err := f.zstd.DecodeAll(compressed, f.buffer[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(plain) > len(f.buffer) {
		return nil, errNoRoom
	}
	return plain, err
}

// decodeSnappy takes one bare block, as librdkafka sends, or the Java client's framing of several.
func (f *inflater) decodeSnappy(compressed []byte) (plain []byte, err error) {
	const framingBytes = 16
	if plain = f.buffer[:0]; len(compressed) < framingBytes || !bytes.HasPrefix(compressed, []byte("\x82SNAPPY\x00")) {
		return appendSnappy(plain, compressed)
	}
	for r := (reader{rest: compressed[framingBytes:]}); len(r.rest) > 0 && err == nil; {
		var block []byte
		if size := r.take(4); size != nil {
			block = r.take(int64(be.Uint32(size)))
		}
		if r.failed {
			return nil, io.ErrUnexpectedEOF
		}
		plain, err = appendSnappy(plain, block)
	}
	return plain, err
}

func appendSnappy(plain, block []byte) ([]byte, error) {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if size > cap(plain)-len(plain) {
		return nil, errNoRoom
	}
	decoded, err := snappy.DecodeStrict(plain[len(plain):len(plain)+size], block)
	return plain[:len(plain)+len(decoded)], err
}
