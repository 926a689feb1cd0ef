package oracle

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file has short ways to write requests.

const timeoutMillis = 30_000

func apiVersions() *kmsg.ApiVersionsRequest {
	return &kmsg.ApiVersionsRequest{ClientSoftwareName: "oracle", ClientSoftwareVersion: "1.0", NodeID: -1}
}

func describeQuorum() *kmsg.DescribeQuorumRequest {
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}}},
	}}
}

// metadata asks for some topics, or for all.
func metadata(topics ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{}
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func describePartitions(limit int32, cursor *kmsg.DescribeTopicPartitionsRequestCursor, topics ...string) kmsg.Request {
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return request
}

func from(topic string, partition int32) *kmsg.DescribeTopicPartitionsRequestCursor {
	return &kmsg.DescribeTopicPartitionsRequestCursor{Topic: topic, Partition: partition}
}

func sized(name string, partitions int32, replicas int16) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
}

func placed(name string, partitions ...[]int32) kmsg.CreateTopicsRequestTopic {
	topic := sized(name, -1, -1)
	for i, replicas := range partitions {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	return topic
}

// configured adds keys and values in turn.
func configured(topic kmsg.CreateTopicsRequestTopic, pairs ...string) kmsg.CreateTopicsRequestTopic {
	for p := range slices.Chunk(pairs, 2) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: p[0], Value: &p[1]})
	}
	return topic
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

func validateTopics(topics ...kmsg.CreateTopicsRequestTopic) kmsg.Request {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis, ValidateOnly: true}
}

// deleteTopics names the topics in the ways of both the old and the new versions.
func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	request := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: timeoutMillis}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return request
}

func deleteRefs(topics ...kmsg.DeleteTopicsRequestTopic) kmsg.Request {
	return &kmsg.DeleteTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

func grown(name string, count int32, partitions ...[]int32) kmsg.CreatePartitionsRequestTopic {
	topic := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range partitions {
		topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return topic
}

func createPartitions(topics ...kmsg.CreatePartitionsRequestTopic) kmsg.Request {
	return &kmsg.CreatePartitionsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

const (
	preferred = 0
	unclean   = 1
)

// elect asks for an election in some partitions of a topic, or everywhere if the topic is "".
func elect(kind int8, topic string, partitions ...int32) kmsg.Request {
	request := &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: timeoutMillis}
	if topic != "" {
		request.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: partitions}}
	}
	return request
}

func describeConfigs(resources ...resource) *kmsg.DescribeConfigsRequest {
	request := &kmsg.DescribeConfigsRequest{IncludeSynonyms: true}
	for _, of := range resources {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: of.kind, ResourceName: of.name})
	}
	return request
}

func describeKeys(of resource, keys ...string) kmsg.Request {
	request := describeConfigs(of)
	request.Resources[0].ConfigNames = keys
	return request
}

// replacing gives a resource keys and values in turn, and no others.
func replacing(of resource, pairs ...string) kmsg.AlterConfigsRequestResource {
	replaced := kmsg.AlterConfigsRequestResource{ResourceType: of.kind, ResourceName: of.name}
	for p := range slices.Chunk(pairs, 2) {
		replaced.Configs = append(replaced.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: p[0], Value: &p[1]})
	}
	return replaced
}

func alterConfigs(resources ...kmsg.AlterConfigsRequestResource) *kmsg.AlterConfigsRequest {
	return &kmsg.AlterConfigsRequest{Resources: resources}
}

type change = kmsg.IncrementalAlterConfigsRequestResourceConfig

func set(key, value string) change { return change{Name: key, Value: &value} }
func unset(key string) change      { return change{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete} }

func appended(key, value string) change {
	return change{Name: key, Op: kmsg.IncrementalAlterConfigOpAppend, Value: &value}
}

func subtracted(key, value string) change {
	return change{Name: key, Op: kmsg.IncrementalAlterConfigOpSubtract, Value: &value}
}

func changeConfigs(of resource, changes ...change) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: of.kind, ResourceName: of.name, Configs: changes},
	}}
}

func validateConfigs(of resource, changes ...change) kmsg.Request {
	request := changeConfigs(of, changes...)
	request.ValidateOnly = true
	return request
}

type featureUpdate = kmsg.UpdateFeaturesRequestFeatureUpdate

func upgrade(feature string, level int16) featureUpdate {
	return featureUpdate{Feature: feature, MaxVersionLevel: level, UpgradeType: 1}
}

func downgrade(feature string, level int16) featureUpdate {
	return featureUpdate{Feature: feature, MaxVersionLevel: level, UpgradeType: 2, AllowDowngrade: true}
}

func updateFeatures(updates ...featureUpdate) *kmsg.UpdateFeaturesRequest {
	return &kmsg.UpdateFeaturesRequest{FeatureUpdates: updates, TimeoutMillis: timeoutMillis}
}
