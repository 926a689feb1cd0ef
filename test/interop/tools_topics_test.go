package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (k *tools) testTopicCommand(t *testing.T) {
	topics := k.tool("TopicCommand", viaBroker)

	topics.prints(t, "--create --topic cli-orders --partitions 3 --replication-factor 3 "+
		"--config retention.ms=600000 --config cleanup.policy=compact", "Created topic cli-orders.")
	assert.ElementsMatch(t, brokerIDs, k.leaders(t, "cli-orders"))
	assert.Equal(t, settings{"retention.ms": "600000", "cleanup.policy": "compact"}, k.topicSettings(t, "cli-orders"))
	described := topics.succeeds(t, "--describe --topic cli-orders")
	assert.Regexp(t, `^Topic: cli-orders\tTopicId: [\w-]{22}\tPartitionCount: 3\tReplicationFactor: 3\t`, described)
	assert.ElementsMatch(t, []string{ // all that is not Kafka's default, be it from the topic or the broker's file
		"retention.ms=600000", "cleanup.policy=compact", "min.insync.replicas=2", "segment.bytes=1073741824", "file.delete.delay.ms=1000",
	}, captures(`([\w.]+=\w+)`, described))

	topics.prints(t, "--create --topic cli-placed --replica-assignment 5:4,6:5", "Created topic cli-placed.")
	topics.prints(t, "--alter --topic cli-placed --partitions 3 --replica-assignment 5:4,6:5,4:6")
	assert.Equal(t, layout{{5, 4}, {6, 5}, {4, 6}}, k.layout(t, "cli-placed"))
	described = topics.succeeds(t, "--describe --topic cli-placed")
	require.Len(t, lines(described), 4)
	assert.Equal(t, []string{
		"Topic: cli-placed Partition: 0 Leader: 5 Replicas: 5,4 Isr: 5,4 Elr: LastKnownElr:",
		"Topic: cli-placed Partition: 1 Leader: 6 Replicas: 6,5 Isr: 6,5 Elr: LastKnownElr:",
		"Topic: cli-placed Partition: 2 Leader: 4 Replicas: 4,6 Isr: 4,6 Elr: LastKnownElr:",
	}, lines(described)[1:])
	byID := topics.succeeds(t, "--describe --topic-id="+captures(`TopicId: (\S+)`, described)[0])
	assert.Equal(t, captures(`(Topic: \S+\tPartition: .*Isr: \S+)`, described), captures(`(Topic: \S+\tPartition: .*Isr: \S+)`, byID))

	topics.prints(t, "--alter --topic cli-orders --partitions 5")
	topics.prints(t, "--list --topic cli-.*", "cli-orders", "cli-placed")
	assert.Subset(t, lines(topics.succeeds(t, "--list")), []string{"cli-orders", "cli-placed", markerTopic})

	topics.fails(t, "--create --topic cli-orders", "TopicExistsException")
	topics.prints(t, "--create --topic cli-orders --if-not-exists")
	topics.fails(t, "--alter --topic cli-orders --partitions 2", "InvalidPartitionsException")
	assert.Len(t, k.layout(t, "cli-orders"), 5)
	topics.fails(t, "--create --topic cli-bad --replication-factor 4", "InvalidReplicationFactorException")
	topics.fails(t, "--create --topic cli-bad --replica-assignment 4:9", "InvalidReplicaAssignmentException")
	topics.fails(t, "--create --topic cli-bad --config min.cleanable.dirty.ratio=7", "min.cleanable.dirty.ratio")
	topics.fails(t, "--create --topic cli-b@d", "InvalidTopicException")
	for _, action := range []string{"--describe", "--delete", "--alter --partitions 2"} {
		topics.fails(t, action+" --topic cli-bad", "Topic 'cli-bad' does not exist")
	}

	topics.prints(t, "--delete --topic cli-.*")
	assert.Empty(t, k.layout(t, "cli-orders"))
	topics.prints(t, "--list --topic cli-.*")
}

// testPaging describes more than the 2000 partitions that fit in one answer to DescribeTopicPartitions.
func (k *tools) testPaging(t *testing.T) {
	topics := k.tool("TopicCommand", viaBroker)
	var want []string
	for _, topic := range []struct {
		name       string
		partitions int
	}{{"paged-a", 2050}, {"paged-b", 3}} {
		topics.succeeds(t, fmt.Sprintf("--create --topic %s --partitions %d --replication-factor 1", topic.name, topic.partitions))
		for partition, leader := range k.leaders(t, topic.name) {
			want = append(want, fmt.Sprintf("%s\tPartition: %d\tLeader: %d", topic.name, partition, leader))
		}
	}
	require.Len(t, want, 2053)
	for _, limit := range []string{"", "--partition-size-limit-per-response 700"} {
		described := topics.succeeds(t, "--describe --topic paged-.* "+limit)
		assert.ElementsMatch(t, []string{"2050", "3"}, captures(`PartitionCount: (\d+)`, described))
		assert.ElementsMatch(t, want, captures(`(\S+\tPartition: \d+\tLeader: \d+)`, described))
	}
}

func (k *tools) testLeaderElectionCommand(t *testing.T) {
	const topic, elected = "tools-displaced", "Successfully completed leader election (PREFERRED) for partitions "
	elect := k.tool("LeaderElectionCommand", viaBroker, "--election-type preferred")

	elect.prints(t, "--topic "+topic+" --partition 0", elected+topic+"-0")
	assert.Equal(t, []int32{6, 4, 4}, k.leaders(t, topic))
	elect.prints(t, "--topic "+topic+" --partition 0", "Valid replica already elected for partitions "+topic+"-0")

	elect.prints(t, "--path-to-json-file testdata/election.json", elected+topic+"-1")
	assert.Equal(t, []int32{6, 6, 4}, k.leaders(t, topic))

	output := elect.succeeds(t, "--all-topic-partitions")
	assert.True(t, strings.HasPrefix(output, elected), output)
	assert.Equal(t, []string{"2"}, captures(topic+`-(\d)`, output))
	assert.Equal(t, []int32{6, 6, 6}, k.leaders(t, topic))

	elect.fails(t, "--topic unknown --partition 0", "UnknownTopicOrPartitionException")
}

func (k *tools) testOutage(t *testing.T) {
	topics := k.tool("TopicCommand", viaBroker, "--describe --topic outage")
	cluster := k.tool("ClusterTool")
	k.create(t, "outage", []int32{4, 5}, []int32{6, 5})
	k.create(t, "outage-single", []int32{6}, []int32{4})
	topics.prints(t, "--under-replicated-partitions")

	k.stopBroker(t)
	const degraded = "Topic: outage Partition: 1 Leader: 5 Replicas: 6,5 Isr: 5 Elr: 6 LastKnownElr:"
	topics.prints(t, "--under-replicated-partitions", degraded)
	topics.prints(t, "--under-min-isr-partitions", degraded)
	topics.prints(t, "--at-min-isr-partitions", "Topic: outage Partition: 0 Leader: 4 Replicas: 4,5 Isr: 4,5 Elr: LastKnownElr:")
	topics.prints(t, "--unavailable-partitions")
	t.Run("a partition with no leader", func(t *testing.T) {
		want := "Topic: outage-single Partition: 0 Leader: none Replicas: 6 Isr: Elr: 6 LastKnownElr:"
		if *againstKafka {
			want += " 6" // see "No replica is known to be complete" in docs/differences.md
		}
		k.tool("TopicCommand", viaBroker).prints(t, "--describe --topic outage-single --unavailable-partitions", want)
	})

	elect := k.tool("LeaderElectionCommand", viaBroker)
	elect.fails(t, "--election-type preferred --topic outage --partition 1", "PreferredLeaderNotAvailableException")
	elect.fails(t, "--election-type unclean --topic outage-single --partition 0", "EligibleLeadersNotAvailableException")

	const heading = "ID HOST PORT RACK STATE ENDPOINT_TYPE"
	serving := []string{heading, "4 127.0.0.1 19004 rack-4 unfenced broker", "5 127.0.0.1 19005 rack-5 unfenced broker"}
	cluster.prints(t, "list-endpoints "+viaBroker, serving...)
	cluster.prints(t, "list-endpoints --include-fenced-brokers "+viaBroker, append(serving, "6 127.0.0.1 19006 null fenced broker")...)
	cluster.prints(t, "unregister --id 6 "+viaBroker, "Broker 6 is no longer registered.")
	cluster.prints(t, "list-endpoints --include-fenced-brokers "+viaBroker, serving...)
	for _, via := range everyWay {
		cluster.fails(t, "unregister --id 6 "+via, "BrokerIdNotRegisteredException")
	}

	k.restartBroker(t)
	topics.prints(t, "--under-replicated-partitions")
	assert.Equal(t, []int32{6, 4}, k.leaders(t, "outage-single"))
}
