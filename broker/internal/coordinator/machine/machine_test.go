package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhoeverAsksToBeWokenNowWaitsForTheNextTick(t *testing.T) {
	c := &Core{Now: time.UnixMilli(1000)}
	c.WakeBy("a", time.UnixMilli(2000))
	c.Now = time.UnixMilli(2000)
	woken := 0
	for id := range c.Due() {
		if woken++; woken < 3 {
			c.WakeBy(id, c.Now)
		}
	}
	assert.Equal(t, 1, woken)
	assert.Equal(t, time.UnixMilli(2001), c.Next())
}
