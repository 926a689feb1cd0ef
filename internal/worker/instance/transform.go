package instance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/abi"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/store"
)

// TriggerHeader is passed from a record to all that comes of it, so that the command "trigger" can tell those.
const TriggerHeader = "balsa.trigger"

// result is all that has come of some inputs.
type result struct {
	inputs []input
	// forTopics has the outputs, the dead letters and the changes to the state, and written counts the first.
	forTopics []*kgo.Record
	written   int
	forSink   []function.Record
	// bytes is what the module has sent for all this.
	bytes int
}

// transformer is the middle of the loop, and the host of the module.
type transformer struct {
	*loop
	ctx     context.Context
	results chan<- *result

	// batch is in hand, and the inputs from flushed up to next have gone into result.
	batch         []input
	flushed, next int
	result        result
	since         time.Time
	// given is the input up to which the module has the batch. It gets window at a time, which is few after a failure.
	given, window int
	// trouble is set if the input in hand has failed through no fault of its own.
	trouble error
}

// run ends when the queue is closed, or at the first pause after reading has ended.
func (t *transformer) run(reading context.Context, queue <-chan []input) error {
	t.window = batchRecords
	for t.batch = range queue {
		t.flushed, t.next, t.given, t.since = 0, 0, 0, time.Now()
		for attempts := (retries{loop: t.loop}); t.next < len(t.batch); {
			in := &t.batch[t.next]
			failure := t.try(in)
			if err := cmp.Or(context.Cause(t.ctx), t.trouble); err != nil {
				return err
			}
			if failure != nil && attempts.again(&in.Record, failure) {
				if err := t.flush(); err != nil || attempts.pause(reading) != nil {
					return err
				}
				continue
			} else if failure != nil {
				letters, err := t.giveUp(t.ctx, &in.Record, failure)
				if t.result.forTopics = append(t.result.forTopics, letters...); err != nil {
					return err
				}
			}
			attempts.succeed()
			if t.next++; t.next == len(t.batch) || t.result.bytes > 2*batchBytes || t.sandbox != nil && time.Since(t.since) > commitInterval {
				if err := t.flush(); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *transformer) flush() error {
	if t.flushed == t.next {
		return nil
	}
	r := t.result
	r.inputs, r.forTopics = t.batch[t.flushed:t.next], t.state.appendChanges(r.forTopics, t.topics.state)
	err := send(t.ctx, t.results, &r)
	t.result, t.flushed, t.since = result{}, t.next, time.Now()
	return err
}

// try leaves no trace of an input that fails.
func (t *transformer) try(in *input) (failure error) {
	if in.marker {
		return nil
	}
	before := t.result
	if t.Function.Wasm == "" {
		failure = t.output("", &in.Record)
	} else {
		failure = t.call()
	}
	if failure != nil {
		t.result = before
		t.state.drop()
	} else {
		t.state.keep()
	}
	return failure
}

func (t *transformer) call() error {
	if t.sandbox.Ended() {
		if t.trouble = t.startModule(t.ctx); t.trouble != nil {
			return t.trouble
		}
	}
	if t.given <= t.next {
		t.given, t.window = min(t.next+t.window, len(t.batch)), min(2*t.window, batchRecords)
		t.sandbox.Give(func(yield func(*abi.Record) bool) {
			for i := t.next; i < t.given; i++ {
				if in := &t.batch[i]; !in.marker && !yield((*abi.Record)(&in.Record)) {
					return
				}
			}
		})
	}
	received, failure := t.sandbox.Await(t)
	if t.result.bytes += received; failure != nil {
		t.given, t.window = t.next, 1
	}
	return failure
}

// output adds a record to the result, for a topic or with "" for wherever the outputs go.
func (t *transformer) output(topic string, r *function.Record) error {
	in := &t.batch[t.next]
	if topic == "" && t.sink != nil {
		t.result.forSink = append(t.result.forSink, *r)
		return nil
	}
	create := int32(mustExist)
	if topic = cmp.Or(topic, t.Function.Output); topic == "" && t.source != nil && in.Topic != "" {
		topic, create = in.Topic, max(in.TopicPartitions, 0)
	} else if topic == "" {
		return errors.New("there is a record to emit, and no output")
	}
	record, err := t.topics.admit(t.ctx, topic, create, r)
	if _, ours := errors.AsType[refusal](err); err == nil {
		t.result.forTopics, t.result.written = append(t.result.forTopics, record), t.result.written+1
	} else if !ours {
		t.trouble = err
	}
	return err
}

// Emit implements [sandbox.Host].
func (t *transformer) Emit(emitted *abi.Record) error {
	r, in := function.Record(*emitted), &t.batch[t.next]
	if r.Topic, r.Partition, r.Offset = in.Topic, in.Partition, in.Offset; r.Time.IsZero() {
		r.Time = in.Time
	}
	isTrigger := func(h function.Header) bool { return h.Key == TriggerHeader }
	if i := slices.IndexFunc(in.Headers, isTrigger); i >= 0 && !slices.ContainsFunc(r.Headers, isTrigger) {
		r.Headers = append(r.Headers, in.Headers[i])
	}
	return t.output(emitted.Topic, &r)
}

func (t *transformer) key(kind store.Kind, name []byte) store.Key {
	if t.Function.Kind == spec.Source {
		return store.Key{Kind: kind, Scope: t.Instance, Name: string(name)}
	}
	return store.Key{Kind: kind, Scope: t.batch[t.next].Partition, Name: string(name)}
}

// Get implements [sandbox.Host].
func (t *transformer) Get(name []byte) []byte { return t.state.entries[t.key(store.Value, name)] }

// Put implements [sandbox.Host].
func (t *transformer) Put(name, value []byte) error {
	return t.state.set(t.key(store.Value, name), bytes.Clone(value))
}

// Counter implements [sandbox.Host].
func (t *transformer) Counter(name []byte) int64 {
	return store.Count(t.state.entries[t.key(store.Counter, name)])
}

// Add implements [sandbox.Host].
func (t *transformer) Add(name []byte, amount int64) error {
	key := t.key(store.Counter, name)
	return t.state.set(key, store.CountBytes(store.Count(t.state.entries[key])+amount))
}

// Observe implements [sandbox.Host].
func (t *transformer) Observe(name []byte, value float64) error {
	return t.Monitor.observe(name, value)
}
