package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

var deleteRecordsAPI = api{
	key: kmsg.DeleteRecords, minVersion: 0, maxVersion: 2, answer: typed(deleteRecords),
	layout: structure(array(structure(stringField, array(structure(int32Field, int64Field)))), int32Field),
}

// deleteRecords begins all deletions before it waits for the followers of any.
func deleteRecords(ctx context.Context, c *call, request *kmsg.DeleteRecordsRequest, response *kmsg.DeleteRecordsResponse) error {
	ctx, cancel := context.WithDeadline(ctx, deadlineFor(request.TimeoutMillis))
	defer cancel()
	img, waits := c.service.Image(), map[*kmsg.DeleteRecordsResponseTopicPartition]func(context.Context) (int64, error){}
	for _, topic := range request.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			wait, err := c.beginDeletion(img, topic.Topic, p)
			if results[i].Partition, results[i].LowWatermark, results[i].ErrorCode = p.Partition, -1, codeOf(err); err == nil {
				waits[&results[i]] = wait
			}
		}
		if len(results) > 0 {
			response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: results})
		}
	}
	defer c.waiting()()
	for result, wait := range waits {
		start, err := wait(ctx)
		result.LowWatermark, result.ErrorCode = start, codeOf(err)
	}
	return nil
}

func (c *call) beginDeletion(
	img *image.MetadataImage, topic string, p kmsg.DeleteRecordsRequestTopicPartition,
) (func(context.Context) (int64, error), error) {
	in, err := c.locate(img, c.access, acl.Delete, named(topic), p.Partition)
	if err != nil {
		return nil, err
	}
	if topicname.Internal(topic) {
		return nil, refusal(kerr.InvalidTopicException, "the records of %s cannot be deleted", topic)
	}
	return in.DeleteRecords(in.id, p.Offset)
}
