package coordination

import (
	"math"
	"strconv"
	"unicode/utf16"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
)

// UsualReplicas is what an internal topic grows to, unless its replication factor is set.
const UsualReplicas = 3

// PartitionFor returns the partition of an internal topic that holds a group or a transactional id. It is Kafka's
// choice, which tools rely on: Java's hash of the string, made positive.
func PartitionFor(id string, topic *image.TopicImage) int32 {
	var hash int32
	var units [2]uint16
	for _, r := range id {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % topic.PartitionCount()
}

// Leader returns the broker that coordinates an id, or [image.NoLeader]. The topic may be nil.
func Leader(id string, topic *image.TopicImage) int32 {
	if topic == nil || topic.PartitionCount() == 0 {
		return image.NoLeader
	}
	p, _ := topic.Partition(PartitionFor(id, topic))
	return p.Leader
}

// TopicSettings returns those of an internal topic. MQTT's go by the offsets', but all retained messages are in one partition,
// since every broker reads them all.
func TopicSettings(name string, node *config.Node) config.InternalTopic {
	settings := node.Groups.Topic
	switch name {
	case topicname.Transactions:
		settings = node.Transactions.Topic
	case topicname.Retained:
		settings.Partitions = 1
	}
	return settings
}

// NewTopic describes an internal topic, for a cluster that lacks it.
func NewTopic(name string, node *config.Node, cluster *image.ClusterImage) *nodepb.NewTopic {
	topic := &nodepb.NewTopic{Name: name}
	set := func(key, value string) {
		topic.Configs = append(topic.Configs, &nodepb.ConfigValue{Key: key, Value: &value})
	}
	settings, compression := TopicSettings(name, node), "producer"
	if name == topicname.Transactions {
		compression = "uncompressed"
		set("unclean.leader.election.enable", "false")
	}
	set("cleanup.policy", "compact")
	set("compression.type", compression)
	set("segment.bytes", strconv.Itoa(settings.SegmentBytes))
	if settings.MinISR > 0 {
		set("min.insync.replicas", strconv.Itoa(settings.MinISR))
	}
	if topic.Partitions, topic.ReplicationFactor = settings.Partitions, settings.Replicas; settings.Replicas == 0 {
		for range cluster.Brokers() {
			topic.ReplicationFactor = min(topic.ReplicationFactor+1, UsualReplicas)
		}
	}
	return topic
}
