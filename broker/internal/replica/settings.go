package replica

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/publisher"
)

// settings is what applies to a topic on this broker. It never changes; a topic is given another.
type settings struct {
	rules         batch.Rules
	log           storage.Settings
	onlyCompacted bool
}

// settingsOf works a topic's settings out when they are first needed, which for most is never. It needs mu.
func (m *ReplicaManager) settingsOf(t *topic) *settings {
	if t.settings != nil {
		return t.settings
	}
	if own := configdef.SetOn(m.image.Configs(), t.image.Name()); len(own) > 0 {
		t.settings = m.resolve(own)
		return t.settings
	}
	if m.defaults == nil {
		m.defaults = m.resolve(nil)
	}
	t.settings = m.defaults
	return t.settings
}

func (m *ReplicaManager) resolve(own map[string]string) *settings {
	resolver := configdef.Resolver{Configs: m.image.Configs(), NodeID: m.config.BrokerID, Static: m.config.Settings}
	values := map[string]string{}
	for _, entry := range resolver.Topic(own, 0) {
		if entry.Value != nil {
			values[entry.Key] = *entry.Value
		}
	}
	const expiryKey = "producer.id.expiration.ms"
	values[expiryKey] = resolver.Value(expiryKey)
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(values[key], 10, 64) // it was checked when it was set
		return n
	}
	policy := strings.Split(values["cleanup.policy"], ",")
	compacts, deletes := slices.Contains(policy, "compact"), slices.Contains(policy, "delete")

	s := &settings{onlyCompacted: compacts && !deletes}
	s.rules = batch.Rules{
		MaxBytes:       int(number("max.message.bytes")),
		MaxRecordBytes: int(number("max.decompressed.message.bytes")),
		NeedKeys:       compacts,
		LogAppendTime:  values["message.timestamp.type"] == "LogAppendTime",
		BeforeMs:       number("message.timestamp.before.max.ms"),
		AfterMs:        number("message.timestamp.after.max.ms"),
	}
	if codec, named := batch.CodecNamed(values["compression.type"]); named {
		s.rules.Compression = &batch.Compression{Codec: codec, Level: int(number("compression." + codec.String() + ".level"))}
	}
	s.log = storage.Settings{
		SegmentBytes:     cmp.Or(number("internal.segment.bytes"), number("segment.bytes")),
		SegmentMs:        number("segment.ms"),
		SegmentJitterMs:  number("segment.jitter.ms"),
		IndexInterval:    number("index.interval.bytes"),
		IndexBytes:       number("segment.index.bytes"),
		FlushMessages:    number("flush.messages"),
		FlushMs:          number("flush.ms"),
		RetentionMs:      -1,
		RetentionBytes:   -1,
		DeleteDelayMs:    number("file.delete.delay.ms"),
		ProducerExpiryMs: number(expiryKey),

		Compact:            compacts,
		MinCompactionLagMs: number("min.compaction.lag.ms"),
		MaxCompactionLagMs: number("max.compaction.lag.ms"),
		DeleteRetentionMs:  number("delete.retention.ms"),
	}
	s.log.MinDirtyRatio, _ = strconv.ParseFloat(values["min.cleanable.dirty.ratio"], 64)
	if deletes {
		s.log.RetentionMs, s.log.RetentionBytes = number("retention.ms"), number("retention.bytes")
	}
	return s
}

// reconfigure gives the logs their new settings. It needs mu.
func (m *ReplicaManager) reconfigure(changes publisher.ReplicaChanges) {
	if changes.NewDefaults {
		m.defaults = nil
		for _, t := range m.partitions.topics {
			m.reconfigureTopic(t)
		}
		return
	}
	for _, changed := range changes.Reconfigured {
		if t := m.partitions.topics[changed.ID()]; t != nil {
			m.reconfigureTopic(t)
		}
	}
}

func (m *ReplicaManager) reconfigureTopic(t *topic) {
	if t.settings == nil { // so it has no log
		return
	}
	t.settings = nil
	for _, p := range t.partitions {
		if p == nil || p.log == nil {
			continue
		}
		if p.log.Configure(&m.settingsOf(t).log); p.leader != nil {
			m.review(p) // min.insync.replicas may have fallen
		} else {
			m.acknowledge(p)
		}
	}
}

// logOf returns a replica's log, which it makes if there is none. It needs mu.
func (m *ReplicaManager) logOf(p *partition) (*storage.Log, error) {
	if p.log == nil {
		log, err := m.store.Create(p.id(), p.topic.image.Name())
		if err != nil {
			return nil, err
		}
		m.attach(p, log)
	}
	return p.log, nil
}

// attach needs mu.
func (m *ReplicaManager) attach(p *partition, log *storage.Log) {
	p.log = log
	log.Fence(p.leaderEpoch)
	log.SetOutOfSync(outOfSync(p.metadata()))
	log.Configure(&m.settingsOf(p.topic).log)
}
