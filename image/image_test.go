package image_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestRecordsRebuildTheImage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, img := metatest.Replay(t, image.Empty(), metatest.Histories().Draw(t, "history")...)
		records := slices.Collect(img.Records())
		_, rebuilt := metatest.Replay(t, image.Empty(), records...)
		metatest.RequireEqual(t, img, rebuilt)

		same := func(a, b *metadatapb.Record) bool { return proto.Equal(a, b) }
		require.True(t, slices.EqualFunc(records, slices.Collect(rebuilt.Records()), same),
			"equal images yield equal records")
		for _, record := range records {
			require.LessOrEqual(t, len(record.GetPartitions().GetLeaders()), 4096)
		}
	})
}

func TestRecordsStopWhenAsked(t *testing.T) {
	img := metatest.Image(t, fixedHistory(t)...)
	for want := range len(slices.Collect(img.Records())) {
		got := 0
		for _, err := range img.Snapshot().Records {
			require.NoError(t, err)
			if got == want {
				break
			}
			got++
		}
		assert.Equal(t, want, got)
	}
}

func TestNoImageEverChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var images []*image.MetadataImage
		var contents []*metatest.Contents
		var fingerprints []image.Fingerprint
		d := delta.New(image.Empty())
		for _, batch := range metatest.Cut(t, metatest.Histories().Draw(t, "history")) {
			for _, record := range batch {
				require.NoError(t, d.Replay(record))
			}
			img := d.Apply(image.MetadataProvenance{})
			images = append(images, img)
			contents, fingerprints = append(contents, metatest.ContentsOf(img)), append(fingerprints, img.Fingerprint())
			if rapid.Bool().Draw(t, "new builder") {
				d = delta.New(img)
			}
		}
		for i, img := range images {
			contents[i].Require(t, img)
			require.Equal(t, fingerprints[i], img.Fingerprint())
		}
	})
}

// This test does most of its work under the race detector.
func TestImagesCanBeDerivedFromOneAtOnce(t *testing.T) {
	// Enough entities for trees of several levels, whose inner nodes are shared.
	var crowd []*metadatapb.Record
	for i := range 100 {
		name := metatest.ID(1000 + i).String()
		crowd = append(crowd, image.Config{Key: name}.Record())
		crowd = append(crowd, metatest.CreateTopic(metatest.ID(1000+i), name, metatest.Partition(1))...)
	}
	crowded := metatest.Image(t, crowd...)

	rapid.Check(t, func(t *rapid.T) {
		history := metatest.Histories().Draw(t, "history")
		cut := rapid.IntRange(1, len(history)).Draw(t, "cut")
		_, base := metatest.Replay(t, crowded, history[:cut]...)
		before := metatest.ContentsOf(base)

		// Each goroutine goes a different distance, so that a write to anything shared shows.
		ends := rapid.SliceOfN(rapid.IntRange(cut, len(history)), 3, 3).Draw(t, "ends")
		derived, errs := make([]*image.MetadataImage, len(ends)), make([]error, len(ends))
		var read *metatest.Contents
		var group sync.WaitGroup
		group.Go(func() { read = metatest.ContentsOf(base) })
		for i, end := range ends {
			group.Go(func() {
				d := delta.New(base)
				for _, record := range history[cut:end] {
					errs[i] = errors.Join(errs[i], d.Replay(record))
				}
				derived[i] = d.Apply(image.MetadataProvenance{})
			})
		}
		group.Wait()

		require.NoError(t, errors.Join(errs...))
		before.Require(t, base)
		read.Require(t, base)
		for i, end := range ends {
			_, alone := metatest.Replay(t, crowded, history[:end]...)
			metatest.RequireEqual(t, alone, derived[i])
		}
	})
}

func TestRecordsShareNoMemoryWithImages(t *testing.T) {
	history := fixedHistory(t)
	img := metatest.Image(t, history...)
	contents := metatest.ContentsOf(img)
	for _, record := range slices.AppendSeq(history, img.Records()) {
		clear(record.GetScramCredential().GetSalt())
		clear(record.GetScramCredential().GetStoredKey())
		clear(record.GetScramCredential().GetServerKey())
		clear(record.GetDelegationToken().GetRenewers())
		clear(record.GetTopic().GetId())
		clear(record.GetFunction().GetFormerParallelisms())
		clear(record.GetFunction().GetSpec().GetInputs())
		clear(record.GetFunction().GetSpec().GetWorkers())
		for _, directory := range record.GetRegisterBroker().GetDirectories() {
			clear(directory)
		}
		for _, sets := range record.GetPartitions().GetSets() {
			clear(sets.GetReplicas())
		}
	}
	contents.Require(t, img)
}

func TestLookups(t *testing.T) {
	img := metatest.Image(t, fixedHistory(t)...)

	broker, found := img.Cluster().Broker(4)
	require.True(t, found)
	endpoint, found := broker.Endpoint("internal")
	require.True(t, found)
	assert.Equal(t, "b4.example:9092", endpoint.Address())
	_, found = broker.Endpoint("EXTERNAL")
	assert.False(t, found)
	assert.Equal(t, "[::1]:1", image.Endpoint{Host: "::1", Port: 1}.Address())

	assert.Equal(t, image.ClusterIdentity{ID: "cluster", LastBrokerEpoch: 40}, img.Cluster().Identity())
	assert.EqualValues(t, 2, img.Features().Level("group.version"))
	assert.Zero(t, img.Features().Level("unknown"))
	assert.Equal(t,
		[]image.Config{{Resource: image.TopicResource("shop.orders"), Key: "retention.ms", Value: "1000"}},
		slices.Collect(img.Configs().Of(image.TopicResource("shop.orders"))))
	assert.Empty(t, slices.Collect(img.Configs().Of(image.TopicResource("shop"))))

	// A default client id is not the same as none.
	alice := image.QuotaEntity{User: image.QuotaName{Present: true, Name: "alice"}}
	_, found = img.ClientQuotas().Get(alice, "producer_byte_rate")
	assert.False(t, found)
	alice.ClientID.Present = true
	_, found = img.ClientQuotas().Get(alice, "producer_byte_rate")
	assert.True(t, found)
}

func TestOnlyUnfencedBrokersThatAreNotStoppingAreActive(t *testing.T) {
	assert.True(t, image.Broker{}.Active())
	assert.False(t, image.Broker{Fenced: true}.Active())
	assert.False(t, image.Broker{ShuttingDown: true}.Active())
}

func TestLiveWorkersAreTheWorkersAndTheActiveBrokersThatAreOne(t *testing.T) {
	endpoints := []image.Endpoint{{Listener: "OUT", Host: "outside", Port: 1}, {Listener: "IN", Host: "inside", Port: 2}}
	img := metatest.Image(t,
		image.Broker{ID: 1, Epoch: 9, Worker: true, Endpoints: endpoints, InterBrokerListener: "IN"}.Record(),
		image.Broker{ID: 2}.Record(),
		image.Broker{ID: 3, Worker: true, Fenced: true}.Record(),
		image.Broker{ID: 4, Worker: true, ShuttingDown: true}.Record(),
		image.Worker{ID: 5}.Record())
	assert.Equal(t, []image.Worker{{ID: 1, Epoch: 9, Host: "inside", Port: 2}, {ID: 5}}, img.LiveWorkers())
}
