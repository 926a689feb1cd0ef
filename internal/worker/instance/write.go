package instance

import (
	"context"
	"time"

	"github.com/balsa/balsa/internal/spec"
)

// commitInterval is how long after a result its inputs count as done. Under effectively-once, readers see it only then.
const commitInterval = 100 * time.Millisecond

// write is the end of the loop. It returns once results is closed and all is committed.
func (l *loop) write(ctx context.Context, results <-chan *result) (err error) {
	var (
		reached places
		due     <-chan time.Time // nil while nothing is uncommitted
	)
	defer func() {
		if err != nil && due != nil {
			l.abandon()
		}
	}()
	pass := func(inputs []input) {
		if l.Function.Guarantee != spec.AtMostOnce {
			reached.note(inputs, l.source != nil)
		}
	}
	// A sink that is slow or fails may be long over one result.
	commitPart := func(inputs []input) error {
		pass(inputs)
		return l.commit(ctx, &reached)
	}
	for open := true; open; {
		var r *result
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-due:
		case r, open = <-results:
		}
		if r == nil {
			if due != nil {
				if err := l.commit(ctx, &reached); err != nil {
					return err
				}
			}
			due = nil
			continue
		}
		if due == nil {
			if due = time.After(commitInterval); l.Function.Guarantee == spec.EffectivelyOnce {
				if err := l.topics.client.BeginTransaction(); err != nil {
					return err
				}
			}
		}
		l.topics.produce(ctx, r.forTopics...)
		if len(r.forSink) > 0 {
			if err := l.sink.write(ctx, r, commitPart); err != nil {
				return err
			}
		}
		l.Monitor.written.Add(int64(r.written))
		pass(r.inputs)
	}
	return nil
}
