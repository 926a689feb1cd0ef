package image

import (
	"unique"

	"github.com/balsa/balsa/proto/metadatapb"
)

// maxPackedSets bounds what a packer remembers from one record to the next.
const maxPackedSets = 4096

// PartitionsRecord packs consecutive partitions of a topic, from index first on, into one record.
func PartitionsRecord(topic metadatapb.UUID, first int32, partitions []Partition) *metadatapb.Record {
	var recent recentSets
	stored := make([]storedPartition, len(partitions))
	for i := range partitions {
		stored[i] = recent.store(&partitions[i])
	}
	return packer{}.record(topic, first, stored)
}

// packer makes the records of partitions. They share the messages of equal replica sets, which would
// otherwise be most of the cost of a snapshot of many small topics.
type packer map[unique.Handle[hashedSets]]*packedSets

type packedSets struct {
	message *metadatapb.ReplicaSets
	// last is the last record that has the message, and index its place there.
	last  *metadatapb.Partitions
	index uint32
}

func (k packer) record(topic metadatapb.UUID, first int32, partitions []storedPartition) *metadatapb.Record {
	if len(k) > maxPackedSets {
		clear(k)
	}
	count := len(partitions)
	record := &metadatapb.Partitions{
		TopicId: topic.Bytes(), First: first, Sets: make([]*metadatapb.ReplicaSets, 0, min(count, 8)), SetIndexes: make([]uint32, count),
		Leaders: make([]int32, count), LeaderEpochs: make([]int32, count), PartitionEpochs: make([]int32, count),
	}
	for i, p := range partitions {
		packed := k[p.sets]
		if packed == nil {
			s := p.sets.Value()
			packed = &packedSets{message: &metadatapb.ReplicaSets{
				Replicas: s.Replicas.Slice(), Isr: s.ISR.Slice(), Elr: s.ELR.Slice(), LastKnown: s.LastKnown.Slice(),
				Adding: s.Adding.Slice(), Removing: s.Removing.Slice(), Recovering: s.Recovering,
			}}
			k[p.sets] = packed
		}
		if packed.last != record {
			packed.last, packed.index = record, uint32(len(record.Sets))
			record.Sets = append(record.Sets, packed.message)
		}
		record.SetIndexes[i], record.Leaders[i] = packed.index, p.leader
		record.LeaderEpochs[i], record.PartitionEpochs[i] = p.leaderEpoch, p.partitionEpoch
	}
	return &metadatapb.Record{Kind: &metadatapb.Record_Partitions{Partitions: record}}
}
