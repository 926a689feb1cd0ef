package kafka

import (
	"cmp"
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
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
		&nodepb.SubmitRequest{MayThrottle: request.Version >= 6, Kind: &nodepb.SubmitRequest_CreateTopics{CreateTopics: create}})

	resolver := c.resolver(c.service.Image())
	resolver.NodeID = -1 // a topic is on many brokers, so what is set for this one alone does not count
	var settings createdSettings
	for i, result := range perItem(len(request.Topics), reply.GetCreateTopics().GetResults(), failure, failedTopic) {
		topic := kmsg.NewCreateTopicsResponseTopic()
		topic.Topic, topic.Configs = request.Topics[i].Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		topic.ErrorCode, topic.ErrorMessage = errorFields(result.GetError())
		if topic.TopicID = metadatapb.UUIDFrom(result.GetId()); result.GetError() == nil && !c.access.May(acl.DescribeConfigs, acl.Topic(topic.Topic)) {
			topic.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		} else if result.GetError() == nil && request.Version >= 5 {
			topic.NumPartitions, topic.ReplicationFactor = result.GetPartitions(), int16(result.GetReplicationFactor())
			settings.resolve(resolver, create.Topics[i], int(result.GetReplicationFactor()))
			if err := c.claim.grow(ctx, entriesBytes(settings.entries)); err != nil {
				return err
			}
			topic.Configs = settings.configs
		}
		response.Topics = append(response.Topics, topic)
	}
	response.Topics = onceEach(response.Topics, func(t kmsg.CreateTopicsResponseTopic) string { return t.Topic })
	return nil
}

// createdSettings is what a new topic's answer says of its settings.
type createdSettings struct {
	own      map[string]string
	replicas int
	entries  []configdef.Entry
	configs  []kmsg.CreateTopicsResponseTopicConfig
}

// resolve moves on to another topic. Most topics of a large request are alike, and then share one list. A
// topic's own settings come from the request, since one that was only validated is in no image.
func (s *createdSettings) resolve(resolver configdef.Resolver, topic *nodepb.NewTopic, replicas int) {
	own := map[string]string{}
	for _, setting := range topic.Configs {
		own[setting.GetKey()] = setting.GetValue()
	}
	if s.configs != nil && s.replicas == replicas && maps.Equal(s.own, own) {
		return
	}
	s.own, s.replicas, s.entries = own, replicas, resolver.Topic(own, replicas)
	s.configs = make([]kmsg.CreateTopicsResponseTopicConfig, len(s.entries))
	for i, entry := range s.entries {
		if asGiven, set := own[entry.Key]; set {
			entry.Value = &asGiven
		}
		s.configs[i] = kmsg.CreateTopicsResponseTopicConfig{Name: entry.Key, Value: entry.Value, Source: int8(entry.Source), IsSensitive: entry.Secret}
	}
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
