package decide

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Upper bounds on the tags, lengths and ids around the patches of a topic, and around one patch.
const (
	topicFrameBytes = 30
	patchFrameBytes = 10
)

// partition is a partition's state together with its name.
type partition struct {
	image.Partition
	topic *image.TopicImage
	index int32
}

type partitionKey struct {
	topic metadatapb.UUID
	index int32
}

// findPartition looks a partition up. The topic may be nil.
func findPartition(topic *image.TopicImage, index int32) (partition, bool) {
	if topic == nil {
		return partition{}, false
	}
	state, found := topic.Partition(index)
	return partition{state, topic, index}, found
}

func (p partition) key() partitionKey { return partitionKey{p.topic.ID(), p.index} }
func (p partition) String() string    { return fmt.Sprintf("%s/%d", p.topic.Name(), p.index) }

// changes packs changes of partitions: a record for each topic, and in it a patch for each
// distinct change. A partition may be added only once.
type changes struct {
	records   []*metadatapb.Record
	elections Elections
	// bytes is at least the encoded size of the records.
	bytes int

	topics  map[*image.TopicImage]*metadatapb.PartitionChanges
	patches map[patch]*metadatapb.PartitionPatch
}

// patch is a [metadatapb.PartitionPatch] that can be a map key.
type patch struct {
	topic               *image.TopicImage
	leader              update[int32]
	isr, elr, lastKnown update[image.BrokerList]
	recovering          update[bool]
}

// update is the new value of a field. The zero value keeps the old one.
type update[T comparable] struct {
	set   bool
	value T
}

func updateOf[T comparable](before, after T) update[T] {
	if before == after {
		return update[T]{}
	}
	return update[T]{true, after}
}

func (u update[T]) pointer() *T {
	if !u.set {
		return nil
	}
	return &u.value
}

func listProto(u update[image.BrokerList]) *metadatapb.BrokerList {
	if !u.set {
		return nil
	}
	return &metadatapb.BrokerList{Ids: u.value.Slice()}
}

// add notes how next differs from a partition, and reports whether it does. Replay sees to the epochs.
func (c *changes) add(p, next partition, how Election) bool {
	if next.Partition == p.Partition {
		return false
	}
	packed := c.patchFor(patch{
		topic:      p.topic,
		leader:     updateOf(p.Leader, next.Leader),
		isr:        updateOf(p.ISR, next.ISR),
		elr:        updateOf(p.ELR, next.ELR),
		lastKnown:  updateOf(p.LastKnown, next.LastKnown),
		recovering: updateOf(p.Recovering, next.Recovering),
	})
	packed.Partitions = append(packed.Partitions, p.index)
	c.bytes += protowire.SizeVarint(uint64(p.index))
	if how != noElection {
		c.elections[how]++
	}
	return true
}

func (c *changes) patchFor(key patch) *metadatapb.PartitionPatch {
	if packed := c.patches[key]; packed != nil {
		return packed
	}
	if c.patches == nil {
		c.patches = map[patch]*metadatapb.PartitionPatch{}
		c.topics = map[*image.TopicImage]*metadatapb.PartitionChanges{}
	}
	topic := c.topics[key.topic]
	if topic == nil {
		topic = &metadatapb.PartitionChanges{TopicId: key.topic.ID().Bytes()}
		c.topics[key.topic] = topic
		c.records = append(c.records, &metadatapb.Record{Kind: &metadatapb.Record_PartitionChanges{PartitionChanges: topic}})
		c.bytes += topicFrameBytes
	}
	packed := &metadatapb.PartitionPatch{
		Leader:     key.leader.pointer(),
		Isr:        listProto(key.isr),
		Elr:        listProto(key.elr),
		LastKnown:  listProto(key.lastKnown),
		Recovering: key.recovering.pointer(),
	}
	c.patches[key] = packed
	topic.Patches = append(topic.Patches, packed)
	c.bytes += patchFrameBytes + proto.Size(packed)
	return packed
}

// outcome returns the changes as a decision.
func (c *changes) outcome(cause *metadatapb.Cause) Outcome {
	return Outcome{Records: c.records, Elections: c.elections, Cause: cause}
}
