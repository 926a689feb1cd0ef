package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// delivery counts records out and back.
type delivery struct {
	client  *topicClient
	timeout time.Duration
	fail    context.CancelCauseFunc

	mu sync.Mutex
	// Of the records that were taken, those that the broker has accepted are done.
	taken, done int
	// waiting has the line of each record that has no answer yet, and when it was taken. It is nil after run.
	waiting map[int]time.Time
}

// run returns when feed has and its records are delivered, or at the first that fails. The counts are then final.
func (d *delivery) run(life context.Context, feed func(context.Context) error) error {
	ctx, fail := context.WithCancelCause(life)
	d.fail, d.waiting = fail, map[int]time.Time{}
	var watchdog sync.WaitGroup
	watchdog.Go(func() { d.watch(ctx) })

	err := feed(ctx)
	_ = d.client.Flush(ctx) // fails only with ctx
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	fail(nil)
	watchdog.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting = nil
	return err
}

func (d *delivery) send(ctx context.Context, record *kgo.Record) {
	d.mu.Lock()
	d.taken++
	number := d.taken
	d.waiting[number] = time.Now()
	d.mu.Unlock()
	d.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.waiting == nil {
			return
		}
		delete(d.waiting, number)
		switch {
		case err == nil:
			d.done++
		case errors.Is(err, kerr.InvalidRecord) && record.Key == nil:
			d.fail(fmt.Errorf("line %d was refused; a compacted topic needs keys, which --key-separator gives: %w", number, plainly(err)))
		default:
			d.fail(fmt.Errorf("line %d, or its batch, was refused: %w", number, plainly(err)))
		}
	})
}

// watch fails the delivery when a record has waited too long. The client's own limit would not do, because it
// does not hold while a request is unanswered.
func (d *delivery) watch(ctx context.Context) {
	for tick := time.Tick(retryPause); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		d.mu.Lock()
		if len(d.waiting) > 0 {
			if first := slices.Min(slices.Collect(maps.Keys(d.waiting))); time.Since(d.waiting[first]) > d.timeout {
				d.fail(d.client.stuck("line %d was not delivered within %s: its partition has no leader that answers, or too few replicas in sync",
					first, d.timeout))
			}
		}
		d.mu.Unlock()
	}
}
