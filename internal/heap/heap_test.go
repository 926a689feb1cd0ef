package heap

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMemoryIsReleasedOnceAfterEachBurst(t *testing.T) {
	const mib = 1 << 20
	var w watch
	assert.False(t, w.due(100*mib, 4*mib), "in the burst")
	assert.True(t, w.due(100*mib+1, 4*mib), "at rest")
	assert.False(t, w.due(100*mib+2, 4*mib), "with nothing to gain")
	assert.False(t, w.due(110*mib, 400*mib), "in a small burst")
	assert.False(t, w.due(110*mib, 400*mib), "with little to gain beside a large heap")
	assert.True(t, w.due(110*mib, 4*mib))
}
