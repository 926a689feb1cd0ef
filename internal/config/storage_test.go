package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
)

// topicValues returns what applies to a topic with no settings of its own, on a node with these lines.
func topicValues(t *testing.T, lines string, replicas int) map[string]string {
	t.Helper()
	resolver := configdef.Resolver{Configs: image.Empty().Configs(), Static: load(t, combined+lines).Settings}
	values := map[string]string{}
	for _, entry := range resolver.Topic(nil, replicas) {
		if entry.Value != nil {
			values[entry.Key] = *entry.Value
		}
	}
	return values
}

func TestFormLogDirOrLogDirsOrNoneOrRelative(t *testing.T) {
	base := t.TempDir()
	t.Chdir(base)
	a, b := filepath.Join(base, "a"), filepath.Join(base, "b")
	fallback, err := filepath.Abs("/tmp/kafka-logs")
	require.NoError(t, err)
	for file, want := range map[string][]any{
		combined:                  {[]string{fallback}, fallback},
		combined + "log.dirs=a,a": {[]string{a}, a},
		combined + "log.dir=a":    {[]string{a}, a},
		combined + "log.dirs=./b/, a,\nlog.dir=c":     {[]string{b, a}, b},
		combined + "log.dirs=a\nmetadata.log.dir=b":   {[]string{a}, b},
		combined + "log.dirs=a,b\nmetadata.log.dir=b": {[]string{a, b}, b},
		controllerOnly + "log.dirs=a,b":               {[]string(nil), a},
	} {
		node := load(t, file)
		assert.Equal(t, want, []any{node.LogDirs, node.MetadataDir}, file)
	}
	assert.NoDirExists(t, a)
	assert.Equal(t, []string{"log.dir has no effect, because log.dirs is set"}, load(t, combined+"log.dirs=a\nlog.dir=b").Warnings)
	refusals(t, map[string]string{combined + "log.dirs=a,./a/": `twice`, combined + `log.dirs="/data"`: `without quotation marks`})
}

func TestFormTopicDefaultsUnderOtherNames(t *testing.T) {
	for _, test := range []struct{ key, value, topicKey, want string }{
		{"log.retention.hours", "2", "retention.ms", "7200000"},
		{"log.retention.bytes", "1073741824", "retention.bytes", "1073741824"},
		{"log.segment.bytes", "1048576", "segment.bytes", "1048576"},
		{"message.max.bytes", "200000000", "max.message.bytes", "200000000"},
	} {
		assert.Empty(t, load(t, combined+test.key+"="+test.value).Warnings)
		assert.Equal(t, test.want, topicValues(t, test.key+"="+test.value, 1)[test.topicKey])
		assert.Contains(t, refusal(t, combined+test.key+"=1g"), test.key)
	}
	keptWithoutEffect(t, otherLogs, "log.preallocate", "true")
	const minutes = "log.retention.minutes=3\nlog.retention.hours=2\n"
	assert.Equal(t, "180000", topicValues(t, minutes, 1)["retention.ms"])
	assert.Equal(t, "4", topicValues(t, "log.retention.ms=4\n"+minutes, 1)["retention.ms"])
}

func TestFormFlushIntervalOfNever(t *testing.T) {
	const key, never = "log.flush.interval.messages", "9223372036854775807"
	assert.Empty(t, load(t, combined+key+"="+never).Warnings)
	assert.Equal(t, never, topicValues(t, key+"="+never, 1)["flush.messages"])
	assert.Contains(t, refusal(t, combined+key+"=9223372036854775808"), key)
}

func TestFormOffsetsTopicWithOneReplicaAndOnePartition(t *testing.T) {
	node := load(t, combined+"offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1")
	assert.Empty(t, node.Warnings)
	assert.Equal(t, InternalTopic{Partitions: 1, Replicas: 1, SegmentBytes: 100 << 20}, node.Groups.Topic)
	for _, key := range []string{"offsets.topic.replication.factor", "offsets.topic.num.partitions"} {
		assert.Regexp(t, key+".*from 1 to", refusal(t, combined+key+"=0"))
	}
}

func TestFormTwoReplicasAndNoMinISR(t *testing.T) {
	const line = "default.replication.factor=2"
	node := load(t, combined+line)
	assert.Equal(t, []int32{2, 0}, []int32{node.ReplicationFactor, node.MinISR})
	assert.Equal(t, "1", topicValues(t, line, 2)["min.insync.replicas"])
	partition := image.Partition{}
	partition.Replicas = image.BrokerListOf(1, 2)
	assert.Equal(t, 1, image.Empty().MinISR("orders", partition))
}

func TestFormShareGroups(t *testing.T) {
	node := load(t, combined+`group.coordinator.rebalance.protocols=classic,consumer,share
share.coordinator.state.topic.replication.factor=1
share.coordinator.threads=1
group.share.max.size=10`)
	assert.Equal(t, []string{"balsa has no share groups, so what these keys say of them has no effect: " +
		"group.coordinator.rebalance.protocols, group.share.max.size, share.coordinator.state.topic.replication.factor, " +
		"share.coordinator.threads"}, node.Warnings)
	keptWithoutEffect(t, otherState, keyProtocols, "classic,consumer")
}

func TestFormRackAwareReplicaSelector(t *testing.T) {
	node := load(t, combined+keyReplicaSelector+"="+rackAwareSelector)
	assert.True(t, node.RackAwareReads)
	assert.Empty(t, node.Warnings)
	assert.False(t, load(t, combined).RackAwareReads)
	keptWithoutEffect(t, jvmOnly, keyReplicaSelector, "com.example.NearestSelector")
	for _, class := range []string{"RackAwareReplicaSelector", "org.apache.kafka.common.replica.RackAwareSelector"} {
		assert.Contains(t, refusal(t, combined+keyReplicaSelector+"="+class), "want "+rackAwareSelector)
	}
}

func TestFormThreadCounts(t *testing.T) {
	node := load(t, combined+"num.io.threads=4\nnum.io.threads=8\nnum.network.threads=3\nnum.recovery.threads.per.data.dir=1")
	assert.Equal(t, []string{jvmOnly.warning + ": num.io.threads, num.network.threads, num.recovery.threads.per.data.dir"}, node.Warnings)
}

func TestFormRemovedKeys(t *testing.T) {
	node := load(t, combined+`reserved.broker.max.id=65536
advertised.host.name=old
zookeeper.connection.timeout.ms=6000
zookeeper.session.timeout.ms=6000`, "KAFKA_PORT=19092")
	require.Len(t, node.Warnings, 1)
	assert.Regexp(t, `^ignoring keys that Kafka has removed: advertised.host.name \(.*line 7\), port \(variable KAFKA_PORT\), `+
		`reserved.broker.max.id .*, zookeeper.connection.timeout.ms .*, zookeeper.session.timeout.ms `, node.Warnings[0])
	assert.Equal(t, load(t, combined).Listeners, node.Listeners)
	for _, def := range configdef.BrokerKeys() {
		assert.NotRegexp(t, removedKeys, def.Key)
	}
}

func TestFormForeignOrMisspeltKeys(t *testing.T) {
	node := load(t, combined+"confluent.license.topic.replication.factor=hunter2\nlog4j.rootLogger=hunter2\nlogs.dir=/hunter2")
	require.Len(t, node.Warnings, 1)
	assert.Regexp(t, `neither.*: confluent.license.topic.replication.factor \(.*line 6\), log4j.rootLogger \(.*line 7\), `+
		`logs.dir \(.*line 8\) \[did you mean log.dir\?]$`, node.Warnings[0])
	assert.Len(t, node.UnknownKeys, 3)
	assert.NotContains(t, strings.Join(node.Warnings, "\n"), "hunter2")
	assert.Equal(t, "kafka-logs", filepath.Base(node.MetadataDir), "logs.dir is not log.dir")
}

func TestFormGroupsOfTheConsumerProtocol(t *testing.T) {
	node := load(t, combined+`group.consumer.heartbeat.interval.ms=100
group.consumer.min.heartbeat.interval.ms=100
group.consumer.migration.policy=UPGRADE
group.consumer.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor, uniform`)
	assert.Empty(t, node.Warnings)
	assert.Equal(t, 100*time.Millisecond, node.Groups.ConsumerHeartbeat.Usual)
	assert.Equal(t, []any{true, false, []string{"range", "uniform"}}, []any{node.Groups.Upgrade, node.Groups.Downgrade, node.Groups.Assignors})
	assert.Contains(t, refusal(t, combined+"group.consumer.assignors=com.example.Mine"), "loads no Java classes")
	assert.Contains(t, refusal(t, combined+"group.max.session.timeout.ms=100"), "at least group.min.session.timeout.ms")
}
