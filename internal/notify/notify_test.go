package notify_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/notify"
)

func ready(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestRingsMerge(t *testing.T) {
	bell := notify.NewBell()
	assert.False(t, ready(bell))
	bell.Ring()
	bell.Ring()
	assert.True(t, ready(bell))
	assert.False(t, ready(bell))
}

func TestSetWakesEveryWatcher(t *testing.T) {
	var v notify.Value[int]
	value, first := v.Watch()
	_, second := v.Watch()
	assert.Zero(t, value)
	assert.False(t, ready(first))

	v.Set(1)
	v.Set(2)
	assert.True(t, ready(first))
	assert.True(t, ready(second))
	value, third := v.Watch()
	assert.Equal(t, 2, value)
	assert.Equal(t, 2, v.Get())
	assert.False(t, ready(third))
}

func TestAwait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v notify.Value[int]
		go func() {
			for i := range 3 {
				time.Sleep(time.Second)
				v.Set(i)
			}
		}()
		value, err := v.Await(t.Context(), func(i int) bool { return i >= 2 })
		require.NoError(t, err)
		assert.Equal(t, 2, value)

		cause := errors.New("too late")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		_, err = v.Await(ctx, func(i int) bool { return i > 2 })
		require.ErrorIs(t, err, cause)
		_, err = v.Await(ctx, func(i int) bool { return i == 2 })
		require.NoError(t, err, "a value that is ready wins over a context that has ended")
	})
}

func TestSleepEndsEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, bell := time.Now(), notify.NewBell()
		time.AfterFunc(time.Second, bell.Ring)
		require.NoError(t, notify.Sleep(t.Context(), time.Hour, bell))
		assert.Equal(t, time.Second, time.Since(began))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, notify.Sleep(ctx, time.Hour, nil), context.DeadlineExceeded)
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestBackoffDoublesUpToItsMaximum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := notify.Backoff{Min: time.Second, Max: 5 * time.Second}
		pause := func() int {
			began := time.Now()
			require.NoError(t, backoff.Sleep(t.Context(), nil))
			return int(time.Since(began) / time.Second)
		}
		assert.Equal(t, []int{1, 2, 4, 5, 5}, []int{pause(), pause(), pause(), pause(), pause()})
		backoff.Reset()
		assert.Equal(t, 1, pause())
	})
}
