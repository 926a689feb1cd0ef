package configdef

import (
	"slices"
	"strconv"
	"time"
)

const (
	// MinISRKey is a topic key, and the broker key of its default.
	MinISRKey = "min.insync.replicas"
	// ProducerExpiryKey is a broker key: how long a log remembers an idempotent producer that is silent.
	ProducerExpiryKey = "producer.id.expiration.ms"
	// LeaderRateKey is a broker key: the bytes a second that the broker sends for throttled replicas.
	LeaderRateKey = "leader.replication.throttled.rate"
	// FollowerRateKey is the same for what it receives.
	FollowerRateKey = "follower.replication.throttled.rate"
	never           = "9223372036854775807"
)

// topicKeys is every topic key of Kafka 4.4, by name.
var topicKeys = []Def{
	{Key: "cleanup.policy", Type: List, Default: new("delete"), rule: listOf("compact", "delete"),
		inherits: from("log.cleanup.policy"),
		Doc:      "Whether old records are deleted, compacted to the newest for each key, or both."},
	{Key: "compression.gzip.level", Type: Int, Default: new("-1"), rule: gzipLevel,
		inherits: from("compression.gzip.level"),
		Doc:      "How hard the broker tries when it compresses with gzip."},
	{Key: "compression.lz4.level", Type: Int, Default: new("9"), rule: between(1, 17),
		inherits: from("compression.lz4.level"),
		Doc:      "How hard the broker tries when it compresses with lz4."},
	{Key: "compression.type", Type: String, Default: new("producer"),
		rule:     oneOf("producer", "uncompressed", "gzip", "lz4", "snappy", "zstd"),
		inherits: from("compression.type"),
		Doc:      "The codec that batches are stored in; producer keeps each as it arrived."},
	{Key: "compression.zstd.level", Type: Int, Default: new("3"), rule: between(-131072, 22),
		inherits: from("compression.zstd.level"),
		Doc:      "How hard the broker tries when it compresses with zstd."},
	{Key: "delete.retention.ms", Type: Long, Default: new("86400000"), rule: atLeast(0),
		inherits: from("log.cleaner.delete.retention.ms"),
		Doc:      "How long compaction keeps a tombstone."},
	{Key: "errors.deadletterqueue.group.enable", Type: Boolean, Default: new("false"), lacks: "share groups",
		Doc: "Whether share groups may put here the records that they could not deliver."},
	{Key: "file.delete.delay.ms", Type: Long, Default: new("60000"), rule: atLeast(0),
		inherits: from("log.segment.delete.delay.ms"),
		Doc:      "How long a dropped segment stays on the disk."},
	{Key: "flush.messages", Type: Long, Default: new(never), rule: atLeast(1),
		inherits: from("log.flush.interval.messages"),
		Doc:      "How many records may be appended before the log is synced to the disk."},
	{Key: "flush.ms", Type: Long, Default: new(never), rule: atLeast(0),
		inherits: []brokerKey{
			{key: "log.flush.interval.ms", signed: true},
			{key: "log.flush.scheduler.interval.ms", signed: true, fallback: new(never)},
		},
		Doc: "How long an appended record may wait before the log is synced to the disk."},
	{Key: "follower.replication.throttled.replicas", Type: List, Default: new(""), rule: replicaList,
		Doc: "The replicas whose fetching counts against the followers' replication quota."},
	{Key: "index.interval.bytes", Type: Int, Default: new("4096"), rule: atLeast(0),
		inherits: from("log.index.interval.bytes"),
		Doc:      "How many bytes of log lie between two entries of the offset index."},
	{Key: "internal.segment.bytes", Type: Int, hidden: true,
		Doc: "A segment size that has no lower limit, for tests."},
	{Key: "leader.replication.throttled.replicas", Type: List, Default: new(""), rule: replicaList,
		Doc: "The replicas whose sending counts against the leaders' replication quota."},
	{Key: "local.retention.bytes", Type: Long, idle: true, Default: new("-2"), rule: atLeast(-2),
		inherits: from("log.local.retention.bytes"),
		Doc:      "With tiered storage, how much of a partition stays on the broker; -2 follows retention.bytes."},
	{Key: "local.retention.ms", Type: Long, idle: true, Default: new("-2"), rule: atLeast(-2),
		inherits: from("log.local.retention.ms"),
		Doc:      "With tiered storage, how long records stay on the broker; -2 follows retention.ms."},
	{Key: "max.compaction.lag.ms", Type: Long, Default: new(never), rule: atLeast(1),
		inherits: from("log.cleaner.max.compaction.lag.ms"),
		Doc:      "The age at which a record makes its log due for compaction."},
	{Key: "max.decompressed.message.bytes", Type: Int, Default: new("2147483639"), rule: between(1, 2147483639),
		inherits: from("max.decompressed.message.bytes"),
		Doc:      "The most that a record may grow to when the broker decompresses it."},
	{Key: "max.message.bytes", Type: Int, Default: new("1048588"), rule: atLeast(0),
		inherits: from("message.max.bytes"),
		Doc:      "The largest batch of records that is accepted, after compression."},
	{Key: "message.timestamp.after.max.ms", Type: Long, Default: new("3600000"), rule: atLeast(0),
		inherits: from("log.message.timestamp.after.max.ms"),
		Doc:      "How far ahead of the broker's clock a producer's timestamp may be."},
	{Key: "message.timestamp.before.max.ms", Type: Long, Default: new(never), rule: atLeast(0),
		inherits: from("log.message.timestamp.before.max.ms"),
		Doc:      "How far behind the broker's clock a producer's timestamp may be."},
	{Key: "message.timestamp.type", Type: String, Default: new("CreateTime"), rule: oneOf("CreateTime", "LogAppendTime"),
		inherits: from("log.message.timestamp.type"),
		Doc:      "Whether a record bears its producer's time or the broker's."},
	{Key: "min.cleanable.dirty.ratio", Type: Double, Default: new("0.5"), rule: realBetween(0, 1),
		inherits: from("log.cleaner.min.cleanable.ratio"),
		Doc:      "The share of a log that must be new before it is compacted again."},
	{Key: "min.compaction.lag.ms", Type: Long, Default: new("0"), rule: atLeast(0),
		inherits: from("log.cleaner.min.compaction.lag.ms"),
		Doc:      "The age below which compaction leaves a record alone."},
	{Key: MinISRKey, Type: Int, Default: new("1"), rule: atLeast(1), clusterWide: true,
		inherits: from(MinISRKey),
		Doc:      "How many replicas must be in sync for records to commit. Unset, it is 2 for three or more replicas."},
	{Key: "preallocate", Type: Boolean, idle: true, Default: new("false"),
		inherits: from("log.preallocate"),
		Doc:      "Whether a new segment takes its full size on the disk at once."},
	{Key: "remote.copy.lag.bytes", Type: Long, idle: true, Default: new("-1"), rule: atLeast(-1),
		inherits: from("log.remote.copy.lag.bytes"),
		Doc:      "With tiered storage, how much newer data makes a segment due for upload."},
	{Key: "remote.copy.lag.ms", Type: Long, idle: true, Default: new("0"), rule: atLeast(-1),
		inherits: from("log.remote.copy.lag.ms"),
		Doc:      "With tiered storage, the age at which a segment is due for upload."},
	{Key: "remote.log.copy.disable", Type: Boolean, idle: true, Default: new("false"),
		Doc: "With tiered storage, whether uploads have stopped."},
	{Key: "remote.log.delete.on.disable", Type: Boolean, idle: true, Default: new("false"),
		Doc: "Whether switching tiered storage off deletes what was uploaded."},
	{Key: "remote.storage.enable", Type: Boolean, Default: new("false"), lacks: "tiered storage",
		Doc: "Whether old segments move to tiered storage."},
	{Key: "retention.bytes", Type: Long, Default: new("-1"),
		inherits: from("log.retention.bytes"),
		Doc:      "The size above which a partition loses its oldest segments; -1 is no limit."},
	{Key: "retention.ms", Type: Long, Default: new("604800000"), rule: atLeast(-1),
		inherits: []brokerKey{
			{key: "log.retention.ms", signed: true},
			{key: "log.retention.minutes", signed: true, unit: time.Minute},
			{key: "log.retention.hours", signed: true, unit: time.Hour, fallback: new("168")},
		},
		Doc: "The age at which records may be deleted; -1 is no limit."},
	{Key: "segment.bytes", Type: Int, Default: new("1073741824"), rule: atLeast(1 << 20),
		inherits: from("log.segment.bytes"),
		Doc:      "The size at which a new segment is begun."},
	{Key: "segment.index.bytes", Type: Int, Default: new("10485760"), rule: atLeast(4),
		inherits: from("log.index.size.max.bytes"),
		Doc:      "The most that a segment's index may take."},
	{Key: "segment.jitter.ms", Type: Long, Default: new("0"), rule: atLeast(0),
		inherits: []brokerKey{
			{key: "log.roll.jitter.ms"},
			{key: "log.roll.jitter.hours", unit: time.Hour, fallback: new("0")},
		},
		Doc: "The most that is taken off segment.ms at random, so that logs do not roll together."},
	{Key: "segment.ms", Type: Long, Default: new("604800000"), rule: atLeast(1),
		inherits: []brokerKey{
			{key: "log.roll.ms"},
			{key: "log.roll.hours", unit: time.Hour, fallback: new("168")},
		},
		Doc: "The age at which a new segment is begun."},
	{Key: "unclean.leader.election.enable", Type: Boolean, Default: new("false"), clusterWide: true,
		inherits: from("unclean.leader.election.enable"),
		Doc:      "Whether a replica that may lack committed records can lead when no other can."},
}

// brokerKey is a broker key that gives a topic key its default.
type brokerKey struct {
	key string
	// unit is set if the key counts in something larger than the topic key's milliseconds.
	unit time.Duration
	// signed keys take any negative number, which the topic key shows as -1.
	signed bool
	// fallback is the default, if the topic key has several broker keys and this one holds it.
	fallback *string
}

func from(key string) []brokerKey { return []brokerKey{{key: key}} }

// def derives the broker key's definition. Of several, only the strongest is dynamic.
func (b brokerKey) def(topic Def) Def {
	def := topic
	def.Key = b.key
	def.Doc = "The default of the topic setting " + topic.Key + "."
	def.Dynamic = b.key == topic.inherits[0].key
	if len(topic.inherits) > 1 {
		def.Default = b.fallback
	}
	if b.unit != 0 {
		def.Type = Int
	}
	if b.signed {
		def.rule = nil
	}
	return def
}

// convert turns a valid value of the broker key into one of the topic key.
func (b brokerKey) convert(value string) string {
	n, err := strconv.ParseInt(value, 10, 64)
	switch {
	case err == nil && b.signed && n < 0:
		return "-1"
	case err == nil && b.unit != 0:
		return strconv.FormatInt(n*b.unit.Milliseconds(), 10)
	}
	return value
}

// brokerKeys returns the names of the keys that give a topic key its default, strongest first.
func (d Def) brokerKeys() (keys []string) {
	for _, key := range d.inherits {
		keys = append(keys, key.key)
	}
	return keys
}

// inherited returns the value that a topic key gets from one of its broker keys.
func (d Def) inherited(from Synonym) string {
	return d.inherits[slices.Index(d.brokerKeys(), from.Key)].convert(*from.Value)
}
