package client

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestALargeBatchIsDecompressedAsItIsRead(t *testing.T) {
	sizes := []int{3 * inflatedBytes, 0}
	for i := range 8000 {
		sizes = append(sizes, 1000+i%7)
	}
	value := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, sizes[i]) }
	var plain []byte
	for i := range sizes {
		plain = (&Record{Value: value(i)}).appendTo(plain, int32(i), 0)
	}
	for _, codec := range []Compression{Gzip, LZ4, Zstd} {
		data, err := codec.compress(nil, plain)
		require.NoError(t, err)
		in, err := codec.inflate(data)
		require.NoError(t, err)
		messages := make([]Message, len(sizes))
		for i := range sizes {
			require.NoError(t, in.fill())
			require.LessOrEqual(t, len(in.plain), 4*inflatedBytes)
			messages[i], in.plain, err = cutRecord(new(kmsg.RecordBatch), in.plain)
			require.NoError(t, err)
		}
		require.NoError(t, in.fill())
		assert.Empty(t, in.plain)
		for i, m := range messages {
			require.True(t, bytes.Equal(value(i), m.Value), "record %d", i)
		}
		_, err = codec.decompress(data[:len(data)/2])
		assert.Error(t, err, "half of a batch in codec %d", codec)
	}
}
