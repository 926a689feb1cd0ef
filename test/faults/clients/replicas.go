package clients

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/test/faults/history"
)

// ReadReplicas reads each partition that the clients write to, from every replica that is in sync.
func (c *Crowd) ReadReplicas(ctx context.Context, img *image.MetadataImage) iter.Seq2[[]history.Replica, error] {
	return func(yield func([]history.Replica, error) bool) {
		for topic := range img.Topics().All() {
			for index := range topic.PartitionCount() {
				if Writes(topic.Name()) && !yield(c.readInSync(ctx, img, topic, index)) {
					return
				}
			}
		}
	}
}

func (c *Crowd) readInSync(ctx context.Context, img *image.MetadataImage, topic *image.TopicImage, index int32) (all []history.Replica, err error) {
	policy, _ := img.Configs().Get(image.TopicResource(topic.Name()), "cleanup.policy")
	state, _ := topic.Partition(index)
	entry := func(r *kgo.Record) history.Entry {
		return history.Entry{
			Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), ProducerID: r.ProducerID, LeaderEpoch: r.LeaderEpoch,
			Key: string(r.Key), Value: string(r.Value), Tombstone: r.Value == nil,
		}
	}
	for id := range state.ISR.All() {
		held, err := c.readReplica(ctx, topic, index, id)
		if err != nil {
			return nil, err
		}
		all = append(all, history.Replica{
			Broker: id, Partition: history.Partition{Topic: topic.Name(), Index: index}, Compacted: policy.Value == "compact",
			End: held.end, All: convert(held.all, entry), Committed: convert(held.committed, entry),
		})
	}
	return all, nil
}

func convert[T any](records []*kgo.Record, each func(*kgo.Record) T) []T {
	converted := make([]T, len(records))
	for i, r := range records {
		converted[i] = each(r)
	}
	return converted
}

// holding is what a broker serves of a partition, in both kinds of isolation.
type holding struct {
	start, end     int64
	all, committed []*kgo.Record
}

// readReplica fails while a transaction is open.
func (c *Crowd) readReplica(ctx context.Context, topic *image.TopicImage, index, broker int32) (held holding, err error) {
	starts, err := kadm.NewClient(c.admin).ListStartOffsets(ctx, topic.Name())
	start := starts[topic.Name()][index]
	if err = errors.Join(err, start.Err); err == nil {
		held.start = start.Offset
		from := source{c.admin.Broker(int(broker)), topic, index}
		if held.all, _, err = from.read(ctx, held.start, false); err == nil {
			held.committed, held.end, err = from.read(ctx, held.start, true)
		}
	}
	if err != nil {
		return held, fmt.Errorf("reading %s/%d from broker %d: %w", topic.Name(), index, broker, err)
	}
	return held, nil
}

// source is one replica.
type source struct {
	broker *kgo.Broker
	topic  *image.TopicImage
	index  int32
}

// read fetches by hand, because only that shows when a compacted log has been read to its end.
func (s source) read(ctx context.Context, next int64, committed bool) (records []*kgo.Record, end int64, err error) {
	for {
		options := kgo.ProcessFetchPartitionOpts{Topic: s.topic.Name(), Partition: s.index, Offset: next}
		wanted, request := kmsg.NewFetchRequestTopicPartition(), kmsg.NewPtrFetchRequest()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = s.index, next, 1<<20
		request.Topics = []kmsg.FetchRequestTopic{{Topic: s.topic.Name(), TopicID: s.topic.ID(), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
		if committed {
			request.IsolationLevel, options.IsolationLevel = 1, kgo.ReadCommitted()
		}
		response, err := request.RequestWith(ctx, s.broker)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err != nil {
			return nil, 0, err
		}
		var fetched kgo.FetchPartition
		fetched, next = kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		switch records = append(records, fetched.Records...); {
		case fetched.Err != nil:
			return nil, 0, fmt.Errorf("at offset %d: %w", options.Offset, fetched.Err)
		case fetched.LastStableOffset != fetched.HighWatermark:
			return nil, 0, fmt.Errorf("a transaction is open from offset %d", fetched.LastStableOffset)
		case next >= fetched.HighWatermark:
			return records, fetched.HighWatermark, nil
		case next <= options.Offset:
			return nil, 0, fmt.Errorf("it gives nothing at offset %d, which is below its high watermark of %d", next, fetched.HighWatermark)
		}
	}
}
