package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/spec"
)

const (
	// commitInterval is how long after a result its inputs count as done. Under effectively-once, readers see it only then.
	commitInterval = 100 * time.Millisecond
	// writeTimeout bounds one call of a sink.
	writeTimeout = 5 * time.Minute
)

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
		if err := l.writeToSink(ctx, r.forSink); err != nil {
			return err
		}
		if l.Monitor.written.Add(int64(r.written)); l.Function.Guarantee != spec.AtMostOnce {
			reached.note(r.inputs, l.source != nil)
		}
	}
	return nil
}

// confirm asks a broker anything, since none answers an instance that has a successor. Its queued records would undo that one's later ones.
func (l *loop) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if _, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, l.topics.client); err != nil {
		return fmt.Errorf("no broker confirms that the instance is still this worker's: %w", err)
	}
	return nil
}

func (l *loop) writeToSink(ctx context.Context, records []function.Record) error {
	for attempts := (retries{loop: l}); len(records) > 0; {
		if err := l.confirm(ctx); err != nil {
			return err
		}
		call, cancel := context.WithTimeout(ctx, writeTimeout)
		written, failure := l.sink.Write(call, records)
		cancel()
		if written < 0 || written > len(records) || written == 0 && failure == nil || written == len(records) && failure != nil {
			return l.connectorError(cmp.Or(failure, fmt.Errorf("it says that it has written %d of %d records", written, len(records))))
		}
		if records = records[written:]; written > 0 {
			l.Monitor.written.Add(int64(written))
			attempts.succeed()
		}
		switch {
		case failure == nil:
		case !errors.Is(failure, function.ErrBadRecord):
			return l.connectorError(failure)
		case attempts.again(&records[0], failure):
			if err := attempts.pause(ctx); err != nil {
				return err
			}
		default:
			letters, err := l.giveUp(ctx, &records[0], failure)
			if err != nil {
				return err
			}
			l.topics.produce(ctx, letters...)
			records = records[1:]
			attempts.succeed()
		}
	}
	return nil
}
