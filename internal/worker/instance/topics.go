package instance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/store"
)

const (
	// bufferedBytes bounds what waits to be stored, and so also a record.
	bufferedBytes   = 16 << 20
	maxDestinations = 1024
	// mustExist stands in place of the partitions that a topic would be created with.
	mustExist = -1
)

// topicWriter is the default sink, and also writes what a function publishes, its dead letters and its state.
type topicWriter struct {
	client *kgo.Client
	state  string
	// failure is that of the first record which was not stored. It ends the loop.
	failure atomic.Pointer[error]
	promise func(*kgo.Record, error)
	abort   func(error)

	mu           sync.Mutex
	destinations map[string]destination
}

func (l *loop) openTopics(ctx context.Context, abort func(error)) (err error) {
	f := l.Function
	w := &topicWriter{state: spec.StateTopic(f), abort: abort, destinations: map[string]destination{}}
	w.promise = func(r *kgo.Record, err error) {
		if err != nil && !errors.Is(err, context.Canceled) {
			abort(fmt.Errorf("writing to %s: %w", r.Topic, err))
		}
		if err != nil {
			w.failure.CompareAndSwap(nil, new(err))
		}
	}
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(w.partitioner)), kgo.ProducerLinger(5 * time.Millisecond),
		kgo.MaxBufferedBytes(bufferedBytes), kgo.MaxBufferedRecords(32 << 10), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			d, _ := w.known(topic)
			return int32(d.batchBytes)
		}),
	}
	if f.Guarantee == spec.EffectivelyOnce {
		options = append(options, kgo.TransactionalID(spec.TransactionalID(f, f.Instances(), l.Instance)), kgo.TransactionTimeout(stepTimeout))
	}
	if w.client, err = l.Cluster().Dial(options...); err != nil {
		return err
	}
	l.topics = w
	l.onClose(w.client.Close)
	for _, topic := range spec.Present(f.Output, f.DeadLetter) {
		if _, err := w.find(ctx, topic, mustExist); err != nil {
			return err
		}
	}
	if f.Guarantee == spec.EffectivelyOnce {
		return l.fence(ctx)
	}
	return nil
}

// partitioner puts a key where Kafka's Java client does. Records without one stay together with those of their own partition, and so in order.
func (w *topicWriter) partitioner(topic string) func(*kgo.Record, int) int {
	byKey := topic != w.state
	return func(r *kgo.Record, count int) int {
		if byKey && r.Key != nil {
			return int(client.PartitionOf(r.Key, int32(count)))
		}
		return int(uint32(r.Partition) % uint32(count))
	}
}

func (w *topicWriter) known(topic string) (destination, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if d, found := w.destinations[topic]; found {
		return d, !d.doubted
	}
	return usualDestination, false
}

func (w *topicWriter) find(ctx context.Context, topic string, partitions int32) (destination, error) {
	d, found := w.known(topic)
	if found {
		return d, nil
	} else if err := spec.CheckDestination(topic); err != nil {
		return d, refuse("it cannot write to %.300q: %w", topic, err)
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if partitions != mustExist {
		if _, err := store.Ensure(ctx, w.client, topic, partitions, nil); err != nil {
			return d, err
		}
	}
	switch described, err := store.Describe(ctx, w.client, topic); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return d, refuse("there is no topic %s", topic)
	case errors.Is(err, kerr.TopicAuthorizationFailed), err == nil && !slices.Contains(described.AuthorizedOperations, kadm.OpWrite):
		return d, refuse("the owner lacks the right to write to %s", topic)
	case err != nil:
		return d, err
	}
	d = destinationOf(store.Settings(ctx, w.client, topic))
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, had := w.destinations[topic]; !had && len(w.destinations) >= maxDestinations {
		return d, refuse("an instance may write to %d topics", maxDestinations)
	}
	w.destinations[topic] = d
	return d, nil
}

// admit returns a record as it is to be produced, if the topic takes it.
func (w *topicWriter) admit(ctx context.Context, topic string, partitions int32, r *function.Record) (*kgo.Record, error) {
	d, err := w.find(ctx, topic, partitions)
	if err != nil {
		return nil, err
	} else if err := d.check(topic, r); err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		d.doubted = true
		w.destinations[topic] = d
		return nil, err
	}
	record := &kgo.Record{Topic: topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Timestamp: r.Time}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
	return record, nil
}

// produce waits only for room. The client's own timeout would count from a record's time, and so fail all that is old.
func (w *topicWriter) produce(ctx context.Context, records ...*kgo.Record) {
	defer time.AfterFunc(stepTimeout, func() { w.abort(errors.New("the brokers have not stored the records in time")) }).Stop()
	for _, record := range records {
		w.client.Produce(ctx, record, w.promise)
	}
}

// flush returns nil only if all that was ever produced is stored.
func (w *topicWriter) flush(ctx context.Context) error {
	if err := w.client.Flush(ctx); err != nil {
		return fmt.Errorf("the brokers have not stored the records in time: %w", err)
	} else if failure := w.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
