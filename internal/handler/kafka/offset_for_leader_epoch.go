package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

var offsetForLeaderEpochAPI = api{
	key: kmsg.OffsetForLeaderEpoch, minVersion: 2, maxVersion: 4, answer: typed(offsetForLeaderEpoch),
	layout: structure(
		since(3, int32Field), // replica id
		array(structure(stringField, array(structure(int32Field, int32Field, int32Field)))),
	),
}

func offsetForLeaderEpoch(_ context.Context, c *call, request *kmsg.OffsetForLeaderEpochRequest, response *kmsg.OffsetForLeaderEpochResponse) error {
	img, access := c.service.Image(), c.access
	if access.May(acl.ClusterAction, acl.Cluster) {
		access = acl.Access{}
	}
	for _, topic := range request.Topics {
		results := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			end := records.EpochEnd{Epoch: records.NoEpoch, Offset: -1}
			in, err := c.locate(img, access, acl.Describe, named(topic.Topic), p.Partition)
			if err == nil {
				end, err = in.EpochEnd(in.id, p.CurrentLeaderEpoch, p.LeaderEpoch)
			}
			results.Partitions = append(results.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: p.Partition, ErrorCode: codeOf(err), LeaderEpoch: end.Epoch, EndOffset: end.Offset,
			})
		}
		response.Topics = append(response.Topics, results)
	}
	return nil
}
