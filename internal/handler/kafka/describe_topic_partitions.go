package kafka

import (
	"context"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

var describeTopicPartitionsAPI = api{
	key: kmsg.DescribeTopicPartitions, minVersion: 0, maxVersion: 0, answer: typed(describeTopicPartitions),
	layout: structure(
		array(structure(stringField)), int32Field, // topics, limit
		nullable(structure(stringField, int32Field)), // cursor
	),
}

func describeTopicPartitions(
	ctx context.Context, c *call,
	request *kmsg.DescribeTopicPartitionsRequest, response *kmsg.DescribeTopicPartitionsResponse,
) error {
	var names []string
	for _, topic := range request.Topics {
		names = append(names, topic.Topic)
	}
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if request.Cursor != nil {
		cursor = *request.Cursor
		if cursor.Partition < 0 || len(names) > 0 && !slices.Contains(names, cursor.Topic) {
			for _, name := range names {
				response.Topics = append(response.Topics, c.pagedTopic(name, kerr.InvalidRequest.Code))
			}
			return nil
		}
	}

	img := c.service.Image()
	room := max(1, min(request.ResponsePartitionLimit, c.node.MaxPagePartitions))
	if err := c.claim.growAtMostAll(ctx, (itemBytes+partitionBytes)*min(int64(room), int64(img.Topics().PartitionCount()))); err != nil {
		return err
	}
	describer := newPartitionDescriber(img, c.brokers(img), 0)
	for name, topic := range topicsFrom(img.Topics(), names, cursor.Topic) {
		if !c.access.May(acl.Describe, acl.Topic(name)) {
			if len(names) > 0 {
				response.Topics = append(response.Topics, c.pagedTopic(name, kerr.TopicAuthorizationFailed.Code))
			}
			continue
		}
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		if topic == nil {
			response.Topics = append(response.Topics, c.pagedTopic(name, int16(noSuchTopic(name).GetCode())))
			continue
		}
		described := c.pagedTopic(name, 0)
		described.TopicID = topic.ID()
		var index int32
		if name == cursor.Topic {
			index = cursor.Partition
		}
		for ; index < topic.PartitionCount() && room > 0; index, room = index+1, room-1 {
			p, _ := topic.Partition(index)
			described.Partitions = append(described.Partitions, describer.paged(index, p))
		}
		response.Topics = append(response.Topics, described)
		if index < topic.PartitionCount() {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: index}
			break
		}
	}
	return nil
}

// topicsFrom yields the named topics, or all, in order from the first on. An unknown one is nil.
func topicsFrom(all *image.TopicsImage, names []string, first string) iter.Seq2[string, *image.TopicImage] {
	return func(yield func(string, *image.TopicImage) bool) {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if name >= first && !yield(name, all.ByName(name)) {
				return
			}
		}
		if len(names) > 0 {
			return
		}
		for topic := range all.From(first) {
			if !yield(topic.Name(), topic) {
				return
			}
		}
	}
}

func (c *call) pagedTopic(name string, code int16) kmsg.DescribeTopicPartitionsResponseTopic {
	topic := kmsg.NewDescribeTopicPartitionsResponseTopic()
	topic.Topic, topic.ErrorCode = &name, code
	if code != kerr.InvalidRequest.Code && code != kerr.TopicAuthorizationFailed.Code {
		topic.IsInternal, topic.AuthorizedOperations = topicname.Internal(name), c.access.Operations(acl.Topic(name))
	}
	return topic
}

func (d partitionDescriber) paged(index int32, p image.Partition) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	notNull := func(list image.BrokerList) []int32 { return append([]int32{}, d.split(list).all...) }
	described := kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: index, LeaderID: p.Leader, LeaderEpoch: p.LeaderEpoch,
		Replicas: d.split(p.Replicas).all, ISR: d.split(p.ISR).all, OfflineReplicas: d.split(p.Replicas).offline,
		EligibleLeaderReplicas: notNull(p.ELR), LastKnownELR: notNull(p.LastKnown),
	}
	if !d.reachable[p.Leader] {
		described.LeaderID = image.NoLeader
	}
	return described
}
