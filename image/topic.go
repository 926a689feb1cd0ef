package image

import (
	"iter"
	"slices"

	"github.com/balsa/balsa/proto/metadatapb"
)

// chunkSize is how many partitions are copied when one of them changes, and go into one record of a snapshot.
const chunkSize = 256

// TopicImage is one topic with its partitions, which are numbered from 0 without gaps.
type TopicImage struct {
	id     metadatapb.UUID
	name   string
	chunks []chunk // all but the last are full
	sum    uint64  // of the topic's own hash and its partitions'
	edit   edit
	// room holds the chunks of a topic that has only one, as most have.
	room [1]chunk
}

type chunk struct {
	partitions []storedPartition
	edit       edit
}

// ID returns the topic's id. A topic that is deleted and created again has a new one.
func (t *TopicImage) ID() metadatapb.UUID { return t.id }

// Name returns the topic's name.
func (t *TopicImage) Name() string { return t.name }

// PartitionCount returns the number of partitions.
func (t *TopicImage) PartitionCount() int32 {
	if len(t.chunks) == 0 {
		return 0
	}
	last := len(t.chunks) - 1
	return int32(last*chunkSize + len(t.chunks[last].partitions))
}

// Partition finds a partition.
func (t *TopicImage) Partition(index int32) (Partition, bool) {
	if index < 0 || index >= t.PartitionCount() {
		return Partition{}, false
	}
	return t.chunks[index/chunkSize].partitions[index%chunkSize].value(), true
}

// Partitions yields the partitions in order, with their indexes.
func (t *TopicImage) Partitions() iter.Seq2[int32, Partition] { return t.ChangedSince(nil) }

// ChangedSince yields, in order, the partitions that old lacks or holds in another state. Old is
// another image of the same topic, or nil. What the two share is not looked at.
func (t *TopicImage) ChangedSince(old *TopicImage) iter.Seq2[int32, Partition] {
	return func(yield func(int32, Partition) bool) {
		for c, chunk := range t.chunks {
			var before []storedPartition
			if old != nil && c < len(old.chunks) {
				if before = old.chunks[c].partitions; &before[0] == &chunk.partitions[0] {
					continue
				}
			}
			for i, p := range chunk.partitions {
				if (i >= len(before) || before[i] != p) && !yield(int32(c*chunkSize+i), p.value()) {
					return
				}
			}
		}
	}
}

// copyFor returns a topic that belongs to an edit, and shares its partitions with this one.
func (t *TopicImage) copyFor(e edit) *TopicImage {
	c := &TopicImage{id: t.id, name: t.name, sum: t.sum, edit: e}
	c.chunks = append(c.room[:0], t.chunks...)
	return c
}

// setPartition replaces a partition, or appends the next and makes room for some that will follow. The
// topic must belong to the edit.
func (t *TopicImage) setPartition(e edit, index int32, p storedPartition, following int) {
	if int(index/chunkSize) == len(t.chunks) {
		t.chunks = append(t.chunks, chunk{edit: e})
	}
	c := &t.chunks[index/chunkSize]
	if c.edit != e {
		*c = chunk{partitions: slices.Clone(c.partitions), edit: e}
	}
	if i := int(index % chunkSize); i < len(c.partitions) {
		t.sum -= c.partitions[i].hash(&t.id, index)
		c.partitions[i] = p
	} else {
		if i == cap(c.partitions) { // append's own growth would overshoot a full chunk by a third
			c.partitions = append(make([]storedPartition, 0, min(max(2*i, i+1+following), chunkSize)), c.partitions...)
		}
		c.partitions = append(c.partitions, p)
	}
	t.sum += p.hash(&t.id, index)
}

func (t *TopicImage) writeRecords(k packer, yield func(*metadatapb.Record) bool) bool {
	topic := &metadatapb.Topic{Id: t.id.Bytes(), Name: t.name}
	if !yield(&metadatapb.Record{Kind: &metadatapb.Record_Topic{Topic: topic}}) {
		return false
	}
	for c, chunk := range t.chunks {
		if !yield(k.record(t.id, int32(c*chunkSize), chunk.partitions)) {
			return false
		}
	}
	return true
}
