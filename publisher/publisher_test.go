package publisher_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

const self = 1

// spy stands behind a publisher, and writes down what it is told.
type spy struct {
	t         *testing.T
	publisher loader.MetadataPublisher
	image     *image.MetadataImage
	calls     []string
}

// publish returns the calls that one delta causes.
func (s *spy) publish(records ...*metadatapb.Record) []string {
	s.t.Helper()
	d, img := metatest.Replay(s.t, s.image, records...)
	s.image, s.calls = img, nil
	require.NoError(s.t, s.publisher.OnMetadataUpdate(d, img, loader.Manifest{}))
	return s.calls
}

func (s *spy) note(format string, args ...any) {
	s.calls = append(s.calls, fmt.Sprintf(format, args...))
}
func (s *spy) Elect(partition, epoch int32)  { s.note("elect %d@%d", partition, epoch) }
func (s *spy) Resign(partition, epoch int32) { s.note("resign %d@%d", partition, epoch) }

func (s *spy) ApplyChanges(img *image.MetadataImage, changes publisher.ReplicaChanges) error {
	assert.Same(s.t, s.image, img)
	for i, replicas := range [][]publisher.Replica{changes.Deleted, changes.Leaders, changes.Followers} {
		for _, r := range replicas {
			s.note("%s %d/%d", []string{"delete", "lead", "follow"}[i], r.Topic.ID()[15], r.Index)
		}
	}
	s.note("brokers %v", changes.Brokers)
	return nil
}

type managerFunc func(*image.MetadataImage, publisher.ReplicaChanges) error

func (f managerFunc) ApplyChanges(img *image.MetadataImage, changes publisher.ReplicaChanges) error {
	return f(img, changes)
}

func TestCache(t *testing.T) {
	cache := publisher.NewMetadataCache()
	img, replaced := cache.Watch()
	assert.Equal(t, image.Empty(), img)
	assert.Same(t, img, cache.Image())

	next := metatest.Image(t)
	require.NoError(t, cache.OnMetadataUpdate(delta.Between(img, next), next, loader.Manifest{}))
	<-replaced
	img, replaced = cache.Watch()
	assert.Same(t, next, img)
	assert.Same(t, next, cache.Image())
	select {
	case <-replaced:
		t.Error("the channel closed before the next image")
	default:
	}
}

func (s *spy) Reconfigure(settings map[string]string) { s.note("%v", settings) }

func TestConfigs(t *testing.T) {
	s := &spy{t: t, image: metatest.Image(t)}
	s.publisher = publisher.NewConfigs(self, s)
	set := func(broker, key, value string) *metadatapb.Record {
		return image.Config{Resource: image.ConfigResource{Type: image.ResourceBroker, Name: broker}, Key: key, Value: value}.Record()
	}
	assert.Empty(t, s.publish(set("2", "a", "other's")))
	assert.Equal(t, []string{"map[a:own b:shared]"}, s.publish(set("1", "a", "own"), set("", "a", "shared"), set("", "b", "shared")))
	removal := set("1", "a", "")
	removal.GetConfig().Value = nil
	assert.Equal(t, []string{"map[a:shared b:shared]"}, s.publish(removal))
}

func TestReplicas(t *testing.T) {
	s := &spy{t: t, image: metatest.Image(t)}
	s.publisher = publisher.NewReplicas(self, s)
	id := metatest.ID(1)

	assert.Equal(t, []string{"lead 1/0", "follow 1/1", "brokers []"}, s.publish(
		metatest.CreateTopic(id, "orders", metatest.Partition(1, 2), metatest.Partition(2, 1), metatest.Partition(2, 3))...))
	assert.Equal(t, []string{"lead 1/0", "brokers []"},
		s.publish(metatest.Patch(id, &metadatapb.PartitionPatch{Isr: metatest.Brokers(1)}, 0)),
		"a new partition epoch alone")
	assert.Equal(t, []string{"follow 1/0", "brokers []"}, s.publish(metatest.SetLeader(id, image.NoLeader, 0, 2)))
	assert.Equal(t, []string{"delete 1/1", "follow 1/2", "brokers []"}, s.publish(
		metatest.Patch(id, &metadatapb.PartitionPatch{Replicas: metatest.Brokers(2, 3)}, 1),
		metatest.Patch(id, &metadatapb.PartitionPatch{Replicas: metatest.Brokers(2, 1)}, 2)), "replicas that move")
	assert.Equal(t, []string{"delete 1/0", "delete 1/2", "lead 2/0", "brokers []"}, s.publish(append(
		[]*metadatapb.Record{metatest.RemoveTopic(id)},
		metatest.CreateTopic(metatest.ID(2), "orders", metatest.Partition(1))...)...), "a name used again")

	assert.Equal(t, []string{"brokers [7]"}, s.publish(image.Broker{ID: 7}.Record()))
	assert.Equal(t, []string{"brokers [7]"}, s.publish(metatest.Record(&metadatapb.UnregisterBroker{Id: 7})))
	assert.Equal(t, []string{"brokers []"}, s.publish(image.Config{Key: "min.insync.replicas"}.Record()))
}

func TestManyReplicasComeInSeveralCalls(t *testing.T) {
	const partitions = 5000
	var calls []publisher.ReplicaChanges
	p := publisher.NewReplicas(self, managerFunc(func(_ *image.MetadataImage, changes publisher.ReplicaChanges) error {
		calls = append(calls, changes)
		return nil
	}))
	states := slices.Repeat([]image.Partition{metatest.Partition(1, 2), metatest.Partition(2, 1)}, partitions/2)
	img := metatest.Image(t, append(metatest.CreateTopic(metatest.ID(1), "orders", states...), image.Broker{ID: 7}.Record())...)
	require.NoError(t, p.OnMetadataUpdate(delta.Between(image.Empty(), img), img, loader.Manifest{}))

	require.Greater(t, len(calls), 1)
	listed := map[int32]int{}
	for i, call := range calls {
		assert.Equal(t, i == len(calls)-1, len(call.Brokers) > 0)
		for parity, replicas := range [][]publisher.Replica{call.Leaders, call.Followers} {
			for _, replica := range replicas {
				require.EqualValues(t, parity, replica.Index%2)
				listed[replica.Index]++
				require.Equal(t, 1, listed[replica.Index])
			}
		}
	}
	assert.Len(t, listed, partitions)
}

func TestReplicasPassesErrorsOn(t *testing.T) {
	failure := errors.New("disk full")
	p := publisher.NewReplicas(self, managerFunc(func(*image.MetadataImage, publisher.ReplicaChanges) error {
		return failure
	}))
	require.ErrorIs(t, p.OnMetadataUpdate(delta.New(image.Empty()), image.Empty(), loader.Manifest{}), failure)
}

// Each step is a delta from the log or a snapshot, and the last one goes back in time.
func TestAManagerThatObeysHoldsExactlyItsReplicas(t *testing.T) {
	type key struct {
		topic metadatapb.UUID
		index int32
	}
	rapid.Check(t, func(t *rapid.T) {
		held := map[key]image.Partition{}
		p := publisher.NewReplicas(self, managerFunc(func(_ *image.MetadataImage, changes publisher.ReplicaChanges) error {
			for _, r := range changes.Deleted {
				if _, found := held[key{r.Topic.ID(), r.Index}]; !found {
					t.Fatalf("%s/%d is not held", r.Topic.Name(), r.Index)
				}
				delete(held, key{r.Topic.ID(), r.Index})
			}
			for i, r := range slices.Concat(changes.Leaders, changes.Followers) {
				state, _ := r.Topic.Partition(r.Index)
				if (state.Leader == self) != (i < len(changes.Leaders)) {
					t.Fatalf("%s/%d has the wrong role", r.Topic.Name(), r.Index)
				}
				held[key{r.Topic.ID(), r.Index}] = state
			}
			return nil
		}))
		publish := func(d *delta.MetadataDelta, img *image.MetadataImage) {
			require.NoError(t, p.OnMetadataUpdate(d, img, loader.Manifest{}))
			want := map[key]image.Partition{}
			for topic := range img.Topics().All() {
				for index, state := range topic.Partitions() {
					if state.Replicas.Contains(self) {
						want[key{topic.ID(), index}] = state
					}
				}
			}
			require.True(t, maps.Equal(want, held), "%d replicas are held, of %d", len(held), len(want))
		}

		images := []*image.MetadataImage{image.Empty()}
		for i, batch := range metatest.Cut(t, metatest.Histories().Draw(t, "history")) {
			d, img := metatest.Replay(t, images[i], batch...)
			if rapid.Bool().Draw(t, "snapshot") {
				_, img = metatest.Replay(t, image.Empty(), slices.Collect(img.Records())...)
				d = delta.Between(images[i], img)
			}
			publish(d, img)
			images = append(images, img)
		}
		earlier := images[rapid.IntRange(0, len(images)-1).Draw(t, "earlier")]
		publish(delta.Between(images[len(images)-1], earlier), earlier)
	})
}

func TestCoordinator(t *testing.T) {
	s := &spy{t: t, image: metatest.Image(t)}
	s.publisher = publisher.NewCoordinator("groups", self, "__consumer_offsets", s)
	assert.Equal(t, "groups", s.publisher.Name())
	create := func(id metadatapb.UUID) []*metadatapb.Record {
		return metatest.CreateTopic(id, "__consumer_offsets",
			metatest.Partition(1, 2), metatest.Partition(2, 1), metatest.Partition(2, 3))
	}
	first, second := metatest.ID(1), metatest.ID(2)

	assert.Empty(t, s.publish(metatest.CreateTopic(metatest.ID(9), "orders", metatest.Partition(1))...))
	assert.Equal(t, []string{"elect 0@0"}, s.publish(create(first)...))
	assert.Empty(t, s.publish(metatest.Patch(first, &metadatapb.PartitionPatch{Isr: metatest.Brokers(1)}, 0)),
		"the leader epoch is the same")
	assert.Equal(t, []string{"elect 0@2"}, s.publish(metatest.SetLeader(first, 2, 0), metatest.SetLeader(first, 1, 0)),
		"another broker has led meanwhile")
	assert.Equal(t, []string{"resign 0@3", "elect 1@1"},
		s.publish(metatest.SetLeader(first, image.NoLeader, 0, 2), metatest.SetLeader(first, 1, 1)))
	assert.Empty(t, s.publish(metatest.SetLeader(first, 2, 0)), "it has already resigned")
	assert.Empty(t, s.publish(metatest.SetLeader(first, 1, 0), metatest.SetLeader(first, 2, 0)), "it never saw that it led")

	assert.Equal(t, []string{"resign 0@-1", "resign 1@-1", "elect 0@0"},
		s.publish(append([]*metadatapb.Record{metatest.RemoveTopic(first)}, create(second)...)...))
	assert.Equal(t, []string{"resign 0@-1"}, s.publish(metatest.RemoveTopic(second)))
	assert.Empty(t, s.publish())
}
