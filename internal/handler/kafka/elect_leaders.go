package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

var electLeadersAPI = api{
	key: kmsg.ElectLeaders, minVersion: 0, maxVersion: 2, answer: typed(electLeaders),
	layout: structure(
		since(1, int8Field), // the type of election
		nullableArray(structure(stringField, array(int32Field))),
		int32Field, // timeout
	),
}

// The types of election.
const (
	preferredElection = 0
	uncleanElection   = 1
)

func electLeaders(
	ctx context.Context, c *call, request *kmsg.ElectLeadersRequest, response *kmsg.ElectLeadersResponse,
) error {
	if request.ElectionType != preferredElection && request.ElectionType != uncleanElection {
		refuseElections(request, response, refusal(kerr.InvalidRequest,
			"election type %d is unknown: want 0 for preferred or 1 for unclean", request.ElectionType))
		return nil
	}
	elect := &nodepb.ElectLeadersRequest{Unclean: request.ElectionType == uncleanElection, All: request.Topics == nil}
	for _, topic := range request.Topics {
		elect.Topics = append(elect.Topics,
			&nodepb.TopicPartitions{Name: topic.Topic, Partitions: topic.Partitions})
	}
	reply, failure := c.submit(ctx, request.TimeoutMillis,
		&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ElectLeaders{ElectLeaders: elect}})
	if failure != nil {
		refuseElections(request, response, failure)
		return nil
	}

	for _, elections := range reply.GetElectLeaders().GetTopics() {
		if elect.All {
			if err := c.claim.growAtMostAll(ctx, partitionBytes*int64(len(elections.GetPartitions()))); err != nil {
				return err
			}
		}
		topic := kmsg.ElectLeadersResponseTopic{Topic: *clipped(&elections.Name)}
		for _, result := range elections.GetPartitions() {
			topic.Partitions = append(topic.Partitions, electionResult(result.GetPartition(), result.GetError()))
		}
		response.Topics = append(response.Topics, topic)
	}
	if !elect.All {
		return nil
	}

	// Kafka also names the topics that needed no election.
	topics := c.service.Image().Topics()
	if err := c.claim.growAtMostAll(ctx, itemBytes*int64(topics.Len())); err != nil {
		return err
	}
	for topic := range topics.All() {
		response.Topics = append(response.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Name()})
	}
	response.Topics = onceEach(response.Topics, func(t kmsg.ElectLeadersResponseTopic) string { return t.Topic })
	return nil
}

// refuseElections repeats the error for each partition, since version 0 has no other place for it.
func refuseElections(request *kmsg.ElectLeadersRequest, response *kmsg.ElectLeadersResponse, refused *nodepb.Error) {
	response.ErrorCode, _ = errorFields(refused)
	for _, asked := range request.Topics {
		topic := kmsg.ElectLeadersResponseTopic{Topic: asked.Topic}
		for _, partition := range asked.Partitions {
			topic.Partitions = append(topic.Partitions, electionResult(partition, refused))
		}
		response.Topics = append(response.Topics, topic)
	}
}

func electionResult(partition int32, refused *nodepb.Error) kmsg.ElectLeadersResponseTopicPartition {
	result := kmsg.ElectLeadersResponseTopicPartition{Partition: partition}
	result.ErrorCode, result.ErrorMessage = errorFields(refused)
	return result
}
