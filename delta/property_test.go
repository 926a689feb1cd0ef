package delta_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestEveryCutIntoBatchesGivesOneImage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := metatest.Histories().Draw(t, "history")
		_, whole := metatest.Replay(t, image.Empty(), history...)
		singly := slices.Collect(slices.Chunk(history, 1))
		for _, batches := range [][][]*metadatapb.Record{metatest.Cut(t, history), singly} {
			img := image.Empty()
			for _, batch := range batches {
				_, img = metatest.Replay(t, img, batch...)
			}
			metatest.RequireEqual(t, whole, img)
		}
	})
}

func TestDeltasSayAllThatChangedAndNoMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		img := image.Empty()
		contents := metatest.ContentsOf(img)
		for _, batch := range metatest.Cut(t, metatest.Histories().Draw(t, "history")) {
			d, next := metatest.Replay(t, img, batch...)
			require.Same(t, img, d.Base())
			contents.Follow(t, d, next)
			contents.Require(t, next)
			img = next
		}
	})
}

// Going back is what a new generation of the log may do.
func TestBetweenLeadsFromAnyImageOfAHistoryToAnyOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := metatest.Histories().Draw(t, "history")
		_, from := metatest.Replay(t, image.Empty(), history[:rapid.IntRange(0, len(history)).Draw(t, "from")]...)
		_, to := metatest.Replay(t, image.Empty(), history[:len(history)-rapid.IntRange(0, len(history)).Draw(t, "to")]...)
		for _, way := range [][2]*image.MetadataImage{{from, to}, {to, from}} {
			contents := metatest.ContentsOf(way[0])
			contents.Follow(t, delta.Between(way[0], way[1]), way[1])
			contents.Require(t, way[1])
		}
	})
}

// Whatever a record holds, it is refused, or gives an image whose snapshot can be loaded.
func FuzzReplay(f *testing.F) {
	var history []*metadatapb.Record
	for seed := 0; len(history) < 60; seed++ {
		history = metatest.Histories().Example(seed)
	}
	base := metatest.Image(f, history[:30]...)
	for _, record := range append(history, image.ClusterIdentity{}.Record()) {
		bytes, err := proto.Marshal(record)
		require.NoError(f, err)
		f.Add(bytes)
	}
	f.Fuzz(func(t *testing.T, bytes []byte) {
		var record metadatapb.Record
		d := delta.New(base)
		if proto.Unmarshal(bytes, &record) != nil || d.Replay(&record) != nil {
			return
		}
		img := d.Apply(image.MetadataProvenance{})
		_, rebuilt := metatest.Replay(t, image.Empty(), slices.Collect(img.Records())...)
		metatest.RequireEqual(t, img, rebuilt)
	})
}
