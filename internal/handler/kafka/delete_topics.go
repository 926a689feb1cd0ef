package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

var deleteTopicsAPI = api{
	key: kmsg.DeleteTopics, minVersion: 1, maxVersion: 6, answer: typed(deleteTopics),
	layout: structure(
		versions(0, 5, array(stringField)),
		since(6, array(structure(nullableStringField, uuidField))),
		int32Field, // timeout
	),
}

func deleteTopics(
	ctx context.Context, c *call, request *kmsg.DeleteTopicsRequest, response *kmsg.DeleteTopicsResponse,
) error {
	topics := request.Topics
	for _, name := range request.TopicNames {
		topics = append(topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	remove := &nodepb.DeleteTopicsRequest{}
	for _, topic := range topics {
		remove.Topics = append(remove.Topics,
			&nodepb.TopicRef{Name: topic.Topic, Id: metadatapb.UUID(topic.TopicID).Bytes()})
	}
	reply, failure := c.submit(ctx, request.TimeoutMillis,
		&nodepb.SubmitRequest{MayThrottle: request.Version >= 5, Kind: &nodepb.SubmitRequest_DeleteTopics{DeleteTopics: remove}})

	for i, result := range perItem(len(topics), reply.GetDeleteTopics().GetResults(), failure, failedTopic) {
		// The client gets back what it named the topic by, and the other half if the controller knew it.
		topic := kmsg.DeleteTopicsResponseTopic{Topic: topics[i].Topic, TopicID: topics[i].TopicID}
		if topic.Topic == nil && result.GetName() != "" {
			topic.Topic = new(result.GetName())
		}
		if topic.TopicID == [16]byte{} {
			topic.TopicID = metadatapb.UUIDFrom(result.GetId())
		}
		topic.ErrorCode, topic.ErrorMessage = errorFields(result.GetError())
		response.Topics = append(response.Topics, topic)
	}
	response.Topics = onceEach(response.Topics, func(t kmsg.DeleteTopicsResponseTopic) string {
		if t.Topic == nil {
			return string(t.TopicID[:])
		}
		return string(t.TopicID[:]) + "/" + *t.Topic
	})
	return nil
}
