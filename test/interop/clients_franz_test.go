package interop

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/interop/oracle"
)

type franzTests struct {
	*site
	admin *kadm.Client
}

func (s *site) testFranzGo(t *testing.T) {
	f := franzTests{s, kadm.NewClient(newFranzClient(t))}
	t.Run("cluster", f.testCluster)
	t.Run("topics", f.testTopics)
	t.Run("topic configs", f.testTopicConfigs)
	t.Run("broker configs", f.testBrokerConfigs)
	t.Run("elections", f.testElections)
}

func (f franzTests) testCluster(t *testing.T) {
	metadata, err := f.admin.BrokerMetadata(t.Context())
	require.NoError(t, err)
	assert.Equal(t, oracle.ClusterID, metadata.Cluster)
	assert.Contains(t, brokerIDs, metadata.Controller)
	assert.Equal(t, kadm.BrokerDetails{
		{NodeID: 4, Host: "127.0.0.1", Port: 19004, Rack: new("rack-4")},
		{NodeID: 5, Host: "127.0.0.1", Port: 19005, Rack: new("rack-5")},
		{NodeID: 6, Host: "127.0.0.1", Port: 19006},
	}, metadata.Brokers)

	versions, err := f.admin.ApiVersions(t.Context())
	require.NoError(t, err)
	for _, id := range brokerIDs {
		broker := versions[id]
		require.NoError(t, broker.Err)
		newest, _ := broker.KeyMaxVersion(kmsg.CreateTopics.Int16())
		assert.EqualValues(t, 7, newest)
	}

	updated, err := f.admin.UpdateFeatures(t.Context(), false, kadm.FeatureUpdate{Feature: "metadata.version", MaxVersionLevel: 33, UpgradeType: 1})
	assert.NoError(t, errors.Join(err, updated.Error()))
	updated, err = f.admin.UpdateFeatures(t.Context(), false, kadm.FeatureUpdate{Feature: "metadata.version", MaxVersionLevel: 999, UpgradeType: 1})
	assert.ErrorIs(t, errors.Join(err, updated.Error()), kerr.InvalidUpdateVersion)
}

func (f franzTests) testTopics(t *testing.T) {
	const topic = "franz-go-orders"
	ctx := t.Context()
	checked, err := f.admin.ValidateCreateTopics(ctx, 3, 2, nil, topic)
	require.NoError(t, errors.Join(err, checked.Error()))
	assert.Empty(t, f.layout(t, topic))

	created, err := f.admin.CreateTopic(ctx, 3, 2, map[string]*string{"retention.ms": new("600000")}, topic)
	require.NoError(t, err)
	assert.Equal(t, new("600000"), created.Configs["retention.ms"].Value)
	assert.Equal(t, settings{"retention.ms": "600000"}, f.topicSettings(t, topic))
	grown, err := f.admin.UpdatePartitions(ctx, 5, topic)
	require.NoError(t, errors.Join(err, grown.Error()))
	replicas := f.layout(t, topic)
	require.Len(t, replicas, 5)

	listed, err := f.admin.ListTopics(ctx)
	require.NoError(t, err)
	assert.Equal(t, created.ID, listed[topic].ID)
	require.Len(t, listed[topic].Partitions, 5)
	for i, partition := range listed[topic].Partitions.Sorted() {
		require.Len(t, partition.Replicas, 2)
		assert.Equal(t, replicas[i], partition.Replicas)
		assert.Equal(t, replicas[i][0], partition.Leader)
		assert.ElementsMatch(t, replicas[i], partition.ISR)
	}

	_, err = f.admin.CreateTopic(ctx, 1, 1, nil, topic)
	assert.ErrorIs(t, err, kerr.TopicAlreadyExists)
	_, err = f.admin.CreateTopic(ctx, 1, 4, nil, "franz-go-wide")
	assert.ErrorIs(t, err, kerr.InvalidReplicationFactor)
	_, err = f.admin.CreateTopic(ctx, 1, 1, nil, "no spaces")
	assert.ErrorIs(t, err, kerr.InvalidTopicException)
	grown, err = f.admin.UpdatePartitions(ctx, 2, topic)
	assert.ErrorIs(t, errors.Join(err, grown.Error()), kerr.InvalidPartitions)

	_, err = f.admin.DeleteTopic(ctx, topic)
	require.NoError(t, err)
	assert.Empty(t, f.layout(t, topic))
	_, err = f.admin.DeleteTopic(ctx, topic)
	assert.ErrorIs(t, err, kerr.UnknownTopicOrPartition)
}

// alterError returns the error of a change to one resource's configs.
func alterError(responses kadm.AlterConfigsResponses, err error) error {
	if err != nil || len(responses) != 1 {
		return errors.Join(fmt.Errorf("%d responses", len(responses)), err)
	}
	return responses[0].Err
}

// sourced returns the configs of one resource as "key=value SOURCE".
func sourced(t *testing.T, resources kadm.ResourceConfigs) (configs []string) {
	require.Len(t, resources, 1)
	require.NoError(t, resources[0].Err)
	for _, config := range resources[0].Configs {
		configs = append(configs, fmt.Sprintf("%s=%s %s", config.Key, config.MaybeValue(), config.Source))
	}
	return configs
}

func (f franzTests) testTopicConfigs(t *testing.T) {
	const topic = "franz-go-tuned"
	ctx := t.Context()
	f.create(t, topic, brokerIDs)
	require.NoError(t, alterError(f.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{
		{Op: kadm.SetConfig, Name: "retention.ms", Value: new("600000")},
		{Op: kadm.AppendConfig, Name: "cleanup.policy", Value: new("compact")},
	}, topic)))
	assert.Equal(t, settings{"retention.ms": "600000", "cleanup.policy": "delete,compact"}, f.topicSettings(t, topic))
	described, err := f.admin.DescribeTopicConfigs(ctx, topic)
	require.NoError(t, err)
	assert.Subset(t, sourced(t, described), []string{
		"retention.ms=600000 DYNAMIC_TOPIC_CONFIG", "file.delete.delay.ms=1000 STATIC_BROKER_CONFIG", "compression.type=producer DEFAULT_CONFIG",
	})
	resources, err := f.admin.ListConfigResources(ctx, kmsg.ConfigResourceTypeTopic)
	require.NoError(t, errors.Join(err, resources.Err))
	assert.Contains(t, resources.Names(), topic)

	require.NoError(t, alterError(f.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{
		{Op: kadm.DeleteConfig, Name: "retention.ms"}, {Op: kadm.SubtractConfig, Name: "cleanup.policy", Value: new("delete")},
	}, topic)))
	replacement := []kadm.AlterConfig{{Name: "segment.ms", Value: new("3600000")}}
	require.NoError(t, alterError(f.admin.ValidateAlterTopicConfigsState(ctx, replacement, topic)))
	assert.Equal(t, settings{"cleanup.policy": "compact"}, f.topicSettings(t, topic))
	require.NoError(t, alterError(f.admin.AlterTopicConfigsState(ctx, replacement, topic)))
	assert.Equal(t, settings{"segment.ms": "3600000"}, f.topicSettings(t, topic))

	bad := []kadm.AlterConfig{{Name: "retention.ms", Value: new("soon")}}
	assert.ErrorIs(t, alterError(f.admin.AlterTopicConfigs(ctx, bad, topic)), kerr.InvalidConfig)
	assert.ErrorIs(t, alterError(f.admin.AlterTopicConfigs(ctx, replacement, "unknown")), kerr.UnknownTopicOrPartition)
}

func (f franzTests) testBrokerConfigs(t *testing.T) {
	ctx := t.Context()
	require.NoError(t, alterError(f.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "message.max.bytes", Value: new("2000000")}}, 5)))
	assert.Equal(t, settings{"message.max.bytes": "2000000"}, f.brokerSettings(t, 5))
	described, err := f.admin.DescribeBrokerConfigs(ctx, 5)
	require.NoError(t, err)
	assert.Subset(t, sourced(t, described), []string{
		"message.max.bytes=2000000 DYNAMIC_BROKER_CONFIG", "broker.rack=rack-5 STATIC_BROKER_CONFIG", "ssl.keystore.password= STATIC_BROKER_CONFIG",
	})
	assert.ErrorIs(t, alterError(f.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "node.id", Value: new("9")}}, 5)), kerr.InvalidRequest)
	require.NoError(t, alterError(f.admin.AlterBrokerConfigsState(ctx, nil, 5)))
	assert.Empty(t, f.brokerSettings(t, 5))
}

func (f franzTests) testElections(t *testing.T) {
	const topic = "franz-go-displaced"
	for _, want := range []error{nil, kerr.ElectionNotNeeded} {
		results, err := f.admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {1: {}}})
		require.NoError(t, err)
		require.Contains(t, results[topic], int32(1))
		assert.ErrorIs(t, results[topic][1].Err, want)
		assert.Equal(t, []int32{4, 6, 4}, f.leaders(t, topic))
	}
}
