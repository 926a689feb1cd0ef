package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/proto/nodepb"
)

var createTopicsAPI = api{
	key: kmsg.CreateTopics, minVersion: 2, maxVersion: 7, answer: typed(createTopics),
	layout: structure(
		array(structure(
			stringField, int32Field, int16Field, // name, partitions, replication factor
			array(structure(int32Field, array(int32Field))),    // assignments
			array(structure(stringField, nullableStringField)), // configs
		)),
		int32Field, boolField, // timeout, validate only
	),
}

func createTopics(
	ctx context.Context, c *call, request *kmsg.CreateTopicsRequest, response *kmsg.CreateTopicsResponse,
) error {
	create := &nodepb.CreateTopicsRequest{ValidateOnly: request.ValidateOnly}
	for _, topic := range request.Topics {
		create.Topics = append(create.Topics, newTopic(topic, c.node))
	}
	reply, failure := c.submit(ctx, request.TimeoutMillis,
		&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreateTopics{CreateTopics: create}})

	resolver := c.resolver(c.service.Image())
	resolver.NodeID = -1 // a topic is on many brokers, so what is set for this one alone does not count
	var like *kmsg.CreateTopicsResponseTopic
	var entries []configdef.Entry
	for i, result := range perItem(len(request.Topics), reply.GetCreateTopics().GetResults(), failure, failedTopic) {
		topic := kmsg.NewCreateTopicsResponseTopic()
		topic.Topic, topic.Configs = request.Topics[i].Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		topic.ErrorCode, topic.ErrorMessage = errorFields(result.GetError())
		if result.GetError() == nil && request.Version >= 5 {
			topic.TopicID = metadatapb.UUIDFrom(result.GetId())
			topic.NumPartitions, topic.ReplicationFactor = result.GetPartitions(), int16(result.GetReplicationFactor())
			// Most topics of a large request are alike, and have a list of settings in common.
			if like == nil || like.ReplicationFactor != topic.ReplicationFactor || len(create.Topics[i].Configs) > 0 {
				entries, like = resolver.Topic(ownSettings(create.Topics[i]), int(topic.ReplicationFactor)), nil
				if topic.Configs = createdConfigs(entries, ownSettings(create.Topics[i])); len(create.Topics[i].Configs) == 0 {
					like = new(topic)
				}
			} else {
				topic.Configs = like.Configs
			}
			if err := c.claim.grow(ctx, entriesBytes(entries)); err != nil {
				return err
			}
		}
		response.Topics = append(response.Topics, topic)
	}
	response.Topics = onceEach(response.Topics, func(t kmsg.CreateTopicsResponseTopic) string { return t.Topic })
	return nil
}

// ownSettings come from the request, since a topic that was only validated is in no image.
func ownSettings(topic *nodepb.NewTopic) map[string]string {
	own := map[string]string{}
	for _, setting := range topic.Configs {
		own[setting.GetKey()] = setting.GetValue()
	}
	return own
}

func createdConfigs(entries []configdef.Entry, own map[string]string) []kmsg.CreateTopicsResponseTopicConfig {
	configs := make([]kmsg.CreateTopicsResponseTopicConfig, len(entries))
	for i, entry := range entries {
		if asGiven, set := own[entry.Key]; set {
			entry.Value = &asGiven
		}
		configs[i] = kmsg.CreateTopicsResponseTopicConfig{Name: entry.Key, Value: entry.Value, Source: int8(entry.Source), IsSensitive: entry.Secret}
	}
	return configs
}

func newTopic(topic kmsg.CreateTopicsRequestTopic, node *config.Node) *nodepb.NewTopic {
	converted := &nodepb.NewTopic{
		Name: topic.Topic, Partitions: topic.NumPartitions, ReplicationFactor: int32(topic.ReplicationFactor),
	}
	// Operators set these two on brokers, where the controller would never see them.
	if len(topic.ReplicaAssignment) == 0 && converted.Partitions == -1 {
		converted.Partitions = cmp.Or(node.NumPartitions, -1)
	}
	if len(topic.ReplicaAssignment) == 0 && converted.ReplicationFactor == -1 {
		converted.ReplicationFactor = cmp.Or(node.ReplicationFactor, -1)
	}
	for _, assignment := range topic.ReplicaAssignment {
		converted.Assignments = append(converted.Assignments,
			&nodepb.Assignment{Partition: assignment.Partition, Replicas: assignment.Replicas})
	}
	for _, setting := range topic.Configs {
		converted.Configs = append(converted.Configs,
			&nodepb.ConfigValue{Key: setting.Name, Value: setting.Value})
	}
	return converted
}
