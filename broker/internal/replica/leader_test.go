package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

func TestFollowersJoinWithoutAnyTimePassing(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		began := time.Now()
		leader := c.start(1)
		c.commit(create(alone(1, 2, 3), alone(2, 1))...)
		assert.Equal(t, 1, c.metric(leader, "under_replicated"))

		c.start(3)
		assert.Equal(t, []int32{1, 3}, c.isr(0))
		c.start(2)
		assert.Equal(t, []int32{1, 3, 2}, c.isr(0))
		assert.Zero(t, time.Since(began))

		requests := drain(c, &c.proposals)
		require.Len(t, requests, 2)
		assert.EqualValues(t, 1, requests[1].GetBrokerEpoch())
		assert.Equal(t, []int64{1, 3, 2}, requests[1].GetProposals()[0].GetBrokerEpochs())
		assert.Equal(t, 1, c.metric(leader, "leaders"))
		assert.Equal(t, 1, c.metric(leader, "followers"))
		assert.Equal(t, 2, c.metric(leader, "isr_expands_total"))
		assert.Equal(t, 2, c.metric(leader, "streams", "leader"))
		assert.Zero(t, c.metric(leader, "under_replicated"))
	})
}

func TestAFollowerJoinsOnlyWhenActive(t *testing.T) {
	for name, change := range map[string]func(set bool) *metadatapb.ChangeBroker{
		"fenced": func(set bool) *metadatapb.ChangeBroker {
			return &metadatapb.ChangeBroker{Id: 2, Epoch: 2, Fenced: &set}
		},
		"shutting down": func(set bool) *metadatapb.ChangeBroker {
			return &metadatapb.ChangeBroker{Id: 2, Epoch: 2, ShuttingDown: &set}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(t *testing.T, c *cluster) {
				c.commit(append(create(alone(1, 2)), metatest.Record(change(true)))...)
				c.start(1)
				c.start(2)
				time.Sleep(2 * lagTime)
				assert.Empty(t, drain(c, &c.proposals))
				c.commit(metatest.Record(change(false)))
				assert.Equal(t, []int32{1, 2}, c.isr(0))
			})
		})
	}
}

func TestKAFKA15221AStreamFromBeforeARestartAdmitsNobody(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(append(create(alone(1, 2)), setFenced(2, 2, true))...)
		leader := c.start(1)
		old := c.openPuppet(leader, 2, 2)
		old.subscribe(0, 0, empty)
		c.commit(registration(2, 7))
		old.subscribe(0, 0, empty)

		restarted := c.openPuppet(leader, 2, 7)
		require.NoError(t, <-old.served, "a new stream replaces the old")
		c.commit(registration(3, 8)) // makes the leader look again
		assert.Empty(t, drain(c, &c.proposals), "the new stream does not inherit the old one's progress")

		late := c.connectPuppet(leader, 2)
		require.Error(t, greet(late.conn, late.in, 2))
		require.ErrorContains(t, <-late.served, "a later start of that broker is connected")

		restarted.subscribe(0, 0, empty)
		assert.Equal(t, []int32{1, 2}, c.isr(0))
	})
}

func TestAFollowerThatHasLeftDoesNotJoin(t *testing.T) {
	for name, leave := range map[string]func(*puppet){
		"hung up":      func(p *puppet) { _ = p.conn.Close() },
		"unsubscribed": func(p *puppet) { p.subscribe(0, records.NoEpoch, empty) },
		"diverged":     func(p *puppet) { p.subscribe(0, 0, records.EpochEnd{Offset: 5}) },
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(t *testing.T, c *cluster) {
				c.commit(append(create(alone(1, 2)), setFenced(2, 2, true))...)
				follower := c.openPuppet(c.start(1), 2, 2)
				follower.subscribe(0, 0, empty)
				leave(follower)
				c.commit(setFenced(2, 2, false))
				assert.Empty(t, drain(c, &c.proposals))
			})
		})
	}
}

func TestSubscriptionsWaitForTheLeadersMetadata(t *testing.T) {
	addReplica := metatest.Patch(orders, &metadatapb.PartitionPatch{Replicas: metatest.Brokers(1, 2)}, 0)
	for name, news := range map[string]struct{ old, new []*metadatapb.Record }{
		"of the topic":            {nil, create(alone(1, 2))},
		"of the leader epoch":     {create(alone(1)), []*metadatapb.Record{addReplica, metatest.SetLeader(orders, 1, 0)}},
		"of the added replica":    {create(alone(1)), []*metadatapb.Record{addReplica}},
		"of the follower's start": {create(alone(1, 2)), []*metadatapb.Record{registration(2, 7)}},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(t *testing.T, c *cluster) {
				c.commit(news.old...)
				leader := c.start(1)
				c.stall(leader, true)
				c.commit(news.new...)
				c.start(2)
				assert.Empty(t, drain(c, &c.proposals))
				c.stall(leader, false)
				assert.Equal(t, []int32{1, 2}, c.isr(0))
				assert.Equal(t, 1, drain(c, &c.dials))
			})
		})
	}
}

func TestAFollowerIsServedBeforeTheFirstImage(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1, 2), alone(1, 2))...)
		leader := c.startStalled(1)
		follower := c.openPuppet(leader, 2, 2)
		follower.subscribe(0, 0, empty)
		follower.subscribe(1, 0, empty)
		follower.subscribe(1, records.NoEpoch, empty)
		c.stall(leader, false)
		assert.Equal(t, []int32{1, 2}, c.isr(0))
		assert.Equal(t, []int32{1}, c.isr(1))
	})
}

func TestASubscriptionCountsOnlyAtItsLeaderEpoch(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(append(create(alone(1, 2)), metatest.SetLeader(orders, 1, 0))...)
		follower := c.openPuppet(c.start(1), 2, 2)
		follower.subscribe(0, 0, empty)
		follower.subscribe(0, 3, empty)
		c.commit(metatest.SetLeader(orders, 1, 0))
		assert.Empty(t, drain(c, &c.proposals))
		c.commit(metatest.SetLeader(orders, 1, 0))
		assert.Equal(t, []int32{1, 2}, c.isr(0))
	})
}

func TestAFollowerThatNeverCatchesUpIsDropped(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		leader := c.start(1)
		c.start(2)
		time.Sleep(time.Second)
		c.commit(create(metatest.Partition(1, 2, 3))...)
		time.Sleep(lagTime)
		assert.Equal(t, []int32{1, 2, 3}, c.isr(0))
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{}, 0)) // no new leader epoch, so no new window
		time.Sleep(lagTime / 2)
		assert.Equal(t, []int32{1, 2}, c.isr(0))
		assert.Equal(t, 1, c.metric(leader, "isr_shrinks_total"))
	})
}

func TestKAFKA7152AnIdleEqualFollowerStaysUntilANewEpochForgetsIt(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(metatest.Partition(1, 2))...)
		c.start(1)
		c.start(2).stop()
		time.Sleep(5 * lagTime)
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{}, 0)) // KAFKA-13790
		time.Sleep(5 * lagTime)
		assert.Empty(t, drain(c, &c.proposals))

		c.commit(metatest.SetLeader(orders, 1, 0))
		time.Sleep(lagTime)
		assert.Equal(t, []int32{1, 2}, c.isr(0), "a new epoch gives a new window")
		time.Sleep(lagTime / 2)
		assert.Equal(t, []int32{1}, c.isr(0))
	})
}

func TestARecoveringLeaderFirstSaysThatItIsReady(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		leader := c.startStalled(1)
		p := alone(1, 2)
		p.Recovering = true
		c.commit(create(p)...)
		c.start(2)
		c.stall(leader, false)

		requests := drain(c, &c.proposals)
		require.Len(t, requests, 2)
		assert.Equal(t, []int32{1}, requests[0].GetProposals()[0].GetIsr())
		assert.False(t, requests[0].GetProposals()[0].GetRecovering())
		assert.Equal(t, []int32{1, 2}, c.isr(0))
		assert.Equal(t, 1, c.metric(leader, "isr_expands_total"))
	})
}

func TestLeadershipMovesAndTopicsGo(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		brokers := []*broker{c.start(1), c.start(2), c.start(3)}
		c.commit(create(alone(1, 2, 3))...)
		for _, id := range []int32{2, 3, 3, 1} {
			c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Leader: &id, Isr: metatest.Brokers(id)}, 0))
			assert.ElementsMatch(t, []int32{1, 2, 3}, c.isr(0))
			for _, b := range brokers {
				leads := b.config.BrokerID == id
				assert.Equal(t, leads, c.metric(b, "leaders") == 1)
				assert.Equal(t, leads, c.metric(b, "streams", "leader") == 2)
				assert.Equal(t, leads, c.metric(b, "streams", "follower") == 0)
			}
		}

		c.answerAll(0, errSilence)
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Isr: metatest.Brokers(1)}, 0))
		c.commit(metatest.RemoveTopic(orders))
		drain(c, &c.proposals)
		time.Sleep(2 * lagTime)
		assert.Empty(t, drain(c, &c.proposals), "a pending proposal goes with its partition")
		for _, b := range brokers {
			for _, name := range []string{"leaders", "followers", "under_replicated"} {
				assert.Zero(t, c.metric(b, name), name)
			}
			assert.Zero(t, c.metric(b, "streams", "leader"))
		}
	})
}

func TestABrokerNeverBorrowsItsSuccessorsEpoch(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.start(1)
		c.start(2)
		c.commit(append(create(alone(1, 2)), registration(2, 7))...)
		assert.Equal(t, []int32{1}, c.isr(0))
	})
}

func TestABrokerThatRegistersAgainUsesItsNewEpoch(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(append(create(alone(1, 2)), setFenced(2, 2, true))...)
		c.start(1)
		c.start(2)
		c.commit(image.Broker{ID: 2, Epoch: 7, Incarnation: metatest.ID(2)}.Record())
		assert.Equal(t, []int32{1, 2}, c.isr(0))
	})
}

func TestAReplicaWhoseChangeIsStillToComeProposesNothing(t *testing.T) {
	m := NewReplicaManager(Config{BrokerID: 1})
	lead := func(img *image.MetadataImage, indexes ...int32) {
		var changes publisher.ReplicaChanges
		for _, index := range indexes {
			changes.Leaders = append(changes.Leaders, publisher.Replica{Topic: img.Topics().ByID(orders), Index: index})
		}
		require.NoError(t, m.ApplyChanges(img, changes))
	}
	img := metatest.Image(t, append(create(alone(1, 2), alone(1, 2)), registration(1, 1), registration(2, 2))...)
	lead(img, 0, 1)
	_, img = metatest.Replay(t, img, metatest.Patch(orders, &metadatapb.PartitionPatch{}, 0, 1))
	lead(img, 0)

	stream := &inbound{followerID: 2, brokerEpoch: 2}
	require.NoError(t, m.admit(stream))
	require.NoError(t, m.hear(stream, subscribing(standing{id: records.Partition{Topic: orders, Index: 1}, end: empty})))
	assert.Zero(t, m.proposals.unsent.count)
	lead(img, 1)
	assert.Equal(t, 1, m.proposals.unsent.count)
}
