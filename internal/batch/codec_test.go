package batch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecs = []Codec{Uncompressed, Gzip, Snappy, LZ4, Zstd}

const now = 1_700_000_000_000

// sample has nulls, empties, headers, and a value of several blocks of any codec.
func sample() []kmsg.Record {
	large := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large[:100_000])
	return []kmsg.Record{
		{Key: []byte("k"), Value: []byte("v"), Headers: []kmsg.Header{{Key: "h", Value: []byte("x")}, {Key: "null"}}},
		{TimestampDelta64: 9},
		{TimestampDelta64: -4, Key: []byte{}, Value: []byte{}},
		{Key: []byte("large"), Value: large},
	}
}

func encoded(records ...kmsg.Record) (plain []byte) {
	for i, r := range records {
		r.OffsetDelta = int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		plain = r.AppendTo(plain)
	}
	return plain
}

// wrapped puts a header, which franz-go writes, before some records that are compressed already.
func wrapped(codec Codec, count int, payload []byte, changes ...func(*kmsg.RecordBatch)) Batch {
	b := kmsg.RecordBatch{
		Length: int32(HeaderSize - atLeaderEpoch + len(payload)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec),
		LastOffsetDelta: int32(count - 1), FirstTimestamp: now, MaxTimestamp: now + 9, ProducerID: -1, ProducerEpoch: -1,
		FirstSequence: -1, NumRecords: int32(count), Records: payload,
	}
	for _, change := range changes {
		change(&b)
	}
	b.CRC = int32(Checksum(0, b.AppendTo(nil)[ChecksumFrom:]))
	return b.AppendTo(nil)
}

// sent is a batch as franz-go would send it.
func sent(t testing.TB, codec Codec, records ...kmsg.Record) Batch {
	payload := encoded(records...)
	if codec != Uncompressed {
		compressor, err := kgo.DefaultCompressor([]kgo.CompressionCodec{
			Gzip: kgo.GzipCompression(), Snappy: kgo.SnappyCompression(), LZ4: kgo.Lz4Compression(), Zstd: kgo.ZstdCompression(),
		}[codec])
		require.NoError(t, err)
		payload, _ = compressor.Compress(new(bytes.Buffer), payload)
	}
	return wrapped(codec, len(records), payload)
}

// received is the records as franz-go reads them, still encoded.
func received(t testing.TB, b Batch) []byte {
	_, rest, err := Cut(b)
	require.NoError(t, err)
	require.Empty(t, rest)
	var theirs kmsg.RecordBatch
	require.NoError(t, theirs.ReadFrom(b))
	plain, err := kgo.DefaultDecompressor().Decompress(theirs.Records, kgo.CompressionCodecType(theirs.Attributes&7))
	require.NoError(t, err)
	return plain
}

func TestWhatFranzGoWritesIsReadAndRebuiltForIt(t *testing.T) {
	records := sample()
	batches := map[string]Batch{"snappy as Java frames it": wrapped(Snappy, len(records), xerial.Encode(nil, encoded(records...)))}
	for _, codec := range codecs {
		batches[codec.String()] = sent(t, codec, records...)
	}
	for name, b := range batches {
		t.Run(name, func(t *testing.T) {
			b.Place(100, 3)
			builder := NewBuilder(b.Header())
			require.NoError(t, b.Each(func(r Record) bool {
				want := records[r.Offset-100]
				assert.Equal(t, []any{now + want.TimestampDelta64, want.Key, want.Value}, []any{r.Timestamp, r.Key, r.Value})
				builder.Add(r)
				return true
			}))
			for _, codec := range codecs {
				rebuilt, err := builder.Finish(Compression{Codec: codec})
				require.NoError(t, err)
				want := b.Header()
				want.Attributes, want.Size, want.Checksum = Attributes(codec), len(rebuilt), rebuilt.Header().Checksum
				assert.Equal(t, want, rebuilt.Header())
				assert.True(t, bytes.Equal(encoded(records...), received(t, rebuilt)), codec)
			}
		})
	}
}

func TestEveryLevelThatATopicMayHaveWorks(t *testing.T) {
	plain := encoded(sample()[:3]...)
	for codec, levels := range map[Codec][]int{Gzip: {-1, 1, 9}, LZ4: {1, 2, 8, 9, 10, 16, 17}, Zstd: {-131072, -1, 1, 3, 22}} {
		for _, level := range levels {
			for range 2 { // the second time with an encoder that has been used
				b, err := assemble(wrapped(Uncompressed, 3, plain).Header(), plain, Compression{codec, level})
				require.NoError(t, err, "%s at %d", codec, level)
				assert.Equal(t, plain, received(t, b), "%s at %d", codec, level)
			}
		}
	}
}

func TestADecoderWorksAgainAfterGarbage(t *testing.T) {
	for _, codec := range codecs[1:] {
		good := sent(t, codec, sample()...)
		for _, payload := range [][]byte{[]byte("not what any codec makes"), good[HeaderSize : len(good)/2]} {
			require.ErrorIs(t, wrapped(codec, 4, payload).Each(func(Record) bool { return true }), ErrCorrupt, codec)
			require.NoError(t, good.Each(func(Record) bool { return true }), codec)
		}
	}
}

func TestOnlyTheLZ4ThatJavaReadsIsTaken(t *testing.T) {
	plain := encoded(sample()...)
	packed := func(plain []byte, options ...lz4.Option) []byte {
		var out bytes.Buffer
		w := lz4.NewWriter(&out)
		require.NoError(t, w.Apply(append(options, lz4.BlockSizeOption(lz4.Block64Kb))...))
		_, err := w.Write(plain)
		require.NoError(t, errors.Join(err, w.Close()))
		return out.Bytes()
	}
	for name, test := range map[string]struct {
		payload []byte
		taken   bool
	}{
		"with no checksum":   {packed(plain, lz4.ChecksumOption(false)), true},
		"with all its parts": {packed(plain, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(plain)))), true},
		"legacy":             {packed(plain, lz4.LegacyOption(true)), false},
		"two frames":         {append(packed(plain[:9]), packed(plain[9:])...), false},
	} {
		_, err := lax().Admit(wrapped(LZ4, 4, test.payload), now)
		assert.Equal(t, test.taken, err == nil, "%s: %v", name, err)
	}
}

func TestABombIsRefusedInBoundedMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it decompresses half a gigabyte")
	}
	const mebibytes = 8 * MaxSize >> 20
	bombs := map[string]Batch{"a snappy block that only claims a size": wrapped(Snappy, 1, binary.AppendUvarint(nil, 1<<31-1))}
	// What is between a stream's head and its tail can be repeated.
	for codec, ends := range map[Codec][2]int{Gzip: {}, Snappy: {16, 0}, LZ4: {7, 8}, Zstd: {}} {
		one, err := Compression{Codec: codec}.deflate(nil, make([]byte, 1<<20))
		require.NoError(t, err)
		head, tail := ends[0], len(one)-ends[1]
		bombs[codec.String()] = wrapped(codec, 1, slices.Concat(one[:head], slices.Repeat(one[head:tail], mebibytes), one[tail:]))
	}
	for name, bomb := range bombs {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := lax().Admit(bomb, now)
		runtime.ReadMemStats(&after)
		assert.Equal(t, kerr.InvalidRecord, codeOf(t, err), name)
		require.ErrorContains(t, err, "more than 128 MiB", name)
		// That includes the garbage of a buffer that doubles. The zstd library grows its own by quarters.
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, cmp.Or(map[string]uint64{"zstd": 7}[name], 3)*MaxSize, name)
	}
}
