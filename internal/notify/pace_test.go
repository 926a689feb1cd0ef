package notify_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/notify"
)

func TestPaceIsAnEighthOfTheWaitWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for waited, want := range map[time.Duration]time.Duration{
			0: time.Millisecond, 800 * time.Millisecond: 100 * time.Millisecond, time.Hour: time.Second,
		} {
			pace := notify.NewPace(time.Second)
			time.Sleep(waited)
			began := time.Now()
			require.NoError(t, pace.Sleep(t.Context(), nil))
			assert.Equal(t, want, time.Since(began))
		}
	})
}
