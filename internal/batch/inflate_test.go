package batch

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRecordsOfEverySizeAroundABufferInflate(t *testing.T) {
	for codec := Gzip; codec <= Zstd; codec++ {
		for _, size := range []int{leastBufferBytes - 1, leastBufferBytes, leastBufferBytes + 1, usualBufferBytes + 1} {
			want := bytes.Repeat([]byte("abcdefg"), size/7+1)[:size]
			compressed, err := Compression{Codec: codec}.deflate(nil, want)
			require.NoError(t, err)
			for _, t0 := range tiers {
				for t0.inflaters.Get() != nil { // so that it begins with the least
					continue
				}
			}
			require.NoError(t, inflate(codec, compressed, func(plain []byte) error {
				assert.True(t, bytes.Equal(want, plain), "%s, %d bytes", codec, size)
				return nil
			}))
		}
	}
}

func TestManyFramesThatStateNoSizeTakeBoundedMemory(t *testing.T) {
	frame, err := Compression{Codec: Zstd}.deflate(nil, make([]byte, 1<<20))
	require.NoError(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.ErrorIs(t, inflate(Zstd, bytes.Repeat(frame, 1<<10), nil), ErrInflates)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(3*MaxSize))
}
