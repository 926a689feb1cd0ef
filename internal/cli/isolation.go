package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
)

const (
	isolationCommitted   = "read_committed"
	isolationUncommitted = "read_uncommitted"
	// readCommitted is that level in a request.
	readCommitted = 1
	// probeBytes is how much is read at a time to get past aborted records.
	probeBytes = 1 << 20
)

// locate returns what is to be read, and warns if an open transaction cuts that short.
func (c *consumer) locate(ctx context.Context, from origin) (map[int32]offsetRange, error) {
	partitions, err := c.client.choose(c.partitions)
	var highWatermarks map[int32]int64
	if err == nil && c.client.stable && !c.follow {
		everything := *c.client
		everything.stable = false
		highWatermarks, err = everything.listOffsets(ctx, partitions, records.Latest, c.timeout)
	}
	if err != nil {
		return nil, err
	}
	ranges, err := from.locate(ctx, c.client, partitions, c.timeout)
	held := slices.DeleteFunc(partitions, func(index int32) bool { return ranges[index].end >= highWatermarks[index] })
	if err == nil && len(held) > 0 {
		warn(c.command, fmt.Errorf(`open transactions hold back the last records of %s, such as partition %d from offset %d; see "balsa txn list"`,
			count(len(held), "partition"), held[0], ranges[held[0]].end))
	}
	return ranges, err
}

// skipAborted moves the partitions past the aborted records that come next, and reports whether any has moved. The
// client drops those in silence, and a partition ends in them if their marker is beyond the last stable offset.
func (c *consumer) skipAborted(ctx context.Context) (moved bool) {
	topic, _ := c.client.describe(ctx) // or else the next check will
	for _, p := range topic.Partitions {
		for {
			span, wanted := c.unfinished[p.Partition]
			if !wanted || !c.advance(p.Partition, c.client.nextVisible(ctx, topic.TopicID, p, span.start)) {
				break
			}
			moved = true
		}
	}
	return moved
}

// nextVisible returns an offset before which, from the given one on, a read_committed consumer gets no record.
func (c *topicClient) nextVisible(ctx context.Context, topicID [16]byte, p kmsg.MetadataResponseTopicPartition, offset int64) int64 {
	wanted, request := kmsg.NewFetchRequestTopicPartition(), kmsg.NewPtrFetchRequest()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.Partition, offset, probeBytes
	request.IsolationLevel, request.SessionEpoch = readCommitted, -1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, c.Broker(int(p.Leader)))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return offset
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: c.topic, Partition: p.Partition,
	}, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if len(fetched.Records) > 0 {
		return fetched.Records[0].Offset
	}
	return next
}
