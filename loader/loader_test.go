package loader_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func requireFirstUpdate(t *testing.T, got update, want *image.MetadataImage) {
	t.Helper()
	require.Equal(t, loader.Manifest{Snapshot: true}, got.manifest)
	require.Equal(t, want.Provenance(), got.image.Provenance())
	contents := metatest.ContentsOf(image.Empty())
	contents.Follow(t, got.delta, got.image)
	contents.Require(t, want)
}

func TestNothingIsPublishedBeforeCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, nil)
		n.SetLeader(raftlog.Leader{ID: 1, Epoch: 1})
		at := n.commit(metatest.Founding())
		assert.Empty(t, n.seen.take(), "the high watermark is not known")
		assert.Equal(t, at, n.Image().Provenance().Position, "images are built meanwhile")

		n.SetHighWatermark(raftlog.Position{Offset: at.Offset + 4})
		n.commit(topic(1)...)
		assert.Empty(t, n.seen.take(), "the high watermark is not reached")
		assert.Empty(t, n.seen.announced())
		assert.Equal(t, -1, n.metric("balsa_loader_published_offset"))

		n.SetHighWatermark(raftlog.Position{Offset: 1000}) // a moving mark is not chased
		at = n.commit(topic(2)...)
		requireFirstUpdate(t, n.seen.one(t), n.log.Image())
		assert.Equal(t, []raftlog.Leader{{ID: 1, Epoch: 1}}, n.seen.announced())
		assert.EqualValues(t, at.Offset, n.metric("balsa_loader_published_offset"))
		assert.Equal(t, 4, n.metric("balsa_image_partitions"))
	})
}

func TestKAFKA15389AnEmptyLogIsNotPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, nil)
		n.SetHighWatermark(raftlog.Position{})
		assert.Empty(t, n.seen.take())
		n.commit(metatest.Founding())
		requireFirstUpdate(t, n.seen.one(t), n.log.Image())
	})
}

func TestTheGateOpensOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, func(img *image.MetadataImage) bool { return img.Topics().Len() > 0 })
		n.SetHighWatermark(n.commit(metatest.Founding()))
		assert.Empty(t, n.seen.take())
		n.commit(topic(1)...)
		requireFirstUpdate(t, n.seen.one(t), n.log.Image())
		n.commit(metatest.RemoveTopic(metatest.ID(1)))
		assert.Len(t, n.seen.one(t).delta.Topics().Deleted, 1)
	})
}

func TestBatchesMergeBehindASlowPublisher(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		release := n.seen.stall()
		n.commit(topic(1)...)
		stalled := n.seen.one(t)
		second, third := n.commit(topic(2)...), n.commit(topic(3)...)
		assert.Equal(t, third, n.Image().Provenance().Position, "the log is not held up")
		assert.Empty(t, n.seen.take())

		release()
		merged := n.seen.one(t)
		assert.Same(t, stalled.image, merged.delta.Base())
		assert.Len(t, stalled.delta.Topics().Changed, 1, "a published delta does not grow")
		assert.Len(t, merged.delta.Topics().Changed, 2)
		assert.False(t, merged.manifest.Snapshot)
		require.Len(t, merged.manifest.Causes, 2)
		assert.Equal(t, second.String(), merged.manifest.Causes[0].GetSummary())
		assert.Equal(t, third.String(), merged.manifest.Causes[1].GetSummary())
	})
}

func TestCausesDoNotPileUpWithoutBound(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		at, batch := n.log.Append(topic(1)...)
		for range 1 << 16 {
			batch.Operations = append(batch.Operations, &metadatapb.Operation{})
		}
		require.NoError(t, n.Commit(at, batch))
		got := n.seen.one(t)
		assert.Equal(t, loader.Manifest{Snapshot: true}, got.manifest)
		assert.Len(t, got.delta.Topics().Changed, 1)
	})
}

func TestALatePublisherStartsFromTheEmptyImage(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		n.SetLeader(raftlog.Leader{ID: 2, Epoch: 3})
		n.commit(topic(1)...)
		n.seen.take()

		late := &recorder{name: "late"}
		require.NoError(t, n.Install(late))
		requireFirstUpdate(t, late.one(t), n.log.Image())
		assert.Equal(t, []raftlog.Leader{{ID: 2, Epoch: 3}}, late.announced())
		assert.Empty(t, n.seen.take(), "the others hear nothing of it")

		n.commit(topic(2)...)
		assert.Same(t, n.seen.one(t).delta, late.one(t).delta)
	})
}

func TestPublishersHaveUniqueNames(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		innocent := &recorder{name: "second"}
		require.ErrorContains(t, n.Install(innocent, &recorder{name: "first"}), `"first" is already installed`)
		require.Error(t, n.Install(innocent, innocent))
		assert.Empty(t, innocent.take(), "a failed call installs nothing")
	})
}

func TestPublishersRunInOrderWhateverFails(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		second := &recorder{name: "second"}
		require.NoError(t, n.Install(second))
		second.take()
		calls := make(chan string, 4)
		for _, r := range []*recorder{n.seen, second} {
			r.setHook(func() error {
				calls <- r.name
				return errors.New("disk full")
			})
		}
		n.commit(topic(1)...)
		assert.Equal(t, []string{"first", "second"}, []string{<-calls, <-calls})
		assert.Equal(t, 1, n.metric("balsa_publisher_errors_total", "first"))

		failed := n.seen.one(t)
		n.commit(topic(2)...)
		assert.Same(t, failed.image, n.seen.one(t).delta.Base(), "a delta is not delivered again")
	})
}

func TestControllerChangesAreAnnouncedOnce(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		n.SetLeader(raftlog.Leader{ID: 2, Epoch: 3})
		assert.Empty(t, n.seen.take(), "the image is the same")
		n.SetLeader(raftlog.Leader{ID: 2, Epoch: 3})
		n.commit(topic(1)...)
		assert.Equal(t, []raftlog.Leader{{ID: raftlog.NoLeader}, {ID: 2, Epoch: 3}}, n.seen.announced())
	})
}

func TestAwaitPublishedWaitsForThePublishers(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		release := n.seen.stall()
		at := n.commit(topic(1)...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := n.AwaitPublished(ctx, at)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		release()
		img, err := n.AwaitPublished(t.Context(), at)
		require.NoError(t, err)
		assert.Same(t, n.seen.one(t).image, img)
	})
}

func TestDivergenceIsReportedOnceAndHealedByASnapshot(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		at, batch := n.log.Append(topic(1)...)
		batch.Operations[0].Records[0].GetTopic().Name = "garbled"
		err := n.Commit(at, batch)
		require.ErrorIs(t, err, raftlog.ErrDiverged)
		require.ErrorContains(t, err, "from the batch at "+at.String()+" on, in: topics")
		assert.Equal(t, 1, n.metric("balsa_loader_diverged"))

		assert.Equal(t, at, n.seen.one(t).image.Provenance().Position, "the node carries on")
		n.commit(topic(2)...)

		d := n.restore()
		assert.Zero(t, n.metric("balsa_loader_diverged"))
		assert.Len(t, d.Topics().Changed, 1, "publishers hear of the repair")
	})
}

func TestABatchWithABadRecordChangesNothing(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		release := n.seen.stall()
		n.commit(topic(1)...)
		n.commit(topic(2)...) // waits in the delta that the bad batch is replayed into
		before := n.Image()

		at, good := n.log.Append(topic(3)...)
		bad := proto.CloneOf(good)
		bad.Operations[0].Records = append(topic(4), metatest.RemoveTopic(metatest.ID(9)))
		err := n.Commit(at, bad)
		require.ErrorContains(t, err, "the batch at "+at.String()+": replaying a remove_topic record")
		require.NotErrorIs(t, err, raftlog.ErrDiverged)
		assert.Same(t, before, n.Image())

		require.NoError(t, n.Commit(at, good))
		release()
		updates := n.seen.take()
		require.Len(t, updates, 2)
		contents := metatest.ContentsOf(updates[0].image)
		contents.Follow(t, updates[1].delta, updates[1].image)
		contents.Require(t, n.log.Image())
	})
}

func TestABatchMustFollowTheLast(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		before := n.Image()
		n.log.Append(topic(1)...)
		require.ErrorContains(t, n.Commit(n.log.Append(topic(2)...)), "follows 0:4, but the image is at 0:2")
		assert.Same(t, before, n.Image())
	})
}
