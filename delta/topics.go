package delta

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// TopicsDelta lists the topics that changed. Act on Deleted first: a name that one topic gave up
// may be in Changed under a new id.
type TopicsDelta struct {
	// Deleted holds the topics as they were.
	Deleted []*image.TopicImage
	// Changed holds the topics that were created, or whose partitions changed.
	Changed []TopicDelta
}

// TopicDelta is one topic before and after. Old is nil if the topic is new. New has fewer
// partitions or another name only after a snapshot that took the log back or repaired a divergence.
type TopicDelta struct {
	Old, New *image.TopicImage
}

// Partitions yields the partitions that are new or changed, in their new state.
func (t TopicDelta) Partitions() iter.Seq2[int32, image.Partition] { return t.New.ChangedSince(t.Old) }

// Before returns a partition as it was, if it existed.
func (t TopicDelta) Before(index int32) (image.Partition, bool) {
	if t.Old == nil {
		return image.Partition{}, false
	}
	return t.Old.Partition(index)
}

func (t TopicDelta) empty() bool {
	for range t.Partitions() {
		return false
	}
	return t.Old != nil && t.Old.Name() == t.New.Name() && t.Old.PartitionCount() == t.New.PartitionCount()
}

// Topics says what changed among the topics.
func (d *MetadataDelta) Topics() TopicsDelta {
	var topics TopicsDelta
	for _, id := range d.topics.order {
		topic := TopicDelta{Old: d.base.Topics().ByID(id), New: d.next.Topics().ByID(id)}
		switch {
		case topic.New == nil && topic.Old != nil:
			topics.Deleted = append(topics.Deleted, topic.Old)
		case topic.New != nil && !topic.empty():
			topics.Changed = append(topics.Changed, topic)
		}
	}
	return topics
}

func (d *MetadataDelta) addTopic(r *metadatapb.Topic) error {
	id := metadatapb.UUIDFrom(r.GetId())
	if id.IsZero() {
		return fmt.Errorf("topic %q has no id", r.GetName())
	}
	d.topics.add(id)
	return d.builder.AddTopic(id, r.GetName())
}

// touchTopic notes that a record is about to change a topic.
func (d *MetadataDelta) touchTopic(field []byte) metadatapb.UUID {
	id := metadatapb.UUIDFrom(field)
	d.topics.add(id)
	return id
}

func (d *MetadataDelta) removeTopic(r *metadatapb.RemoveTopic) error {
	id := d.touchTopic(r.GetId())
	topic := d.builder.Peek().Topics().ByID(id)
	if topic == nil {
		return fmt.Errorf("no topic has id %s", id)
	}
	for _, config := range slices.Collect(d.builder.Peek().Configs().Of(image.TopicResource(topic.Name()))) {
		d.configs.add(configKeyOf(config))
		d.builder.Remove(config)
	}
	d.builder.RemoveTopic(topic.ID())
	return nil
}

func (d *MetadataDelta) setPartitions(r *metadatapb.Partitions) error {
	count := len(r.SetIndexes)
	if len(r.Leaders) != count || len(r.LeaderEpochs) != count || len(r.PartitionEpochs) != count {
		return errors.New("its columns differ in length")
	}
	sets := make([]image.ReplicaSets, len(r.Sets))
	for i, s := range r.Sets {
		sets[i] = image.ReplicaSets{
			Replicas:   image.BrokerListOf(s.GetReplicas()...),
			ELR:        image.BrokerListOf(s.GetElr()...),
			LastKnown:  image.BrokerListOf(s.GetLastKnown()...),
			Adding:     image.BrokerListOf(s.GetAdding()...),
			Removing:   image.BrokerListOf(s.GetRemoving()...),
			Recovering: s.GetRecovering(),
		}
		if sets[i].ISR = sets[i].Replicas; !slices.Equal(s.GetIsr(), s.GetReplicas()) {
			sets[i].ISR = image.BrokerListOf(s.GetIsr()...)
		}
	}
	if err := checkIndexes(r.SetIndexes, len(sets), "replica sets"); err != nil {
		return err
	}
	return d.builder.SetPartitions(d.touchTopic(r.GetTopicId()), r.First, count, func(i int) image.Partition {
		return image.Partition{
			ReplicaSets: sets[r.SetIndexes[i]], Leader: r.Leaders[i], LeaderEpoch: r.LeaderEpochs[i], PartitionEpoch: r.PartitionEpochs[i],
		}
	})
}

func checkIndexes(indexes []uint32, count int, of string) error {
	for _, index := range indexes {
		if uint64(index) >= uint64(count) {
			return fmt.Errorf("it has %d %s, and refers to number %d", count, of, index)
		}
	}
	return nil
}

func (d *MetadataDelta) changePartitions(r *metadatapb.PartitionChanges) error {
	patches := make([]patch, len(r.GetPatches()))
	for i, p := range r.GetPatches() {
		patches[i] = patchFrom(p)
	}
	for _, patched := range r.GetTopics() {
		if len(patched.Partitions) != len(patched.PatchIndexes) {
			return errors.New("its columns differ in length")
		}
		err := checkIndexes(patched.PatchIndexes, len(patches), "patches")
		if err == nil {
			err = d.builder.ChangePartitions(d.touchTopic(patched.Id), patched.Partitions, func(i int, p *image.Partition) {
				patches[patched.PatchIndexes[i]].applyTo(p)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// patch is a [metadatapb.PartitionPatch] with its lists converted. A nil field is kept.
type patch struct {
	replicas, isr, elr, lastKnown, adding, removing *image.BrokerList
	leader                                          *int32
	recovering                                      *bool
}

func patchFrom(p *metadatapb.PartitionPatch) patch {
	list := func(from *metadatapb.BrokerList) *image.BrokerList {
		if from == nil {
			return nil
		}
		return new(image.BrokerListOf(from.Ids...))
	}
	return patch{
		list(p.Replicas), list(p.Isr), list(p.Elr), list(p.LastKnown), list(p.Adding), list(p.Removing), p.Leader, p.Recovering,
	}
}

func (c *patch) applyTo(p *image.Partition) {
	replace(&p.Replicas, c.replicas)
	replace(&p.ISR, c.isr)
	replace(&p.ELR, c.elr)
	replace(&p.LastKnown, c.lastKnown)
	replace(&p.Adding, c.adding)
	replace(&p.Removing, c.removing)
	replace(&p.Recovering, c.recovering)
	if c.leader != nil {
		p.Leader = *c.leader
		p.LeaderEpoch++
	}
	p.PartitionEpoch++
}

func replace[T any](field, with *T) {
	if with != nil {
		*field = *with
	}
}
