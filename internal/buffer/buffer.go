// Package buffer lends out byte slices, which on the data path would cost more to allocate and clear than to fill.
package buffer

import (
	"math/bits"
	"sync"
)

// Capacities are the powers of two from the one to the other. Other sizes are allocated as usual.
const (
	leastBits = 6
	mostBits  = 24
)

var pools [mostBits + 1]sync.Pool

// Buffer has one owner from Get to Free.
type Buffer struct{ Bytes []byte }

// Capacity returns how much memory Get takes for a size.
func Capacity(size int) int {
	if class, pooled := classOf(size); pooled {
		return 1 << class
	}
	return size
}

func classOf(size int) (class int, pooled bool) {
	class = bits.Len(uint(size - 1))
	return class, leastBits <= class && class <= mostBits
}

// Get returns so many bytes, which hold whatever an earlier owner left.
func Get(size int) *Buffer {
	if class, pooled := classOf(size); pooled {
		if b, found := pools[class].Get().(*Buffer); found {
			b.Bytes = b.Bytes[:size]
			return b
		}
	}
	return &Buffer{make([]byte, size, Capacity(size))}
}

// Free gives a buffer back, after which nothing may refer to its bytes. It is optional, and may be called on nil.
func (b *Buffer) Free() {
	if b == nil {
		return
	}
	if class, pooled := classOf(cap(b.Bytes)); pooled && cap(b.Bytes) == 1<<class {
		pools[class].Put(b)
	}
}
