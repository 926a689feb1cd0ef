package instance

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/spec"
)

// ErrorHeader says, on a dead letter, why its record has failed.
const ErrorHeader = "balsa.error"

// retries counts the failures of the record in hand. Those after it wait, which is what keeps them in order.
type retries struct {
	*loop
	failed  int
	backoff notify.Backoff
}

func nameOf(r *function.Record) string {
	if r.Topic == "" {
		return fmt.Sprint("the record at offset ", r.Offset)
	}
	return fmt.Sprintf("offset %d of %.250s/%d", r.Offset, r.Topic, r.Partition)
}

// again notes a failure, and reports whether the record is to be tried once more.
func (r *retries) again(record *function.Record, failure error) bool {
	if r.failed++; r.failed == 1 {
		first := spec.Backoff(r.Function.FunctionSpec)
		r.backoff = notify.Backoff{Min: first, Max: max(first, longestPause)}
	}
	r.Monitor.failures.Add(1)
	r.Monitor.Fail(fmt.Errorf("%s has failed, at attempt %d: %w", nameOf(record), r.failed, failure))
	return r.failed != spec.Attempts(r.Function.FunctionSpec)
}

func (r *retries) pause(ctx context.Context) error { return r.backoff.Sleep(ctx, nil) }

// succeed says that the record is done with, one way or the other.
func (r *retries) succeed() {
	if r.failed > 0 {
		r.failed = 0
		r.Monitor.running()
	}
}

// giveUp returns a record's dead letter, or none if there is no topic for that.
func (l *loop) giveUp(ctx context.Context, record *function.Record, failure error) ([]*kgo.Record, error) {
	topic := l.Function.DeadLetter
	if topic == "" {
		l.Monitor.dropped.Add(1)
		l.Monitor.Log(slog.LevelWarn, nameOf(record)+" is dropped")
		return nil, nil
	}
	letter := function.Record{Partition: record.Partition, Key: record.Key, Value: record.Value, Headers: slices.Concat(record.Headers, []function.Header{
		{Key: ErrorHeader, Value: fmt.Appendf(nil, "%.500s", failure)}, {Key: "balsa.function", Value: []byte(l.Function.Name)},
		{Key: "balsa.topic", Value: []byte(record.Topic)}, {Key: "balsa.partition", Value: strconv.AppendInt(nil, int64(record.Partition), 10)},
		{Key: "balsa.offset", Value: strconv.AppendInt(nil, record.Offset, 10)},
	})}
	admitted, err := l.topics.admit(ctx, topic, mustExist, &letter)
	if err != nil {
		return nil, fmt.Errorf("%s cannot become a dead letter: %w", nameOf(record), err)
	}
	l.Monitor.deadLetters.Add(1)
	l.Monitor.Log(slog.LevelWarn, nameOf(record)+" goes to "+topic)
	return []*kgo.Record{admitted}, nil
}
