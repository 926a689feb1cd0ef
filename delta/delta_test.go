package delta_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
)

var (
	orders    = metatest.ID(1)
	retention = image.Config{Resource: image.TopicResource("orders"), Key: "retention.ms", Value: "1"}
)

// withOrders has broker 1 at epoch 5, and the topic "orders" with one partition on brokers 1 to 3.
func withOrders(t *testing.T, more ...*metadatapb.Record) *image.MetadataImage {
	t.Helper()
	records := metatest.CreateTopic(orders, "orders", metatest.Partition(1, 2, 3))
	records = append(records, image.Broker{ID: 1, Epoch: 5}.Record())
	return metatest.Image(t, append(records, more...)...)
}

func TestPatch(t *testing.T) {
	list := image.BrokerListOf
	for name, c := range map[string]struct {
		patch *metadatapb.PartitionPatch
		want  func(p *image.Partition)
	}{
		"an absent field is kept": {&metadatapb.PartitionPatch{}, func(*image.Partition) {}},
		"an empty list clears": {
			&metadatapb.PartitionPatch{Isr: metatest.Brokers()}, func(p *image.Partition) { p.ISR = list() },
		},
		"the same leader raises the leader epoch": {
			&metadatapb.PartitionPatch{Leader: new(int32(1))}, func(p *image.Partition) { p.LeaderEpoch = 1 },
		},
		"so does no leader": {
			&metadatapb.PartitionPatch{Leader: new(image.NoLeader)},
			func(p *image.Partition) { p.Leader, p.LeaderEpoch = image.NoLeader, 1 },
		},
		"each list goes to its place": {
			&metadatapb.PartitionPatch{
				Replicas: metatest.Brokers(4), Isr: metatest.Brokers(5), Elr: metatest.Brokers(6),
				LastKnown: metatest.Brokers(7), Adding: metatest.Brokers(8), Removing: metatest.Brokers(9),
				Recovering: new(true),
			},
			func(p *image.Partition) {
				p.ReplicaSets = image.ReplicaSets{
					Replicas: list(4), ISR: list(5), ELR: list(6), LastKnown: list(7),
					Adding: list(8), Removing: list(9), Recovering: true,
				}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := metatest.Partition(1, 2, 3)
			want.PartitionEpoch = 1
			c.want(&want)
			got, _ := withOrders(t, metatest.Patch(orders, c.patch, 0)).Topics().ByID(orders).Partition(0)
			assert.Equal(t, want, got)
		})
	}
}

func TestALeaderThatComesBackShowsAsAHigherEpoch(t *testing.T) {
	d, _ := metatest.Replay(t, withOrders(t), metatest.SetLeader(orders, 2, 0), metatest.SetLeader(orders, 1, 0))
	require.Len(t, d.Topics().Changed, 1)
	want := metatest.Partition(1, 2, 3)
	want.LeaderEpoch, want.PartitionEpoch = 2, 2
	assert.Equal(t, map[int32]image.Partition{0: want}, maps.Collect(d.Topics().Changed[0].Partitions()))
}

func TestBrokerRecords(t *testing.T) {
	d, img := metatest.Replay(t, withOrders(t),
		metatest.Record(&metadatapb.ChangeBroker{Id: 1, Epoch: 5, ShuttingDown: new(true)}),
		metatest.Record(&metadatapb.ChangeBroker{Id: 1, Epoch: 5, Fenced: new(true)}))
	assert.Equal(t, []delta.Change[image.Broker]{{
		Old: &image.Broker{ID: 1, Epoch: 5}, New: &image.Broker{ID: 1, Epoch: 5, Fenced: true, ShuttingDown: true},
	}}, d.Cluster().Brokers)
	assert.Empty(t, d.Topics(), "replay decides nothing, so fencing moves no leader")

	d, img = metatest.Replay(t, img, metatest.Record(&metadatapb.UnregisterBroker{Id: 1, Epoch: 5}))
	assert.Empty(t, slices.Collect(img.Cluster().Brokers()))
	assert.Empty(t, d.Topics(), "replica lists keep the id")
	assert.EqualValues(t, 5, img.Cluster().Identity().LastBrokerEpoch, "the epoch must not be given out again")
}

func TestOneDeltaCanFreeANameAndUseItAgain(t *testing.T) {
	acl := image.ACL{ID: metatest.ID(9), ResourceType: 2, ResourceName: "orders"}
	d, img := metatest.Replay(t, withOrders(t, retention.Record(), acl.Record()), slices.Concat(
		[]*metadatapb.Record{metatest.RemoveTopic(orders)},
		metatest.CreateTopic(metatest.ID(2), "orders", metatest.Partition(1, 2, 3)))...)

	topics := d.Topics()
	require.Len(t, topics.Deleted, 1)
	assert.Equal(t, orders, topics.Deleted[0].ID())
	assert.Equal(t, []delta.TopicDelta{{New: img.Topics().ByID(metatest.ID(2))}}, topics.Changed)
	assert.Equal(t, delta.ConfigsDelta{{Old: &retention}}, d.Configs(), "the new topic inherits no setting")
	assert.Equal(t, []image.ACL{acl}, slices.Collect(img.ACLs().All()), "rules outlive their topic")
}

func TestATopicCreatedConfiguredAndDeletedInOneDeltaLeavesNothing(t *testing.T) {
	base := metatest.Image(t)
	d, img := metatest.Replay(t, base, append(
		metatest.CreateTopic(orders, "orders", metatest.Partition(1)), retention.Record(), metatest.RemoveTopic(orders))...)
	assert.Empty(t, d.Topics())
	assert.Empty(t, d.Configs())
	metatest.RequireEqual(t, base, img)
}

func TestKAFKA13889AnACLAddedAndRemovedInOneDeltaDoesNotShow(t *testing.T) {
	brief, lasting := image.ACL{ID: metatest.ID(1)}, image.ACL{ID: metatest.ID(2)}
	d, _ := metatest.Replay(t, metatest.Image(t),
		brief.Record(), lasting.Record(), metatest.Record(&metadatapb.RemoveAcl{Id: brief.ID.Bytes()}))
	assert.Equal(t, delta.ACLsDelta{{New: &lasting}}, d.ACLs())
}

func TestRecordsThatRemoveAKey(t *testing.T) {
	for name, records := range map[string][2]proto.Message{
		"feature": {&metadatapb.FeatureLevel{Name: "x", Level: 1}, &metadatapb.FeatureLevel{Name: "x"}},
		"config":  {&metadatapb.Config{Key: "x", Value: new("")}, &metadatapb.Config{Key: "x"}},
		"quota":   {&metadatapb.ClientQuota{Key: "x", Value: new(0.0)}, &metadatapb.ClientQuota{Key: "x"}},
		"scram":   {&metadatapb.ScramCredential{User: "x"}, &metadatapb.RemoveScramCredential{User: "x"}},
		"token":   {&metadatapb.DelegationToken{Id: "x"}, &metadatapb.RemoveDelegationToken{Id: "x"}},
		"node":    {&metadatapb.RegisterController{Id: 1}, &metadatapb.UnregisterController{Id: 1}},
		"worker":  {&metadatapb.RegisterWorker{Id: 1}, &metadatapb.UnregisterWorker{Id: 1}},
		"sink":    {&metadatapb.Function{Spec: &metadatapb.FunctionSpec{Name: "x"}}, &metadatapb.RemoveFunction{Name: "x"}},
	} {
		t.Run(name, func(t *testing.T) {
			set, remove := metatest.Record(records[0]), metatest.Record(records[1])
			assert.NotEqual(t, metatest.Image(t).Fingerprint(), metatest.Image(t, set).Fingerprint())
			metatest.RequireEqual(t, metatest.Image(t), metatest.Image(t, set, remove))
		})
	}
}

func TestRecordsThatDoNotFitAreRefused(t *testing.T) {
	unknown := metatest.ID(2).Bytes()
	partitions := func(first int32, set uint32, leaders ...int32) proto.Message {
		return &metadatapb.Partitions{
			TopicId: orders.Bytes(), First: first, Sets: []*metadatapb.ReplicaSets{{}},
			SetIndexes: []uint32{set}, Leaders: leaders, LeaderEpochs: []int32{0}, PartitionEpochs: []int32{0},
		}
	}
	base := withOrders(t, image.ProducerIDs{Next: 1000}.Record(),
		image.Function{FunctionSpec: image.FunctionSpec{Name: "f"}}.Record(), image.Assignment{Function: "f", Instance: 1}.Record())
	for _, c := range []struct {
		body proto.Message
		want string
	}{
		{&metadatapb.FeatureLevel{Name: image.MetadataVersion, Level: 99}, "at level 99, and this release supports 1 to"},
		{&metadatapb.FeatureLevel{Name: image.MetadataVersion}, "at level 0"},
		{&metadatapb.Cluster{LastBrokerEpoch: 4}, "the last broker epoch is 5, and cannot go back to 4"},
		{&metadatapb.ChangeBroker{Id: 1, Epoch: 4}, "change_broker record: broker 1 is not registered at epoch 4"},
		{&metadatapb.UnregisterBroker{Id: 2, Epoch: 5}, "broker 2 is not registered"},
		{&metadatapb.UnregisterController{Id: 1}, "controller 1 is not registered"},
		{&metadatapb.Topic{Id: []byte("short"), Name: "x"}, "has no id"},
		{&metadatapb.Topic{Id: unknown, Name: "orders"}, "clashes"},
		{&metadatapb.Topic{Id: orders.Bytes(), Name: "x"}, "clashes"},
		{&metadatapb.RemoveTopic{Id: unknown}, "no topic has id"},
		{&metadatapb.Partitions{TopicId: unknown}, "no topic has id"},
		{partitions(0, 0), "columns differ in length"},
		{partitions(0, 1, 1), "refers to number 1"},
		{partitions(2, 0, 1), "partition 2 cannot be set"},
		{partitions(-1, 0, 1), "partition -1 cannot be set"},
		{metatest.SetLeader(metatest.ID(2), 1, 0).GetPartitionChanges(), "no topic has id"},
		{metatest.SetLeader(orders, 1, 1).GetPartitionChanges(), "has no partition 1"},
		{&metadatapb.PartitionChanges{Topics: []*metadatapb.PatchedTopic{{Id: orders.Bytes(), Partitions: []int32{0}}}}, "columns differ in length"},
		{&metadatapb.PartitionChanges{Topics: []*metadatapb.PatchedTopic{
			{Id: orders.Bytes(), Partitions: []int32{0}, PatchIndexes: []uint32{3}},
		}}, "0 patches, and refers to number 3"},
		{&metadatapb.ProducerIds{Next: 1000}, "cannot go to 1000"},
		{&metadatapb.Acl{}, "has no id"},
		{&metadatapb.RemoveAcl{Id: unknown}, "no rule has id"},
		{&metadatapb.RemoveFunction{Name: "f"}, `instance 1 of "f" is still assigned`},
		{&metadatapb.Assignment{Function: "g"}, `no instance 0 of "g"`},
		{&metadatapb.Assignment{Function: "f", Instance: -1}, `no instance -1 of "f"`},
	} {
		require.ErrorContains(t, delta.New(base).Replay(metatest.Record(c.body)), c.want)
	}
	require.ErrorContains(t, delta.New(base).Replay(&metadatapb.Record{}), "upgrade this node")
	require.ErrorContains(t, delta.New(image.Empty()).Replay(retention.Record()), "has not been set")
}
