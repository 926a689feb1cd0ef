package storage

import "math"

// Settings is what a topic's settings mean for its logs. Times are in milliseconds, since Kafka's "never" does
// not fit a Duration.
type Settings struct {
	SegmentBytes    int64 // segment.bytes
	SegmentMs       int64 // segment.ms
	SegmentJitterMs int64 // segment.jitter.ms
	IndexInterval   int64 // index.interval.bytes
	IndexBytes      int64 // segment.index.bytes

	FlushMessages int64 // flush.messages
	FlushMs       int64 // flush.ms

	// RetentionMs and RetentionBytes are negative for no limit, as they are unless cleanup.policy has delete.
	RetentionMs, RetentionBytes int64
	DeleteDelayMs               int64 // file.delete.delay.ms
	ProducerExpiryMs            int64 // producer.id.expiration.ms

	// Compact is set if cleanup.policy has compact. Only then do those after it count.
	Compact            bool
	MinDirtyRatio      float64 // min.cleanable.dirty.ratio
	MinCompactionLagMs int64   // min.compaction.lag.ms
	MaxCompactionLagMs int64   // max.compaction.lag.ms
	DeleteRetentionMs  int64   // delete.retention.ms
}

// unconfigured holds until a log has its topic's settings. It lets nothing be deleted.
var unconfigured = &Settings{
	SegmentBytes: 1 << 30, SegmentMs: math.MaxInt64, IndexInterval: 4096, IndexBytes: math.MaxInt64,
	FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64,
	RetentionMs: -1, RetentionBytes: -1, ProducerExpiryMs: math.MaxInt64,
	MaxCompactionLagMs: math.MaxInt64,
}

// Configure gives the log its settings, which must not change afterwards. It does not wait for the disk.
func (l *Log) Configure(settings *Settings) {
	l.settings.Store(settings)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settled = l.synced
	l.settle()
	l.offerToCleaner()
}
