package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

var createPartitionsAPI = api{
	key: kmsg.CreatePartitions, minVersion: 0, maxVersion: 3, answer: typed(createPartitions),
	layout: structure(
		array(structure(stringField, int32Field, nullableArray(structure(array(int32Field))))), // name, count, assignments
		int32Field, boolField, // timeout, validate only
	),
}

func createPartitions(
	ctx context.Context, c *call, request *kmsg.CreatePartitionsRequest, response *kmsg.CreatePartitionsResponse,
) error {
	create := &nodepb.CreatePartitionsRequest{ValidateOnly: request.ValidateOnly}
	for _, topic := range request.Topics {
		partitions := &nodepb.NewPartitions{
			Name: topic.Topic, Count: topic.Count, Manual: topic.Assignment != nil,
		}
		for _, assignment := range topic.Assignment {
			partitions.Assignments = append(partitions.Assignments, &nodepb.Assignment{Replicas: assignment.Replicas})
		}
		create.Topics = append(create.Topics, partitions)
	}
	reply, failure := c.submit(ctx, request.TimeoutMillis,
		&nodepb.SubmitRequest{MayThrottle: request.Version >= 3, Kind: &nodepb.SubmitRequest_CreatePartitions{CreatePartitions: create}})

	for i, result := range perItem(len(request.Topics), reply.GetCreatePartitions().GetResults(), failure, failedTopic) {
		topic := kmsg.CreatePartitionsResponseTopic{Topic: request.Topics[i].Topic}
		topic.ErrorCode, topic.ErrorMessage = errorFields(result.GetError())
		response.Topics = append(response.Topics, topic)
	}
	response.Topics = onceEach(response.Topics, func(t kmsg.CreatePartitionsResponseTopic) string { return t.Topic })
	return nil
}
