package buffer

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABufferHasItsSizeAndTheCapacityThatWasForetold(t *testing.T) {
	for size, capacity := range map[int]int{0: 0, 1: 1, 32: 32, 33: 64, 64: 64, 65: 128, 1 << 24: 1 << 24, 1<<24 + 1: 1<<24 + 1} {
		for range 2 { // new, and perhaps used
			b := Get(size)
			assert.Equal(t, []int{size, capacity, capacity}, []int{len(b.Bytes), cap(b.Bytes), Capacity(size)})
			b.Free()
		}
	}
}

func TestOnlyWholeBuffersAreLentAgain(t *testing.T) {
	(*Buffer)(nil).Free()
	new(Buffer).Free()
	for range 100 {
		(&Buffer{make([]byte, 100)}).Free()
		assert.Len(t, Get(128).Bytes, 128)
	}
}

func TestAFreedBufferIsUsedAgain(t *testing.T) {
	// The race detector makes a pool drop one in four.
	assert.Zero(t, testing.AllocsPerRun(1000, func() { Get(4096).Free() }))
}
