package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// signal wakes all who wait for something that a mutex guards. It needs that mutex.
type signal struct{ next chan struct{} }

// wait returns a channel that the next raise closes.
func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) raise() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// bell wakes one goroutine. Rings that come before it looks merge into one.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// sleep waits for a while, or until wake delivers. It fails if ctx ends first.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// backoff gives pauses that double from 10 ms to half a second, less up to a half at random.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, 10*time.Millisecond), 500*time.Millisecond)
	return b.last - rand.N(b.last/2)
}

// within returns a context that also ends with another, for that one's reason.
func within(ctx, life context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(life, func() { cancel(context.Cause(life)) })
	if life.Err() != nil {
		cancel(context.Cause(life))
	}
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// retry repeats an attempt while its failure may pass, for at most the client's timeout.
func (c *Client) retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := within(ctx, c.ctx)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	var last error
	for pause := (backoff{}); ; {
		err := attempt(ctx)
		if err == nil || !passing(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if ended := sleep(ctx, pause.next(), nil); ended != nil {
			return fmt.Errorf("%w, after: %w", ended, last)
		}
	}
}
