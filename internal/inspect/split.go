package inspect

import (
	"iter"

	"github.com/balsa/balsa/proto/metadatapb"
)

// byTopic yields records so that none is about more than one topic. A record that changes partitions of
// several becomes one for each, with only the patches that it uses. The records must have been replayed.
func byTopic(records []*metadatapb.Record) iter.Seq[*metadatapb.Record] {
	return func(yield func(*metadatapb.Record) bool) {
		for _, record := range records {
			changes := record.GetPartitionChanges()
			if len(changes.GetTopics()) < 2 {
				if !yield(record) {
					return
				}
				continue
			}
			for _, topic := range changes.Topics {
				if !yield(&metadatapb.Record{Kind: &metadatapb.Record_PartitionChanges{PartitionChanges: changesOf(topic, changes.Patches)}}) {
					return
				}
			}
		}
	}
}

func changesOf(topic *metadatapb.PatchedTopic, patches []*metadatapb.PartitionPatch) *metadatapb.PartitionChanges {
	own := &metadatapb.PatchedTopic{Id: topic.Id, Partitions: topic.Partitions}
	changes, renumbered := &metadatapb.PartitionChanges{Topics: []*metadatapb.PatchedTopic{own}}, map[uint32]uint32{}
	for _, number := range topic.PatchIndexes {
		if _, seen := renumbered[number]; !seen {
			renumbered[number] = uint32(len(changes.Patches))
			changes.Patches = append(changes.Patches, patches[number])
		}
		own.PatchIndexes = append(own.PatchIndexes, renumbered[number])
	}
	return changes
}

// patchedTopic returns the partitions that a record from [byTopic] changes, or nil.
func patchedTopic(record *metadatapb.Record) *metadatapb.PatchedTopic {
	if topics := record.GetPartitionChanges().GetTopics(); len(topics) > 0 {
		return topics[0]
	}
	return nil
}
