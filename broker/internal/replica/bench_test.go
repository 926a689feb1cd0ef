package replica

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

// largeImage has topics of 100 partitions, all of which broker 1 leads and brokers 2 and 3 follow.
func largeImage(b *testing.B, partitions int) *image.MetadataImage {
	b.Helper()
	records := []*metadatapb.Record{registration(1, 1), registration(2, 2), registration(3, 3)}
	states := slices.Repeat([]image.Partition{metatest.Partition(1, 2, 3)}, 100)
	for i := range partitions / len(states) {
		records = append(records, metatest.CreateTopic(metatest.ID(i), fmt.Sprint(i), states...)...)
	}
	return metatest.Image(b, records...)
}

// settled returns a manager that has the image, and has heard from all its followers.
func settled(b *testing.B, id int32, img *image.MetadataImage) *ReplicaManager {
	b.Helper()
	m := NewReplicaManager(Config{BrokerID: id})
	d := delta.Between(image.Empty(), img)
	require.NoError(b, publisher.NewReplicas(id, m).OnMetadataUpdate(d, img, loader.Manifest{}))
	for _, follower := range []int32{2, 3} {
		stream := &inbound{followerID: follower, brokerEpoch: int64(follower)}
		require.NoError(b, m.admit(stream))
		for p := range m.partitions.all {
			if p.leader != nil {
				require.NoError(b, m.hear(stream, subscribing(standing{id: p.id(), end: empty})))
			}
		}
	}
	return m
}

func BenchmarkBytesPerReplica(b *testing.B) {
	const partitions = 1_000_000
	img := largeImage(b, partitions)
	for i, role := range []string{"leader", "follower"} {
		b.Run(role, func(b *testing.B) {
			var held float64
			for b.Loop() {
				before := metatest.LiveBytes()
				m := settled(b, int32(1+i), img)
				held = metatest.LiveBytes() - before
				runtime.KeepAlive(m)
			}
			b.ReportMetric(held/partitions, "B/replica")
		})
	}
}

func BenchmarkPublishOneChange(b *testing.B) {
	for _, partitions := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			img := largeImage(b, partitions)
			replicas := publisher.NewReplicas(1, settled(b, 1, img))
			d, img := metatest.Replay(b, img, metatest.Patch(orders, &metadatapb.PartitionPatch{}, 0))
			b.ReportAllocs()
			for b.Loop() {
				if err := replicas.OnMetadataUpdate(d, img, loader.Manifest{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
