package decide

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Upper bounds on the tags, lengths and ids around a record, a topic's partitions, and one patch.
const (
	recordFrameBytes = 12
	topicFrameBytes  = 33
	patchFrameBytes  = 6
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

// changes packs changes of partitions into one record, with a patch for each distinct change. A
// partition may be added only once.
type changes struct {
	records   []*metadatapb.Record
	elections Elections
	// bytes is at least the encoded size of the record.
	bytes int

	packed  *metadatapb.PartitionChanges
	patches map[patch]uint32
	// topic is the one that was added last, and patched its part of the record.
	topic   *image.TopicImage
	patched *metadatapb.PatchedTopic
}

// patch is a [metadatapb.PartitionPatch] that can be a map key.
type patch struct {
	leader                     update[int32]
	isr, elr, lastKnown        update[image.BrokerList]
	replicas, adding, removing update[image.BrokerList]
	recovering                 update[bool]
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
	if c.packed == nil {
		c.packed, c.patches = new(metadatapb.PartitionChanges), map[patch]uint32{}
		c.records = append(c.records, &metadatapb.Record{Kind: &metadatapb.Record_PartitionChanges{PartitionChanges: c.packed}})
		c.bytes += recordFrameBytes
	}
	if c.topic != p.topic {
		room := min(p.topic.PartitionCount(), 16)
		c.topic, c.patched = p.topic, &metadatapb.PatchedTopic{
			Id: p.topic.ID().Bytes(), Partitions: make([]int32, 0, room), PatchIndexes: make([]uint32, 0, room),
		}
		c.packed.Topics = append(c.packed.Topics, c.patched)
		c.bytes += topicFrameBytes
	}
	leader := updateOf(p.Leader, next.Leader)
	if next.LeaderEpoch != p.LeaderEpoch { // a new epoch is wanted, even for the same leader
		leader = update[int32]{true, next.Leader}
	}
	number := c.numberOf(patch{
		leader:     leader,
		isr:        updateOf(p.ISR, next.ISR),
		elr:        updateOf(p.ELR, next.ELR),
		lastKnown:  updateOf(p.LastKnown, next.LastKnown),
		replicas:   updateOf(p.Replicas, next.Replicas),
		adding:     updateOf(p.Adding, next.Adding),
		removing:   updateOf(p.Removing, next.Removing),
		recovering: updateOf(p.Recovering, next.Recovering),
	})
	c.patched.Partitions = append(c.patched.Partitions, p.index)
	c.patched.PatchIndexes = append(c.patched.PatchIndexes, number)
	c.bytes += protowire.SizeVarint(uint64(p.index)) + protowire.SizeVarint(uint64(number))
	if how != noElection {
		c.elections[how]++
	}
	return true
}

// numberOf finds a patch in the record, or adds it.
func (c *changes) numberOf(key patch) uint32 {
	number, known := c.patches[key]
	if !known {
		packed := &metadatapb.PartitionPatch{
			Leader:     key.leader.pointer(),
			Isr:        listProto(key.isr),
			Elr:        listProto(key.elr),
			LastKnown:  listProto(key.lastKnown),
			Replicas:   listProto(key.replicas),
			Adding:     listProto(key.adding),
			Removing:   listProto(key.removing),
			Recovering: key.recovering.pointer(),
		}
		number = uint32(len(c.packed.Patches))
		c.patches[key], c.packed.Patches = number, append(c.packed.Patches, packed)
		c.bytes += patchFrameBytes + proto.Size(packed)
	}
	return number
}

// outcome returns the changes as a decision.
func (c *changes) outcome(cause *metadatapb.Cause) Outcome {
	return Outcome{Records: c.records, Elections: c.elections, Cause: cause}
}
