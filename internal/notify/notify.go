// Package notify has the small pieces with which goroutines wait for each other, and for time.
package notify

import (
	"context"
	"sync"
	"time"
)

// Bell wakes one goroutine, which receives from it. Rings that come before it looks merge into one.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Value is a variable that any number of goroutines can watch. A watcher sees the newest value,
// and may miss those in between. The zero Value holds the zero T.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{} // nil while nobody watches
}

// Get returns the value.
func (v *Value[T]) Get() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value
}

// Set stores a value and wakes the watchers.
func (v *Value[T]) Set(value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.value = value
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Watch returns the value, and a channel that the next Set closes.
func (v *Value[T]) Watch() (T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Await returns the first value that satisfies ready, or the reason why ctx ended.
func (v *Value[T]) Await(ctx context.Context, ready func(T) bool) (T, error) {
	for {
		value, changed := v.Watch()
		if ready(value) {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return value, context.Cause(ctx)
		}
	}
}

// Sleep waits for d, or until wake delivers; wake may be nil. It returns an error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Backoff paces retries: each pause is twice the last, from Min up to Max.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Sleep takes the next pause, as the function of that name does.
func (b *Backoff) Sleep(ctx context.Context, wake <-chan struct{}) error {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return Sleep(ctx, b.last, wake)
}

// Reset makes the next pause the shortest.
func (b *Backoff) Reset() { b.last = 0 }
