package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/store"
	"github.com/balsa/balsa/proto/metadatapb"
)

// input is a record that has been read.
type input struct {
	function.Entry
	// marker says that it only ends a transaction, and so only moves the place.
	marker bool
}

func sizeOf(r *function.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 10
	}
	return size
}

// read fills the queue until reading ends. What it has read by then, it still queues.
func (l *loop) read(reading, ctx context.Context, queue chan<- []input) error {
	next := l.readInputs
	if l.source != nil {
		next = l.readSource
	}
	for {
		all, err := next(reading)
		if err != nil {
			return err
		}
		for len(all) > 0 {
			count, bytes, records := 0, 0, 0
			for ; count < min(len(all), batchRecords) && bytes < batchBytes; count++ {
				if bytes += sizeOf(&all[count].Record); !all[count].marker {
					records++
				}
			}
			if l.Function.Guarantee == spec.AtMostOnce {
				if err := l.commitFirst(ctx, all[:count]); err != nil {
					return err
				}
			}
			if err := send(ctx, queue, all[:count]); err != nil {
				return err
			}
			l.Monitor.read.Add(int64(records))
			all = all[count:]
		}
	}
}

func (l *loop) readSource(ctx context.Context) ([]input, error) {
	entries, err := l.source.Read(ctx)
	inputs := make([]input, len(entries))
	for i, entry := range entries {
		if inputs[i].Entry = entry; max(len(entry.Cursor), len(entry.Position)) > maxKeyBytes {
			err = cmp.Or(err, fmt.Errorf("a cursor or a position has more than %d bytes", maxKeyBytes))
		}
	}
	return inputs, cmp.Or(l.connectorError(err), context.Cause(ctx))
}

// topicReader is the default source. An instance has the partitions whose number leaves its own as the remainder, in all inputs.
type topicReader struct {
	client     *kgo.Client
	ids        map[string]kadm.TopicID
	partitions map[string][]int32
	gaps       store.Gaps
}

func (l *loop) findInputs(ctx context.Context) error {
	l.inputs = &topicReader{ids: map[string]kadm.TopicID{}, partitions: map[string][]int32{}, gaps: store.Gaps{}}
	for _, name := range l.Function.Inputs {
		topic, err := store.Describe(ctx, l.topics.client, name)
		if err != nil {
			return err
		}
		// The broker that has answered may be behind the worker, which will not start the instance again for a change that it has seen.
		count := int32(len(topic.Partitions))
		if known := l.Image().Topics().ByName(name); known != nil {
			if known.ID() != metadatapb.UUID(topic.ID) {
				return fmt.Errorf("the topic %s has been created again, and not all nodes know yet", name)
			}
			count = max(count, known.PartitionCount())
		}
		l.inputs.ids[name] = topic.ID
		for p := l.Instance; p < count; p += l.Function.Instances() {
			l.inputs.partitions[name] = append(l.inputs.partitions[name], p)
		}
	}
	if len(l.inputs.partitions) == 0 {
		l.Monitor.Log(slog.LevelWarn, "there are more instances than partitions, and this one has nothing to read")
	}
	return nil
}

func (l *loop) openInputs(ctx context.Context) error {
	var stored kadm.OffsetResponses
	err := store.Persist(ctx, func() (err error) {
		if stored, err = kadm.NewClient(l.topics.client).FetchOffsets(kadm.RequireStable(ctx), spec.Group(l.Function)); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		for topic, partitions := range l.inputs.partitions {
			for _, p := range partitions {
				err = cmp.Or(err, stored[topic][p].Err)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the group %s: %w", spec.Group(l.Function), err)
	}
	starts := map[string]map[int32]kgo.Offset{}
	for topic, partitions := range l.inputs.partitions {
		starts[topic] = map[int32]kgo.Offset{}
		for _, p := range partitions {
			if starts[topic][p] = kgo.NewOffset().AtStart(); stored[topic][p].At > 0 {
				starts[topic][p] = kgo.NewOffset().At(stored[topic][p].At)
				l.inputs.gaps.Expect(topic, p, stored[topic][p].At)
			}
		}
	}
	if l.inputs.client, err = l.Cluster().Dial(kgo.ConsumePartitions(starts), kgo.KeepControlRecords()); err == nil {
		l.onClose(l.inputs.client.Close)
	}
	return err
}

func (l *loop) readInputs(ctx context.Context) ([]input, error) {
	fetches := l.inputs.client.PollRecords(ctx, batchRecords)
	if err := store.FetchError(fetches); err != nil {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](err); !lost {
			return nil, err
		}
		l.Monitor.Log(slog.LevelWarn, err.Error())
	}
	l.inputs.gaps.Check(fetches, func(topic string, partition int32, from, until int64) {
		l.Monitor.dropped.Add(until - from)
		l.Monitor.note(fmt.Errorf("offsets %d to %d of %s/%d were deleted before they were read", from, until-1, topic, partition))
	})
	inputs := make([]input, 0, fetches.NumRecords())
	for r := range fetches.RecordsAll() {
		inputs = append(inputs, input{function.Entry{Record: store.RecordOf(r)}, r.Attrs.IsControl()})
	}
	return inputs, nil
}
