package replica

import (
	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

// topic has the local replicas of one topic.
type topic struct {
	id metadatapb.UUID
	// image is the topic as it was when a local replica last changed. So no replica is ahead of it, and one is
	// behind only between the calls that bring one large change.
	image *image.TopicImage
	// partitions is by index, with nil for those that have no replica here. count is how many have one.
	partitions []*partition
	count      int
	// settings is nil until they are needed.
	settings *settings
}

// partition is one local replica. There may be a million, so whatever only some need belongs
// behind a pointer or in a [worklist].
type partition struct {
	// log is nil until the replica is first written to.
	log   *storage.Log
	topic *topic
	index int32
	// leaderEpoch is the epoch at which the replica took up its role.
	leaderEpoch int32
	// source is the broker that it follows, or image.NoLeader if it leads or nobody does.
	source int32
	// member and listed have a bit for each worklist.
	member, listed worklistBit
	// spoke is set once it has led, subscribed or stood for election in this leader epoch, and stalled while it
	// cannot follow.
	spoke, stalled bool
	// leader is nil unless it leads.
	leader *leadership
}

func (p *partition) id() records.Partition {
	return records.Partition{Topic: p.topic.id, Index: p.index}
}

func (p *partition) compare(other *partition) int { return p.id().Compare(other.id()) }

// metadata returns the partition's state in the manager's image.
func (p *partition) metadata() image.Partition {
	state, _ := p.topic.image.Partition(p.index)
	return state
}

// partitions has all local replicas. They are kept by topic, because changes come by topic, and a map of a
// million would miss the processor's cache for each.
type partitions struct {
	topics map[metadatapb.UUID]*topic
	count  int
}

// find returns nil for a partition that has no replica here.
func (s *partitions) find(id records.Partition) *partition {
	if t := s.topics[id.Topic]; t != nil && id.Index >= 0 && int(id.Index) < len(t.partitions) {
		return t.partitions[id.Index]
	}
	return nil
}

// update finds a replica that has changed, or adds it.
func (s *partitions) update(replica publisher.Replica) *partition {
	t := s.topics[replica.Topic.ID()]
	if t == nil {
		t = &topic{id: replica.Topic.ID()}
		s.topics[t.id] = t
	}
	t.image = replica.Topic
	if missing := int(t.image.PartitionCount()) - len(t.partitions); missing > 0 {
		t.partitions = append(t.partitions, make([]*partition, missing)...)
	}
	p := t.partitions[replica.Index]
	if p == nil {
		p = &partition{topic: t, index: replica.Index, leaderEpoch: records.NoEpoch, source: image.NoLeader}
		t.partitions[p.index] = p
		t.count++
		s.count++
	}
	return p
}

func (s *partitions) remove(p *partition) {
	p.topic.partitions[p.index] = nil
	s.count--
	if p.topic.count--; p.topic.count == 0 {
		delete(s.topics, p.topic.id)
	}
}

// all yields the replicas, with those of a topic together.
func (s *partitions) all(yield func(*partition) bool) {
	for _, t := range s.topics {
		for _, p := range t.partitions {
			if p != nil && !yield(p) {
				return
			}
		}
	}
}
