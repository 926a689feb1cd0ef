package store

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/spec"
)

// A key of the state's topic is the format's version, a Kind, a scope of 4 bytes, big-endian, and a name. A scope is a partition number of
// the inputs, or a source's instance, and lives in the partition that is its remainder.
const (
	stateVersion = 1
	prefixBytes  = 6
)

// Kind is what an entry of the state is.
type Kind byte

// A counter has 8 bytes, big-endian. A position is a source's, under its cursor, in scope 0. A mark means nothing.
const (
	Value    Kind = 'v'
	Counter  Kind = 'c'
	Position Kind = 'p'
	mark     Kind = 'm'
)

// Key names an entry of the state.
type Key struct {
	Kind  Kind
	Scope int32
	Name  string
}

// Record returns what sets an entry, or with nil removes it. Its Partition is the scope, of which the producer must take the remainder.
func (k Key) Record(topic string, value []byte) *kgo.Record {
	key := binary.BigEndian.AppendUint32([]byte{stateVersion, byte(k.Kind)}, uint32(k.Scope))
	return &kgo.Record{Topic: topic, Partition: k.Scope, Key: append(key, k.Name...), Value: value}
}

// Mark returns a record that changes nothing, and that compaction merges with the last.
func Mark(topic string, scope int32) *kgo.Record { return Key{mark, scope, ""}.Record(topic, []byte{}) }

// Count reads a counter. That of nil is 0.
func Count(value []byte) int64 {
	if len(value) != 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(value))
}

// CountBytes is the reverse of Count.
func CountBytes(count int64) []byte {
	if count == 0 {
		return nil
	}
	return binary.BigEndian.AppendUint64(nil, uint64(count))
}

// Restore visits, in order, the committed changes to the state of at least these scopes, or with nil of all.
//
// It first writes a mark to each partition, and reads up to that. A mere offset may never show, if its record is aborted or compacted away.
func (c Cluster) Restore(ctx context.Context, f image.Function, scopes []int32, visit func(Key, []byte) error) error {
	topic := spec.StateTopic(f)
	client, err := c.Dial(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	described, err := Describe(ctx, client, topic)
	if err != nil {
		return err
	}
	if scopes == nil {
		scopes = described.Partitions.Numbers()
	}
	starts, ends := map[int32]kgo.Offset{}, map[int32]int64{}
	var marks []*kgo.Record
	for _, scope := range scopes {
		p := scope % int32(len(described.Partitions))
		if _, marked := starts[p]; !marked {
			starts[p], marks = kgo.NewOffset().AtStart(), append(marks, Mark(topic, p))
		}
	}
	if err := client.ProduceSync(ctx, marks...).FirstErr(); err != nil {
		return fmt.Errorf("writing to %s: %w", topic, err)
	}
	for _, record := range marks {
		ends[record.Partition] = record.Offset
	}
	for client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}); len(ends) > 0; {
		fetches := client.PollFetches(ctx)
		if err := FetchError(fetches); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if err := visitRecord(record, visit); err != nil {
				return err
			}
			if record.Offset >= ends[record.Partition] {
				delete(ends, record.Partition)
			}
		}
	}
	return nil
}

func visitRecord(record *kgo.Record, visit func(Key, []byte) error) error {
	key := record.Key
	switch {
	case len(key) < prefixBytes || key[0] != stateVersion:
		return fmt.Errorf("offset %d in partition %d of %s is in no format that this release knows", record.Offset, record.Partition, record.Topic)
	case Kind(key[1]) == mark:
		return nil
	}
	return visit(Key{Kind(key[1]), int32(binary.BigEndian.Uint32(key[2:])), string(key[prefixBytes:])}, record.Value)
}
