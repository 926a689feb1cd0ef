package image_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestLookalikeAgreesWithAScan(t *testing.T) {
	fold := func(name string) string { return strings.ReplaceAll(name, ".", "_") }
	rapid.Check(t, func(t *rapid.T) {
		_, img := metatest.Replay(t, image.Empty(), metatest.Histories().Draw(t, "history")...)
		for _, name := range []string{"a.b", "a_b", "a.b_c", "a_b_c", "a.b.c", "orders", "a", "._consumer.offsets"} {
			var want []string
			for topic := range img.Topics().All() {
				if fold(topic.Name()) == fold(name) {
					want = append(want, topic.Name())
				}
			}
			got, found := img.Topics().Lookalike(name)
			require.Equal(t, len(want) > 0, found, name)
			if found {
				require.Contains(t, want, got)
			}
		}
	})
}

func TestChangedSinceYieldsOnlyWhatDiffers(t *testing.T) {
	id, p := metatest.ID(1), metatest.Partition(1, 2)
	old := metatest.Image(t, slices.Concat(
		metatest.CreateTopic(id, "big", slices.Repeat([]image.Partition{p}, 1000)...),
		metatest.CreateTopic(metatest.ID(2), "other", p))...)
	_, next := metatest.Replay(t, old,
		metatest.SetLeader(id, 2, 255, 256), image.PartitionsRecord(id, 999, []image.Partition{p, p}))

	changed := maps.Collect(next.Topics().ByID(id).ChangedSince(old.Topics().ByID(id)))
	assert.Equal(t, []int32{255, 256, 1000}, slices.Sorted(maps.Keys(changed)))
	assert.Same(t, old.Topics().ByName("other"), next.Topics().ByName("other"))
	for _, index := range []int32{-1, 1001} {
		_, found := next.Topics().ByID(id).Partition(index)
		assert.False(t, found)
	}
}

func TestMinISR(t *testing.T) {
	for _, c := range []struct {
		name, topic, cluster string
		replicas, adding     int
		want                 int
	}{
		{name: "one replica", replicas: 1, want: 1},
		{name: "two replicas", replicas: 2, want: 1},
		{name: "three replicas", replicas: 3, want: 2},
		{name: "a replica being added does not count", replicas: 3, adding: 1, want: 1},
		{name: "the cluster's", cluster: "3", replicas: 4, want: 3},
		{name: "the topic's comes first", topic: "1", cluster: "3", replicas: 4, want: 1},
		{name: "never above the replicas", topic: "5", replicas: 4, adding: 1, want: 3},
		{name: "never below one", topic: "0", replicas: 3, want: 1},
		{name: "not a number", topic: "many", cluster: "3", replicas: 3, want: 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			var records []*metadatapb.Record
			for resource, value := range map[image.ConfigResource]string{
				image.TopicResource("orders"): c.topic, image.ClusterResource(): c.cluster,
			} {
				if value != "" {
					config := image.Config{Resource: resource, Key: "min.insync.replicas", Value: value}
					records = append(records, config.Record())
				}
			}
			brokers := []int32{1, 2, 3, 4}
			p := metatest.Partition(brokers[:c.replicas]...)
			p.Adding = image.BrokerListOf(brokers[:c.adding]...)
			assert.Equal(t, c.want, metatest.Image(t, records...).MinISR("orders", p))
		})
	}
}

func TestAwaitsBestLog(t *testing.T) {
	one := image.BrokerListOf(1)
	awaits := func(leader int32, sets image.ReplicaSets) bool {
		return image.Partition{Leader: leader, ReplicaSets: sets}.AwaitsBestLog()
	}
	assert.True(t, awaits(image.NoLeader, image.ReplicaSets{LastKnown: one}))
	assert.False(t, awaits(image.NoLeader, image.ReplicaSets{}))
	assert.False(t, awaits(image.NoLeader, image.ReplicaSets{LastKnown: one, ELR: one}))
	assert.False(t, awaits(image.NoLeader, image.ReplicaSets{LastKnown: one, ISR: one}))
	assert.False(t, awaits(1, image.ReplicaSets{LastKnown: one}))
}

func TestBrokerListBehavesAsASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids, id := rapid.SliceOf(rapid.Int32()).Draw(t, "ids"), rapid.Int32().Draw(t, "id")
		list := image.BrokerListOf(ids...)
		require.True(t, slices.Equal(ids, list.Slice()))
		require.Equal(t, fmt.Sprint(ids), list.String())
		require.Equal(t, slices.Contains(ids, id), list.Contains(id))
		require.Equal(t,
			image.BrokerListOf(slices.DeleteFunc(ids, func(other int32) bool { return other > id })...),
			list.Filter(func(other int32) bool { return other <= id }))
	})
}

// largeImage has three replicas of each partition on ten brokers.
func largeImage(b *testing.B, topics, partitions int) *image.MetadataImage {
	b.Helper()
	var records []*metadatapb.Record
	for topic := range topics {
		states := make([]image.Partition, partitions)
		for i := range states {
			first := int32(topic + i)
			states[i] = metatest.Partition(first%10, (first+1)%10, (first+2)%10)
		}
		records = append(records, metatest.CreateTopic(metatest.ID(topic), fmt.Sprint("topic-", topic), states...)...)
	}
	return metatest.Image(b, records...)
}

func forEachShape(b *testing.B, run func(b *testing.B, topics, partitions int)) {
	for _, shape := range [][2]int{{10, 100}, {100_000, 10}, {10, 100_000}, {1, 1_000_000}, {100_000, 1}} {
		b.Run(fmt.Sprintf("topics=%d/partitions=%d", shape[0], shape[1]), func(b *testing.B) { run(b, shape[0], shape[1]) })
	}
}

func BenchmarkBytesPerPartition(b *testing.B) {
	forEachShape(b, func(b *testing.B, topics, partitions int) {
		var held float64
		for b.Loop() {
			before := metatest.LiveBytes()
			img := largeImage(b, topics, partitions)
			held = metatest.LiveBytes() - before
			runtime.KeepAlive(img)
		}
		b.ReportMetric(held/float64(topics*partitions), "B/partition")
	})
}

func BenchmarkChangeOnePartition(b *testing.B) {
	forEachShape(b, func(b *testing.B, topics, partitions int) {
		img := largeImage(b, topics, partitions)
		record := metatest.SetLeader(metatest.ID(topics/2), 1, int32(partitions/2))
		b.ReportAllocs()
		for b.Loop() {
			d, next := metatest.Replay(b, img, record)
			if len(d.Topics().Changed) != 1 {
				b.Fatal("the change does not show")
			}
			img = next
		}
	})
}
