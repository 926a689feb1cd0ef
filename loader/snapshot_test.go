package loader_test

import (
	"errors"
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
	"github.com/balsa/balsa/raftlog"
)

func TestSnapshotPlusTailEqualsTheWholeLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := metatest.Histories().Draw(t, "history")
		cut := rapid.IntRange(1, len(history)).Draw(t, "cut")
		log, whole, restored := metatest.NewLog(t), loader.New(loader.Config{}), loader.New(loader.Config{})
		for _, records := range metatest.Cut(t, history[:cut]) {
			require.NoError(t, whole.Commit(log.Append(records...)))
		}
		require.NoError(t, restored.Restore(metatest.Snapshot(t, whole.Image())))
		require.Equal(t, whole.Image().Provenance(), restored.Image().Provenance())
		for _, records := range metatest.Cut(t, history[cut:]) {
			require.NoError(t, restored.Commit(log.Append(records...)))
		}

		_, want := metatest.Replay(t, image.Empty(), history...)
		metatest.RequireEqual(t, want, restored.Image())
		require.Equal(t, log.Image().Provenance(), restored.Image().Provenance())
	})
}

// The publishers run freely here, so which batches merge is up to the scheduler.
func TestAPublisherThatFollowsTheDeltasEndsWithTheImage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, log := loader.New(loader.Config{}), metatest.NewLog(t)
		stop := run(l)
		defer stop()
		l.SetHighWatermark(raftlog.Position{})
		early, late := &recorder{name: "early"}, &recorder{name: "late"}
		require.NoError(t, l.Install(early))

		batches := metatest.Cut(t, metatest.Histories().Draw(t, "history"))
		lateAt := rapid.IntRange(0, len(batches)-1).Draw(t, "late")
		behind := false
		for i, records := range batches {
			if i == lateAt {
				require.NoError(t, l.Install(late))
			}
			at, batch := log.Append(records...)
			last := i == len(batches)-1
			switch {
			case !last && rapid.IntRange(0, 3).Draw(t, "miss") == 3:
				behind = true
				continue
			case behind:
				require.NoError(t, l.Restore(metatest.Snapshot(t, log.Image())))
				behind = false
			default:
				require.NoError(t, l.Commit(at, batch))
			}
			if last || rapid.Bool().Draw(t, "wait") {
				_, err := l.AwaitPublished(t.Context(), at)
				require.NoError(t, err)
			}
		}
		stop()

		for _, r := range []*recorder{early, late} {
			contents := metatest.ContentsOf(image.Empty())
			for _, u := range r.updates {
				contents.Follow(t, u.delta, u.image)
				contents.Require(t, u.image)
			}
			contents.Require(t, log.Image())
		}
	})
}

func TestKAFKA14894ASnapshotDeletesTheTopicsThatItLacks(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		n.commit(append(topic(1), topic(2)...)...)
		n.log.Append(metatest.RemoveTopic(metatest.ID(1)))
		topics := n.restore().Topics()
		require.Len(t, topics.Deleted, 1)
		assert.Equal(t, metatest.ID(1), topics.Deleted[0].ID())
		assert.Empty(t, topics.Changed)
		assert.Equal(t, 1, n.metric("balsa_loader_snapshots_total"))
	})
}

func TestKAFKA13357ASnapshotEmptiesTheSubImagesThatItDoesNotMention(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		feature, broker, controller := image.Feature{Name: "x", Level: 1}, image.Broker{ID: 1}, image.Controller{ID: 2}
		config, quota, acl := image.Config{Key: "x"}, image.ClientQuota{Key: "x"}, image.ACL{ID: metatest.ID(1)}
		credential := image.SCRAMCredential{User: "x"}
		n.commit(feature.Record(), broker.Record(), controller.Record(), config.Record(), quota.Record(), acl.Record(),
			credential.Record(), image.DelegationToken{ID: "x"}.Record(), image.ProducerIDs{Next: 3000}.Record())
		n.log.Append(
			metatest.Record(&metadatapb.FeatureLevel{Name: "x"}),
			metatest.Record(&metadatapb.UnregisterBroker{Id: 1}),
			metatest.Record(&metadatapb.UnregisterController{Id: 2}),
			metatest.Record(&metadatapb.Config{Key: "x"}),
			metatest.Record(&metadatapb.ClientQuota{Key: "x"}),
			metatest.Record(&metadatapb.RemoveAcl{Id: acl.ID.Bytes()}),
			metatest.Record(&metadatapb.RemoveScramCredential{User: "x"}),
			metatest.Record(&metadatapb.RemoveDelegationToken{Id: "x"}))

		d := n.restore()
		assert.Equal(t, delta.FeaturesDelta{{Old: &feature}}, d.Features())
		assert.Equal(t, []delta.Change[image.Broker]{{Old: &broker}}, d.Cluster().Brokers)
		assert.Equal(t, []delta.Change[image.Controller]{{Old: &controller}}, d.Cluster().Controllers)
		assert.Equal(t, delta.ConfigsDelta{{Old: &config}}, d.Configs())
		assert.Equal(t, delta.ClientQuotasDelta{{Old: &quota}}, d.ClientQuotas())
		assert.Equal(t, delta.ACLsDelta{{Old: &acl}}, d.ACLs())
		assert.Equal(t, delta.SCRAMDelta{{Old: &credential}}, d.SCRAM())
		require.Len(t, d.DelegationTokens(), 1)
		assert.Nil(t, d.DelegationTokens()[0].New)
		assert.Equal(t, delta.ProducerIDsDelta{Old: 3000, New: 3000}, d.ProducerIDs(), "the counter survives")
	})
}

func TestKAFKA15860ControllerRegistrationsSurviveASnapshot(t *testing.T) {
	controller := image.Controller{
		ID: 1, Incarnation: metatest.ID(1), Features: image.SupportedFeatures(),
		Endpoints: []image.Endpoint{{Listener: "CONTROLLER", Host: "c1", Port: 9093, SecurityProtocol: "SSL"}},
	}
	before, after := loader.New(loader.Config{}), loader.New(loader.Config{})
	require.NoError(t, before.Commit(metatest.NewLog(t).Append(metatest.Founding(), controller.Record())))
	require.NoError(t, after.Restore(before.Snapshot()))
	assert.Equal(t, []image.Controller{controller}, slices.Collect(after.Image().Cluster().Controllers()))
}

func TestASnapshotIsComparedWithTheRealPreviousImage(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		n.commit(topic(1)...)
		n.log.Append(metatest.Patch(metatest.ID(1), &metadatapb.PartitionPatch{Replicas: metatest.Brokers(2, 3)}, 1))
		changed := n.restore().Topics().Changed
		require.Len(t, changed, 1)
		assert.Equal(t, []int32{1}, slices.Collect(maps.Keys(maps.Collect(changed[0].Partitions()))))
		before, _ := changed[0].Before(1)
		assert.True(t, before.Replicas.Contains(1), "broker 1 can see that its replica has moved")
	})
}

func TestASnapshotIsOfTheImageWhenItWasTaken(t *testing.T) {
	withCaughtUp(t, func(t *testing.T, n *node) {
		n.commit(topic(1)...)
		snapshot, want := n.Snapshot(), n.Image()
		n.commit(metatest.RemoveTopic(metatest.ID(1)))
		other := loader.New(loader.Config{})
		require.NoError(t, other.Restore(snapshot))
		metatest.RequireEqual(t, want, other.Image())
	})
}

func TestABadSnapshotChangesNothing(t *testing.T) {
	then := func(record *metadatapb.Record, err error) func(*raftlog.Snapshot) {
		return func(s *raftlog.Snapshot) {
			s.Records = func(yield func(*metadatapb.Record, error) bool) {
				_ = yield(metatest.Founding(), nil) && yield(record, err)
			}
		}
	}
	for want, spoil := range map[string]func(*raftlog.Snapshot){
		"is older than the image":         func(s *raftlog.Snapshot) { s.Header.Position.Offset = 1 },
		"that it states, in: topics":      then(metatest.Founding(), nil),
		"a checksum is wrong":             then(nil, errors.New("a checksum is wrong")),
		"replaying a remove_topic record": then(metatest.RemoveTopic(metatest.ID(9)), nil),
	} {
		withCaughtUp(t, func(t *testing.T, n *node) {
			before := n.Image()
			n.log.Append(topic(1)...)
			snapshot := metatest.Snapshot(t, n.log.Image())
			spoil(&snapshot)
			require.ErrorContains(t, n.Restore(snapshot), want)
			assert.Same(t, before, n.Image())
			assert.Empty(t, n.seen.take())
		})
	}
}
