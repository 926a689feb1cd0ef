package inspect

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func retention(topic, value string) *metadatapb.Record {
	return image.Config{Resource: image.TopicResource(topic), Key: "retention.ms", Value: value}.Record()
}

// subjectOf returns a node with a broker and a topic, and then one batch for each record. Each batch
// states the fingerprint that it yields. The images are those after the records.
func subjectOf(t *testing.T, id int32, records ...*metadatapb.Record) (Subject, []*image.MetadataImage) {
	t.Helper()
	log := metatest.NewLog(t)
	begun, first := log.Append(slices.Concat([]*metadatapb.Record{metatest.Founding(), image.Broker{ID: 1, Epoch: 1}.Record()},
		metatest.CreateTopic(metatest.ID(1), "orders", metatest.Partition(1, 2)))...)
	positions, batches, images := []raftlog.Position{begun}, []*metadatapb.Batch{first}, []*image.MetadataImage{}
	for _, record := range records {
		at, batch := log.Append(record)
		positions, batches, images = append(positions, at), append(batches, batch), append(images, log.Image())
	}
	return Subject{Journal: &Journal{NodeID: id, read: func(_ context.Context, _ Point, feed raftlog.Feed, _ func(error)) error {
		for i, batch := range batches {
			if err := feed.Commit(positions[i], proto.CloneOf(batch)); err != nil {
				return err
			}
		}
		return nil
	}}}, images
}

func offsetOf(img *image.MetadataImage) int64 { return img.Provenance().Position.Offset }

func faultsOf(t *testing.T, until *Point, subjects ...Subject) []Fault {
	t.Helper()
	verdict, err := Verify(t.Context(), subjects, until)
	require.NoError(t, err)
	return verdict.Faults
}

func TestVerifyBlamesTheMinorityForAForkThatHasSinceHealed(t *testing.T) {
	forked, images := subjectOf(t, 1, retention("orders", "1"), retention("orders", "7"), retention("orders", "3"))
	second, _ := subjectOf(t, 2, retention("orders", "1"), retention("orders", "2"), retention("orders", "3"))
	behind, _ := subjectOf(t, 3, retention("orders", "1"), retention("orders", "2"))

	assert.Empty(t, faultsOf(t, nil, second, behind))
	assert.Empty(t, faultsOf(t, &Point{offset: offsetOf(images[0])}, forked, second, behind))
	assert.Equal(t, []Fault{{1, offsetOf(images[1]), "/configs/topic/orders/retention.ms", "value 2 -> 7, from node 3 to node 1"}},
		faultsOf(t, nil, forked, second, behind))
}

func TestVerifyComparesTheServedImageWithTheHistory(t *testing.T) {
	subject, own := subjectOf(t, 1, retention("orders", "1"))
	_, other := subjectOf(t, 1, retention("orders", "2"), retention("orders", "3"))
	for served, want := range map[*image.MetadataImage][]Fault{
		own[0]:   {},
		other[0]: {{1, offsetOf(own[0]), "/configs/topic/orders/retention.ms", "value 1 -> 2, from its own history to the image that it serves"}},
		other[1]: {{1, offsetOf(other[1]), "", "it serves an image that its history does not have"}},
	} {
		subject.Published = func(context.Context) (View, error) { return View{Image: served}, nil }
		assert.Equal(t, want, faultsOf(t, nil, subject))
	}
}

func TestVerifyNamesBrokenInvariants(t *testing.T) {
	list := image.BrokerListOf
	for want, p := range map[string]image.Partition{
		"its leader 1 is not in sync":             {Leader: 1, ReplicaSets: image.ReplicaSets{Replicas: list(1, 2), ISR: list(2)}},
		"its leader 2 is not a registered broker": {Leader: 2, ReplicaSets: image.ReplicaSets{Replicas: list(1, 2), ISR: list(2)}},
		"among its replicas twice":                {Leader: 1, ReplicaSets: image.ReplicaSets{Replicas: list(1, 1), ISR: list(1)}},
		"last known sets overlap":                 {Leader: 1, ReplicaSets: image.ReplicaSets{Replicas: list(1, 2), ISR: list(1), ELR: list(1)}},
		"removing sets overlap":                   {Leader: 1, ReplicaSets: image.ReplicaSets{Replicas: list(1, 2), ISR: list(1), Adding: list(3)}},
	} {
		subject, images := subjectOf(t, 1, image.PartitionsRecord(metatest.ID(1), 0, []image.Partition{p}), retention("orders", "1"))
		faults := faultsOf(t, nil, subject)
		require.Len(t, faults, 1, want)
		assert.Equal(t, []any{offsetOf(images[0]), "/topics/orders/0"}, []any{faults[0].Offset, faults[0].Path})
		assert.Contains(t, faults[0].Problem, want)
	}
	subject, images := subjectOf(t, 1, retention("nothing", "1"))
	assert.Equal(t, []Fault{{1, offsetOf(images[0]), "/configs/topic/nothing/retention.ms", "its topic does not exist"}}, faultsOf(t, nil, subject))
}
