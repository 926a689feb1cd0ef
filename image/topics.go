package image

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/balsa/balsa/proto/metadatapb"
)

// TopicsImage holds the topics.
type TopicsImage struct {
	// byName holds only ids, so that a change of partitions has one tree to copy.
	byName tree[namedTopic]
	byID   tree[identifiedTopic]
	// dotted holds the names that contain a dot, to find collisions without a scan.
	dotted     tree[dottedName]
	partitions int
	sum        uint64
}

type namedTopic struct {
	name string
	id   metadatapb.UUID
}

type identifiedTopic struct {
	id    metadatapb.UUID
	topic *TopicImage
}

type dottedName struct {
	folded, name string
}

func (n namedTopic) compare(other namedTopic) int           { return cmp.Compare(n.name, other.name) }
func (n identifiedTopic) compare(other identifiedTopic) int { return n.id.Compare(other.id) }
func (n dottedName) compare(other dottedName) int {
	return cmp.Or(cmp.Compare(n.folded, other.folded), cmp.Compare(n.name, other.name))
}

func foldDots(name string) string { return strings.ReplaceAll(name, ".", "_") }

// Len returns the number of topics.
func (t *TopicsImage) Len() int { return count(t.byName) }

// PartitionCount returns the number of partitions of all topics.
func (t *TopicsImage) PartitionCount() int { return t.partitions }

// ByName finds a topic, or returns nil.
func (t *TopicsImage) ByName(name string) *TopicImage {
	entry, found := find(t.byName, namedTopic{name: name})
	if !found {
		return nil
	}
	return t.ByID(entry.id)
}

// ByID finds a topic, or returns nil.
func (t *TopicsImage) ByID(id metadatapb.UUID) *TopicImage {
	entry, _ := find(t.byID, identifiedTopic{id: id})
	return entry.topic
}

// All yields the topics by name.
func (t *TopicsImage) All() iter.Seq[*TopicImage] { return t.From("") }

// From yields the topics by name, from this name on.
func (t *TopicsImage) From(name string) iter.Seq[*TopicImage] {
	return func(yield func(*TopicImage) bool) {
		for entry := range eachFrom(t.byName, namedTopic{name: name}, func(namedTopic) bool { return true }) {
			if !yield(t.ByID(entry.id)) {
				return
			}
		}
	}
}

// FromID yields the topics by id, from this id on. From the zero id, it is the fastest way through all.
func (t *TopicsImage) FromID(id metadatapb.UUID) iter.Seq[*TopicImage] {
	return func(yield func(*TopicImage) bool) {
		for entry := range eachFrom(t.byID, identifiedTopic{id: id}, func(identifiedTopic) bool { return true }) {
			if !yield(entry.topic) {
				return
			}
		}
	}
}

// Lookalike finds a topic whose name equals this one when dots are taken for underscores, as they
// are in the names of Kafka's metrics.
func (t *TopicsImage) Lookalike(name string) (string, bool) {
	folded := foldDots(name)
	if t.ByName(folded) != nil {
		return folded, true
	}
	for entry := range eachFrom(t.dotted, dottedName{folded: folded}, func(n dottedName) bool { return n.folded == folded }) {
		return entry.name, true
	}
	return "", false
}

func (t *TopicsImage) records() iter.Seq[*metadatapb.Record] {
	return func(yield func(*metadatapb.Record) bool) {
		k := packer{}
		for topic := range t.FromID(metadatapb.UUID{}) {
			if !topic.writeRecords(k, yield) {
				return
			}
		}
	}
}

// AddTopic adds a topic that has no partitions. Its id and its name must both be free.
func (b *Builder) AddTopic(id metadatapb.UUID, name string) error {
	topics := &b.next.topics
	if taken := cmp.Or(topics.ByID(id), topics.ByName(name)); taken != nil {
		return fmt.Errorf("topic %q with id %s clashes with topic %q with id %s", name, id, taken.name, taken.id)
	}
	topic := (&TopicImage{id: id, name: name, sum: newDigest("topic").id(id).text(name).sum()}).copyFor(b.edit)
	writable(&topics.byName, b.edit).Set(namedTopic{name, id})
	writable(&topics.byID, b.edit).Set(identifiedTopic{id, topic})
	if folded := foldDots(name); folded != name {
		writable(&topics.dotted, b.edit).Set(dottedName{folded, name})
	}
	topics.sum += topic.sum
	return nil
}

// RemoveTopic drops a topic and its partitions, if there is one with this id.
func (b *Builder) RemoveTopic(id metadatapb.UUID) {
	topics := &b.next.topics
	topic := topics.ByID(id)
	if topic == nil {
		return
	}
	writable(&topics.byName, b.edit).Delete(namedTopic{name: topic.name})
	writable(&topics.byID, b.edit).Delete(identifiedTopic{id: id})
	if folded := foldDots(topic.name); folded != topic.name {
		writable(&topics.dotted, b.edit).Delete(dottedName{folded, topic.name})
	}
	topics.partitions -= int(topic.PartitionCount())
	topics.sum -= topic.sum
}

// writable returns a topic that may be changed in place. Add its change of sum and count to the image's.
func (b *Builder) writable(id metadatapb.UUID) (*TopicImage, error) {
	if b.recent == nil {
		b.recent = new(recentSets)
	}
	topic := b.next.topics.ByID(id)
	if topic == nil {
		return nil, fmt.Errorf("no topic has id %s", id)
	}
	if topic.edit != b.edit {
		topic = topic.copyFor(b.edit)
		writable(&b.next.topics.byID, b.edit).Set(identifiedTopic{id, topic})
	}
	return topic, nil
}

// SetPartitions replaces count partitions of a topic from index first on, and adds those that go past its
// last, which may leave no gap. It calls state for each, counting from 0.
func (b *Builder) SetPartitions(id metadatapb.UUID, first int32, count int, state func(i int) Partition) error {
	topic, err := b.writable(id)
	if err != nil {
		return err
	}
	topics, had, sum := &b.next.topics, topic.PartitionCount(), topic.sum
	if count > 0 && (first < 0 || first > had) {
		return fmt.Errorf("topic %q has %d partitions, so partition %d cannot be set", topic.name, had, first)
	}
	for i := range count {
		p := state(i)
		topic.setPartition(b.edit, first+int32(i), b.recent.store(&p), count-1-i)
	}
	topics.sum += topic.sum - sum
	topics.partitions += int(topic.PartitionCount() - had)
	return nil
}

// ChangePartitions calls change for each of some partitions of a topic in turn, with its place among the
// indexes, and keeps what that makes of it.
func (b *Builder) ChangePartitions(id metadatapb.UUID, indexes []int32, change func(i int, p *Partition)) error {
	topic, err := b.writable(id)
	if err != nil {
		return err
	}
	count, sum := topic.PartitionCount(), topic.sum
	if i := slices.IndexFunc(indexes, func(index int32) bool { return index < 0 || index >= count }); i >= 0 {
		return fmt.Errorf("topic %q has no partition %d", topic.name, indexes[i])
	}
	for i, index := range indexes {
		b.changed, _ = topic.Partition(index)
		change(i, &b.changed)
		topic.setPartition(b.edit, index, b.recent.store(&b.changed), 0)
	}
	b.next.topics.sum += topic.sum - sum
	return nil
}
