package codec

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALargeBatchIsDecompressedAsItIsRead(t *testing.T) {
	sizes := []int{3 * inflatedBytes, 0}
	for i := range 8000 {
		sizes = append(sizes, 1000+i%7)
	}
	var records [][]byte
	for i, size := range sizes {
		records = append(records, append(binary.AppendVarint(nil, int64(size)), bytes.Repeat([]byte{byte(i)}, size)...))
	}
	for _, codec := range []Codec{gzipCodec, lz4Codec, zstdCodec} {
		data, err := codec.Compress(nil, bytes.Join(records, nil))
		require.NoError(t, err)
		in, err := codec.Inflate(data)
		require.NoError(t, err)
		taken := make([][]byte, len(records))
		for i, record := range records {
			require.NoError(t, in.Fill())
			require.GreaterOrEqual(t, len(in.Plain), len(record))
			require.LessOrEqual(t, len(in.Plain), 4*inflatedBytes)
			taken[i], in.Plain = in.Plain[:len(record)], in.Plain[len(record):]
		}
		require.NoError(t, in.Fill())
		assert.Empty(t, in.Plain)
		for i, record := range records { // only now, to see that none was written over
			require.True(t, bytes.Equal(record, taken[i]), "record %d", i)
		}
		_, err = codec.Decompress(data[:len(data)/2])
		assert.Error(t, err, "half of a batch in codec %d", codec)
	}
}
