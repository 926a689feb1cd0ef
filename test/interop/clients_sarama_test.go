package interop

import (
	"fmt"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type saramaTests struct {
	*site
	admin sarama.ClusterAdmin
	// prefix begins the names of topics.
	prefix string
}

// testSarama runs twice, for sarama picks the versions of its requests by a setting.
func (s *site) testSarama(t *testing.T) {
	for name, version := range map[string]sarama.KafkaVersion{"default": sarama.DefaultVersion, "newest": sarama.MaxVersion} {
		t.Run(name, func(t *testing.T) {
			config := sarama.NewConfig()
			config.Version = version
			admin, err := sarama.NewClusterAdmin([]string{bootstrap}, config)
			require.NoError(t, err)
			defer admin.Close()
			m := saramaTests{s, admin, "sarama-" + name}
			t.Run("cluster", m.testCluster)
			t.Run("topics", m.testTopics)
			t.Run("topic configs", m.testTopicConfigs)
			t.Run("broker configs", m.testBrokerConfigs)
			t.Run("elections", m.testElections)
		})
	}
}

func (m saramaTests) testCluster(t *testing.T) {
	brokers, controller, err := m.admin.DescribeCluster()
	require.NoError(t, err)
	assert.Contains(t, brokerIDs, controller)
	var described []string
	for _, broker := range brokers {
		described = append(described, fmt.Sprintf("%d %s %q", broker.ID(), broker.Addr(), broker.Rack()))
	}
	assert.ElementsMatch(t, []string{`4 127.0.0.1:19004 "rack-4"`, `5 127.0.0.1:19005 "rack-5"`, `6 127.0.0.1:19006 ""`}, described)

	results, err := m.admin.UpdateFeatures([]sarama.FeatureUpdate{{Feature: "metadata.version", MaxVersionLevel: 33}})
	require.NoError(t, err)
	require.Len(t, results, 1)
	assert.Equal(t, sarama.ErrNoError, results[0].ErrorCode)
	_, err = m.admin.UpdateFeatures([]sarama.FeatureUpdate{{Feature: "metadata.version", MaxVersionLevel: 999}})
	assert.ErrorIs(t, err, sarama.ErrInvalidUpdateVersion)
}

func (m saramaTests) testTopics(t *testing.T) {
	topic := m.prefix + "-orders"
	detail := &sarama.TopicDetail{
		NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: map[int32][]int32{0: {5, 4}, 1: {6, 5}},
		ConfigEntries: map[string]*string{"retention.ms": new("600000")},
	}
	require.NoError(t, m.admin.CreateTopic(topic, detail, true))
	assert.Empty(t, m.layout(t, topic))
	require.NoError(t, m.admin.CreateTopic(topic, detail, false))
	require.NoError(t, m.admin.CreatePartitions(topic, 3, layout{{4, 6}}, false))
	replicas := layout{{5, 4}, {6, 5}, {4, 6}}
	assert.Equal(t, replicas, m.layout(t, topic))

	listed, err := m.admin.ListTopics()
	require.NoError(t, err)
	assert.Equal(t, map[int32][]int32{0: {5, 4}, 1: {6, 5}, 2: {4, 6}}, listed[topic].ReplicaAssignment)
	assert.Equal(t, new("600000"), listed[topic].ConfigEntries["retention.ms"])
	assert.NotContains(t, listed[topic].ConfigEntries, "compression.type")
	described, err := m.admin.DescribeTopics([]string{topic})
	require.NoError(t, err)
	require.Len(t, described, 1)
	require.Len(t, described[0].Partitions, 3)
	for _, partition := range described[0].Partitions {
		assert.Equal(t, replicas[partition.ID][0], partition.Leader)
		assert.ElementsMatch(t, replicas[partition.ID], partition.Isr)
	}

	assert.ErrorIs(t, m.admin.CreateTopic(topic, detail, false), sarama.ErrTopicAlreadyExists)
	assert.ErrorIs(t, m.admin.CreateTopic("no spaces", detail, false), sarama.ErrInvalidTopic)
	assert.ErrorIs(t, m.admin.CreateTopic(m.prefix+"-wide", &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 4}, false),
		sarama.ErrInvalidReplicationFactor)
	assert.ErrorIs(t, m.admin.CreatePartitions(topic, 2, nil, false), sarama.ErrInvalidPartitions)

	require.NoError(t, m.admin.DeleteTopic(topic))
	assert.Empty(t, m.layout(t, topic))
	assert.ErrorIs(t, m.admin.DeleteTopic(topic), sarama.ErrUnknownTopicOrPartition)
	described, err = m.admin.DescribeTopics([]string{topic})
	require.NoError(t, err)
	require.Len(t, described, 1)
	assert.Equal(t, sarama.ErrUnknownTopicOrPartition, described[0].Err)
}

// describe returns the configs of one resource as "key=value Source".
func (m saramaTests) describe(t *testing.T, kind sarama.ConfigResourceType, name string) (configs []string) {
	results, err := m.admin.DescribeConfigs([]*sarama.ConfigResource{{Type: kind, Name: name}}, sarama.DescribeConfigsOptions{})
	require.NoError(t, err)
	require.Len(t, results, 1)
	for _, entry := range results[0].Configs {
		configs = append(configs, fmt.Sprintf("%s=%s %s", entry.Name, entry.Value, entry.Source))
	}
	return configs
}

type saramaChanges = map[string]sarama.IncrementalAlterConfigsEntry

func (m saramaTests) testTopicConfigs(t *testing.T) {
	topic := m.prefix + "-tuned"
	m.create(t, topic, brokerIDs)
	changes := saramaChanges{
		"retention.ms":   {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("600000")},
		"cleanup.policy": {Operation: sarama.IncrementalAlterConfigsOperationAppend, Value: new("compact")},
	}
	require.NoError(t, m.admin.IncrementalAlterConfig(sarama.TopicResource, topic, changes, false))
	assert.Equal(t, settings{"retention.ms": "600000", "cleanup.policy": "delete,compact"}, m.topicSettings(t, topic))
	assert.Subset(t, m.describe(t, sarama.TopicResource, topic),
		[]string{"retention.ms=600000 Topic", "file.delete.delay.ms=1000 StaticBroker", "compression.type=producer Default"})

	require.NoError(t, m.admin.AlterConfig(sarama.TopicResource, topic, map[string]*string{"segment.ms": new("3600000")}, false))
	assert.Equal(t, settings{"segment.ms": "3600000"}, m.topicSettings(t, topic))

	assert.ErrorIs(t, m.admin.IncrementalAlterConfig(sarama.TopicResource, topic, saramaChanges{"retention.ms": {Value: new("soon")}}, false),
		sarama.ErrInvalidConfig)
	assert.ErrorIs(t, m.admin.IncrementalAlterConfig(sarama.TopicResource, "unknown", changes, false), sarama.ErrUnknownTopicOrPartition)
}

func (m saramaTests) testBrokerConfigs(t *testing.T) {
	alter := func(changes saramaChanges) error {
		return m.admin.IncrementalAlterConfig(sarama.BrokerResource, "5", changes, false)
	}
	require.NoError(t, alter(saramaChanges{"message.max.bytes": {Value: new("2000000")}}))
	assert.Equal(t, settings{"message.max.bytes": "2000000"}, m.brokerSettings(t, 5))
	assert.Subset(t, m.describe(t, sarama.BrokerResource, "5"),
		[]string{"message.max.bytes=2000000 DynamicBroker", "broker.rack=rack-5 StaticBroker", "ssl.keystore.password= StaticBroker"})
	assert.ErrorIs(t, alter(saramaChanges{"node.id": {Value: new("9")}}), sarama.ErrInvalidRequest)
	require.NoError(t, alter(saramaChanges{"message.max.bytes": {Operation: sarama.IncrementalAlterConfigsOperationDelete}}))
	assert.Empty(t, m.brokerSettings(t, 5))
}

func (m saramaTests) testElections(t *testing.T) {
	topic := m.prefix + "-displaced"
	for _, want := range []sarama.KError{sarama.ErrNoError, sarama.ErrElectionNotNeeded} {
		results, err := m.admin.ElectLeaders(sarama.PreferredElection, map[string][]int32{topic: {1}})
		require.NoError(t, err)
		require.Contains(t, results[topic], int32(1))
		assert.Equal(t, want, results[topic][1].ErrorCode)
		assert.Equal(t, []int32{4, 6, 4}, m.leaders(t, topic))
	}
}
