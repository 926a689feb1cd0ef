package vfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheSharesOfOpenFiles(t *testing.T) {
	for limit, want := range map[int]Shares{1024: {256, 576, 48}, 65536: {32768, 24576, 2048}, 1 << 20: {65536, 737280, 61440}} {
		assert.Equal(t, want, sharesOf(limit, false), "of %d", limit)
	}
	assert.Equal(t, Shares{16384, 36864, 3072}, sharesOf(65536, true))
}
