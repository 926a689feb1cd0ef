package inspect

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func TestAnyHistoryCanBeToldAndRevisited(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := metatest.NewLog(t)
		var batches []*metadatapb.Batch
		var images []*image.MetadataImage
		for _, records := range metatest.Cut(t, metatest.Histories().Draw(t, "history")) {
			_, batch := log.Append(records...)
			batches, images = append(batches, batch), append(images, log.Image())
		}
		journal := &Journal{Warn: func(err error) { t.Error(err) }, read: func(_ context.Context, _ Point, feed raftlog.Feed, _ func(error)) error {
			for i, batch := range batches {
				if err := feed.Commit(images[i].Provenance().Position, proto.CloneOf(batch)); err != nil {
					return err
				}
			}
			return nil
		}}

		some := rapid.SampledFrom(images).Draw(t, "image")
		for _, point := range []Point{{offset: some.Provenance().Position.Offset}, {time: some.Provenance().Time}} {
			view, err := journal.At(t.Context(), point)
			require.NoError(t, err)
			require.Equal(t, some.Provenance(), view.Image.Provenance())
			require.Equal(t, some.Fingerprint(), view.Image.Fingerprint())
		}

		first, last := View{Image: some}, View{Image: log.Image()}
		for _, asJSON := range []bool{false, true} {
			var why, records, forth, back, none bytes.Buffer
			require.NoError(t, journal.Why(t.Context(), &why, "/", Span{}, asJSON))
			require.NoError(t, journal.Log(t.Context(), &records, Span{}, RecordFilter{}, asJSON))
			require.NoError(t, journal.Log(t.Context(), &none, Span{}, RecordFilter{Broker: new(int32(-5))}, false))
			require.NoError(t, Diff(&forth, first, last, "/", asJSON))
			require.NoError(t, Diff(&back, last, first, "/", asJSON))
			require.NoError(t, Diff(&none, last, last, "/", false))
			require.Empty(t, none.String())
			for _, output := range []*bytes.Buffer{&why, &records, &forth, &back} {
				require.True(t, !asJSON || json.Valid(output.Bytes()), output.String())
			}
		}
	})
}
