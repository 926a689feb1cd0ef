package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
)

var offsetDeleteAPI = api{
	key: kmsg.OffsetDelete, minVersion: 0, maxVersion: 0, answer: typed(offsetDelete),
	layout: structure(stringField, array(structure(stringField, array(structure(int32Field))))),
}

func offsetDelete(ctx context.Context, c *call, request *kmsg.OffsetDeleteRequest, response *kmsg.OffsetDeleteResponse) error {
	img := c.service.Image()
	var partitions []coordination.Partition
	var places []*int16
	for _, topic := range request.Topics {
		results := make([]kmsg.OffsetDeleteResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			_, err := findPartition(img, c.access, acl.Read, named(topic.Topic), p.Partition)
			if results[i].Partition, results[i].ErrorCode = p.Partition, codeOf(err); err == nil {
				partitions, places = append(partitions, coordination.Partition{Topic: topic.Topic, Index: p.Partition}), append(places, &results[i].ErrorCode)
			}
		}
		if len(results) > 0 {
			response.Topics = append(response.Topics, kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic, Partitions: results})
		}
	}
	if response.ErrorCode = codeOf(c.withNamedGroup(request.Group, func(groups coordination.Groups) error {
		codes, err := groups.DeleteOffsets(ctx, request.Group, partitions)
		for i, code := range codes {
			*places[i] = code
		}
		return err
	})); response.ErrorCode != 0 {
		response.Topics = nil
	}
	return nil
}
