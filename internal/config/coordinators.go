package config

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/balsa/balsa/internal/configdef"
)

// Groups is the settings of the group coordinator.
type Groups struct {
	InitialDelay time.Duration // group.initial.rebalance.delay.ms; 3 s
	// ClassicSession has no Usual, since a classic member names its own.
	ClassicSession Allowed // group.min.session.timeout.ms, group.max.session.timeout.ms; 6 s to 30 min
	ClassicMaxSize int     // group.max.size

	ConsumerSession   Allowed  // group.consumer.session.timeout.ms, with min and max; 45 s, from 45 s to 60 s
	ConsumerHeartbeat Allowed  // group.consumer.heartbeat.interval.ms, with min and max; 5 s, from 5 s to 15 s
	ConsumerMaxSize   int      // group.consumer.max.size
	Assignors         []string // group.consumer.assignors; uniform, range
	// Upgrade lets a group that has members move to the consumer protocol, and Downgrade back.
	Upgrade, Downgrade bool // group.consumer.migration.policy; both

	MaxMetadataBytes  int           // offset.metadata.max.bytes; 4,096
	CommitTimeout     time.Duration // offsets.commit.timeout.ms; 5 s
	RetentionMinutes  int64         // offsets.retention.minutes; 7 days
	RetentionInterval time.Duration // offsets.retention.check.interval.ms; 10 min
	Topic             InternalTopic // offsets.topic.*
}

// Transactions is the settings of the transaction coordinator.
type Transactions struct {
	MaxTimeout   time.Duration // transaction.max.timeout.ms; 15 min
	IDExpiration time.Duration // transactional.id.expiration.ms; 7 days
	Topic        InternalTopic // transaction.state.log.*
}

// InternalTopic is how a coordinator's topic is created. Replicas and MinISR are 0 unless they were set.
type InternalTopic struct {
	Partitions, Replicas int32
	MinISR, SegmentBytes int
}

// Allowed is a length of time, and the bounds on what a group or a member may choose instead.
type Allowed struct{ Usual, Min, Max time.Duration }

// Contains reports whether a choice is within the bounds.
func (a Allowed) Contains(d time.Duration) bool { return a.Min <= d && d <= a.Max }

// The assignors of the consumer protocol.
const (
	UniformAssignor = "uniform"
	RangeAssignor   = "range"
)

const (
	noLimit           = "2147483647"
	leastSegmentBytes = 1 << 20
)

var coordinatorKeys = []key{
	{"group.initial.rebalance.delay.ms", configdef.Int, "3000", millis(0, func(n *Node) *time.Duration { return &n.Groups.InitialDelay }),
		help{table: "Groups", meaning: "How long a classic group that was empty waits for more members. `balsa dev` sets 0"}},
	{"group.min.session.timeout.ms", configdef.Int, "6000", millis(0, func(n *Node) *time.Duration { return &n.Groups.ClassicSession.Min }),
		help{meaning: "The shortest session that a classic member may ask for"}},
	{"group.max.session.timeout.ms", configdef.Int, "1800000", millis(1, func(n *Node) *time.Duration { return &n.Groups.ClassicSession.Max }),
		help{meaning: "The longest"}},
	{"group.max.size", configdef.Int, noLimit, number(1, math.MaxInt32, func(n *Node) *int { return &n.Groups.ClassicMaxSize }),
		help{meaning: "The most members of a classic group"}},
	{"group.consumer.session.timeout.ms", configdef.Int, "45000", millis(1, func(n *Node) *time.Duration { return &n.Groups.ConsumerSession.Usual }),
		help{meaning: "How long a member of the consumer protocol may be silent"}},
	{"group.consumer.min.session.timeout.ms", configdef.Int, "45000",
		millis(1, func(n *Node) *time.Duration { return &n.Groups.ConsumerSession.Min }),
		help{meaning: "The least that this, or a group's own value, may be"}},
	{"group.consumer.max.session.timeout.ms", configdef.Int, "60000",
		millis(1, func(n *Node) *time.Duration { return &n.Groups.ConsumerSession.Max }),
		help{meaning: "The most"}},
	{"group.consumer.heartbeat.interval.ms", configdef.Int, "5000", millis(1, func(n *Node) *time.Duration { return &n.Groups.ConsumerHeartbeat.Usual }),
		help{meaning: "How often such a member reports, and so hears of changes"}},
	{"group.consumer.min.heartbeat.interval.ms", configdef.Int, "5000",
		millis(1, func(n *Node) *time.Duration { return &n.Groups.ConsumerHeartbeat.Min }),
		help{meaning: "The least that this, or a group's own value, may be"}},
	{"group.consumer.max.heartbeat.interval.ms", configdef.Int, "15000",
		millis(1, func(n *Node) *time.Duration { return &n.Groups.ConsumerHeartbeat.Max }),
		help{meaning: "The most"}},
	{"group.consumer.max.size", configdef.Int, noLimit, number(1, math.MaxInt32, func(n *Node) *int { return &n.Groups.ConsumerMaxSize }),
		help{meaning: "The most members of such a group"}},
	{"group.consumer.assignors", configdef.List, "uniform,range", readAssignors,
		help{meaning: "Those that members may ask for. The first is the default"}},
	{"group.consumer.migration.policy", configdef.String, "bidirectional", readMigrationPolicy,
		help{meaning: "Which way a group with members may change its protocol: also `upgrade`, `downgrade` or `disabled`"}},

	{"offset.metadata.max.bytes", configdef.Int, "4096", number(0, math.MaxInt32, func(n *Node) *int { return &n.Groups.MaxMetadataBytes }),
		help{meaning: "The most text beside a committed offset; at most 32,767 counts"}},
	{"offsets.commit.timeout.ms", configdef.Int, "5000", millis(1, func(n *Node) *time.Duration { return &n.Groups.CommitTimeout }),
		help{meaning: "How long an answer waits for the group's state to be replicated"}},
	{"offsets.retention.minutes", configdef.Int, "10080", number(1, math.MaxInt32, func(n *Node) *int64 { return &n.Groups.RetentionMinutes }),
		help{meaning: "How long an offset is kept that no member needs"}},
	{"offsets.retention.check.interval.ms", configdef.Long, "600000",
		millis(1, func(n *Node) *time.Duration { return &n.Groups.RetentionInterval }),
		help{meaning: "How often that is looked at"}},
	{"offsets.topic.num.partitions", configdef.Int, "50", number(1, math.MaxInt32, func(n *Node) *int32 { return &n.Groups.Topic.Partitions }),
		help{meaning: "For the creation of `__consumer_offsets` and `__mqtt_sessions`. The next two are for `__mqtt_retained` as well"}},
	{"offsets.topic.replication.factor", configdef.Short, "", number(1, math.MaxInt16, func(n *Node) *int32 { return &n.Groups.Topic.Replicas }),
		help{unset: "grows to 3", meaning: "If it is set, the topic waits for that many brokers, and never grows"}},
	{"offsets.topic.segment.bytes", configdef.Int, "104857600",
		number(leastSegmentBytes, math.MaxInt32, func(n *Node) *int { return &n.Groups.Topic.SegmentBytes }),
		help{meaning: "Its `segment.bytes`; at least 1 MiB"}},

	{"transaction.max.timeout.ms", configdef.Int, "900000", millis(1, func(n *Node) *time.Duration { return &n.Transactions.MaxTimeout }),
		help{table: "Transactions", meaning: "The longest timeout that a producer may ask for"}},
	{"transactional.id.expiration.ms", configdef.Int, "604800000",
		millis(1, func(n *Node) *time.Duration { return &n.Transactions.IDExpiration }),
		help{meaning: "How long an idle transactional id is remembered"}},
	{"transaction.state.log.num.partitions", configdef.Int, "50",
		number(1, math.MaxInt32, func(n *Node) *int32 { return &n.Transactions.Topic.Partitions }),
		help{meaning: "For the creation of `__transaction_state`"}},
	{"transaction.state.log.replication.factor", configdef.Short, "",
		number(1, math.MaxInt16, func(n *Node) *int32 { return &n.Transactions.Topic.Replicas }),
		help{unset: "grows to 3", meaning: "As for the offsets topic"}},
	{"transaction.state.log.min.isr", configdef.Int, "", number(1, math.MaxInt32, func(n *Node) *int { return &n.Transactions.Topic.MinISR }),
		help{unset: "as for any topic", meaning: "Its `min.insync.replicas`"}},
	{"transaction.state.log.segment.bytes", configdef.Int, "104857600",
		number(leastSegmentBytes, math.MaxInt32, func(n *Node) *int { return &n.Transactions.Topic.SegmentBytes }),
		help{meaning: "Its `segment.bytes`; at least 1 MiB"}},
}

// readAssignors also takes the names of Kafka's classes.
func readAssignors(n *Node, value string) string {
	n.Groups.Assignors = nil
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimPrefix(strings.TrimSpace(name), "org.apache.kafka.coordinator.group.assignor.")
		if name = strings.ToLower(strings.TrimSuffix(name, "Assignor")); name != UniformAssignor && name != RangeAssignor {
			return "uniform, range or both, since balsa loads no Java classes"
		}
		n.Groups.Assignors = append(n.Groups.Assignors, name)
	}
	return ""
}

func readMigrationPolicy(n *Node, value string) string {
	policy := strings.ToLower(value)
	if !slices.Contains([]string{"bidirectional", "upgrade", "downgrade", "disabled"}, policy) {
		return "bidirectional, upgrade, downgrade or disabled"
	}
	n.Groups.Upgrade, n.Groups.Downgrade = policy == "bidirectional" || policy == "upgrade", policy == "bidirectional" || policy == "downgrade"
	return ""
}
