// Package metatest helps tests of whatever reads or writes metadata: it makes records, random
// histories and chains of batches, and compares images.
package metatest

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// T is what *testing.T, *testing.B and *rapid.T have in common.
type T interface {
	require.TestingT
	Helper()
}

// ID returns a different id for each number. It is never a reserved one.
func ID(n int) metadatapb.UUID {
	id := metadatapb.UUID{0: 0xba}
	binary.BigEndian.PutUint64(id[8:], uint64(n))
	return id
}

// Record wraps the body of a record, such as a *metadatapb.Topic.
func Record(body proto.Message) *metadatapb.Record {
	record := &metadatapb.Record{}
	fields := record.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() == body.ProtoReflect().Descriptor() {
			record.ProtoReflect().Set(field, protoreflect.ValueOfMessage(body.ProtoReflect()))
			return record
		}
	}
	panic(fmt.Sprintf("%T is not a kind of record", body))
}

// Founding returns the record that every log begins with.
func Founding() *metadatapb.Record {
	return image.Feature{Name: image.MetadataVersion, Level: 1}.Record()
}

// Partition returns a new partition that the first replica leads, with all replicas in sync.
func Partition(replicas ...int32) image.Partition {
	list := image.BrokerListOf(replicas...)
	return image.Partition{ReplicaSets: image.ReplicaSets{Replicas: list, ISR: list}, Leader: replicas[0]}
}

// CreateTopic returns the records that create a topic.
func CreateTopic(id metadatapb.UUID, name string, partitions ...image.Partition) []*metadatapb.Record {
	return []*metadatapb.Record{
		Record(&metadatapb.Topic{Id: id.Bytes(), Name: name}),
		image.PartitionsRecord(id, 0, partitions),
	}
}

// RemoveTopic returns the record that deletes a topic.
func RemoveTopic(id metadatapb.UUID) *metadatapb.Record {
	return Record(&metadatapb.RemoveTopic{Id: id.Bytes()})
}

// Patch returns the record that makes one change to partitions of a topic.
func Patch(topic metadatapb.UUID, patch *metadatapb.PartitionPatch, partitions ...int32) *metadatapb.Record {
	return Record(&metadatapb.PartitionChanges{
		Patches: []*metadatapb.PartitionPatch{patch},
		Topics:  []*metadatapb.PatchedTopic{{Id: topic.Bytes(), Partitions: partitions, PatchIndexes: make([]uint32, len(partitions))}},
	})
}

// SetLeader returns the record that sets the leader of partitions of a topic, and nothing else.
func SetLeader(topic metadatapb.UUID, leader int32, partitions ...int32) *metadatapb.Record {
	return Patch(topic, &metadatapb.PartitionPatch{Leader: &leader}, partitions...)
}

// Brokers returns a list for a patch.
func Brokers(ids ...int32) *metadatapb.BrokerList { return &metadatapb.BrokerList{Ids: ids} }

// Replay applies records to an image as one delta. The provenance stays as it is.
func Replay(t T, base *image.MetadataImage, records ...*metadatapb.Record) (*delta.MetadataDelta, *image.MetadataImage) {
	t.Helper()
	d := delta.New(base)
	for _, record := range records {
		require.NoError(t, d.Replay(record))
	}
	return d, d.Apply(base.Provenance())
}

// Image returns the image of a log that holds the founding record and then these.
func Image(t T, records ...*metadatapb.Record) *image.MetadataImage {
	t.Helper()
	_, img := Replay(t, image.Empty(), append([]*metadatapb.Record{Founding()}, records...)...)
	return img
}

// LiveBytes collects the garbage and returns the size of the heap, for benchmarks of memory.
func LiveBytes() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
