package storage

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLogsLeaveFilesForSockets(t *testing.T) {
	for limit, share := range map[int]int{1024: 256, 10_000: 2500, 20_000: 11_808, 1 << 20: 65_536} {
		assert.Equal(t, share, shareOfFiles(limit), "of %d", limit)
	}
}
