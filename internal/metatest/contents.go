package metatest

import (
	"fmt"
	"iter"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Contents is a copy of all that an image shows, in plain values that share no memory with it that
// could change. It rests on neither the image's records nor its fingerprint, so it can judge both.
type Contents struct {
	identity    string
	producerIDs int64
	// entities has each entity's text, which includes its key.
	entities map[string]bool
	topics   map[metadatapb.UUID]*topicContents
}

type topicContents struct {
	name       string
	partitions []image.Partition
}

// ContentsOf reads an image.
func ContentsOf(img *image.MetadataImage) *Contents {
	c := &Contents{
		identity:    identityOf(img),
		producerIDs: img.ProducerIDs().Next(),
		entities:    map[string]bool{},
		topics:      map[metadatapb.UUID]*topicContents{},
	}
	addAll(c, img.Features().All())
	addAll(c, img.Cluster().Brokers())
	addAll(c, img.Cluster().Controllers())
	addAll(c, img.Configs().All())
	addAll(c, img.ClientQuotas().All())
	addAll(c, img.ACLs().All())
	addAll(c, img.SCRAM().All())
	addAll(c, img.DelegationTokens().All())
	addAll(c, img.Functions().All())
	addAll(c, img.Functions().Assignments())
	addAll(c, img.Functions().Workers())
	for topic := range img.Topics().All() {
		copied := &topicContents{topic.Name(), make([]image.Partition, 0, topic.PartitionCount())}
		for _, p := range topic.Partitions() {
			copied.partitions = append(copied.partitions, p)
		}
		c.topics[topic.ID()] = copied
	}
	return c
}

func identityOf(img *image.MetadataImage) string {
	recovery, _ := img.Cluster().Recovery()
	return text(img.Cluster().Identity()) + text(recovery)
}

func text(entity any) string { return fmt.Sprintf("%T%+v", entity, entity) }

func addAll[V any](c *Contents, entities iter.Seq[V]) {
	for entity := range entities {
		c.entities[text(entity)] = true
	}
}

// Require fails the test unless the image shows these contents.
func (c *Contents) Require(t T, img *image.MetadataImage) {
	t.Helper()
	got := ContentsOf(img)
	require.Equal(t, c.identity, got.identity)
	require.Equal(t, c.producerIDs, got.producerIDs)
	require.Equal(t, c.entities, got.entities)
	require.Len(t, got.topics, len(c.topics))
	require.Equal(t, len(c.topics), img.Topics().Len())
	count := 0
	for id, want := range c.topics {
		require.NotNil(t, got.topics[id], "topic %s is missing", want.name)
		require.Equal(t, want.name, got.topics[id].name)
		require.Same(t, img.Topics().ByName(want.name), img.Topics().ByID(id))
		if !slices.Equal(want.partitions, got.topics[id].partitions) { // much faster than reflection
			require.Equal(t, want.partitions, got.topics[id].partitions, "topic %s", want.name)
		}
		count += len(want.partitions)
	}
	require.Equal(t, count, img.Topics().PartitionCount())
}

// RequireEqual fails the test unless two images have the same contents and fingerprint.
func RequireEqual(t T, want, got *image.MetadataImage) {
	t.Helper()
	ContentsOf(want).Require(t, got)
	require.Equal(t, want.Fingerprint(), got.Fingerprint())
}

// Follow does what a delta says, as a publisher with a copy of its own would. It fails the test if
// the delta misstates what was there before, or lists something that has not changed. Of the image
// it reads only the cluster's identity and its recovery, which deltas do not describe.
func (c *Contents) Follow(t T, d *delta.MetadataDelta, img *image.MetadataImage) {
	t.Helper()
	c.identity = identityOf(img)
	require.Equal(t, c.producerIDs, d.ProducerIDs().Old)
	c.producerIDs = d.ProducerIDs().New
	follow(t, c, d.Features())
	follow(t, c, d.Cluster().Brokers)
	follow(t, c, d.Cluster().Controllers)
	follow(t, c, d.Configs())
	follow(t, c, d.ClientQuotas())
	follow(t, c, d.ACLs())
	follow(t, c, d.SCRAM())
	follow(t, c, d.DelegationTokens())
	follow(t, c, d.Functions().Functions)
	follow(t, c, d.Functions().Assignments)
	follow(t, c, d.Functions().Workers)

	topics := d.Topics()
	for _, topic := range topics.Deleted {
		require.NotNil(t, c.topics[topic.ID()], "topic %s was not there", topic.Name())
		delete(c.topics, topic.ID())
	}
	for _, topic := range topics.Changed {
		c.followTopic(t, topic)
	}
}

func follow[V any](t T, c *Contents, changes []delta.Change[V]) {
	t.Helper()
	for _, change := range changes {
		require.NotEqual(t, change.Old, change.New)
		if change.Old != nil {
			require.Contains(t, c.entities, text(*change.Old))
			delete(c.entities, text(*change.Old))
		}
		if change.New != nil {
			c.entities[text(*change.New)] = true
		}
	}
}

func (c *Contents) followTopic(t T, topic delta.TopicDelta) {
	t.Helper()
	id, name := topic.New.ID(), topic.New.Name()
	require.Equal(t, c.topics[id] == nil, topic.Old == nil, "whether topic %s is new", name)
	if topic.Old == nil {
		c.topics[id] = &topicContents{name: name}
	}
	copied := c.topics[id]
	changed := topic.Old == nil || copied.name != name
	copied.name = name
	if count := int(topic.New.PartitionCount()); count < len(copied.partitions) {
		copied.partitions, changed = copied.partitions[:count], true
	}
	for index, p := range topic.Partitions() {
		changed = true
		before, existed := topic.Before(index)
		switch {
		case !existed && int(index) == len(copied.partitions):
			copied.partitions = append(copied.partitions, p)
		case existed && before == copied.partitions[index] && before != p:
			copied.partitions[index] = p
		default:
			require.Failf(t, "a wrong change", "%s/%d is said to go from %+v to %+v", name, index, before, p)
		}
	}
	require.True(t, changed, "topic %s is listed, and has not changed", name)
}
