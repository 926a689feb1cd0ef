package node_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
)

// slowTimeouts are longer than a test waits, so whatever happens was not brought about by them.
func slowTimeouts() map[string]string {
	return map[string]string{"controller.quorum.election.timeout.ms": "120000", "broker.session.timeout.ms": "600000"}
}

func TestADeadControllerIsReplacedWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, slowTimeouts())
	a := admin(t, c.Node(4))
	for round := range 3 {
		dead := active(t, c)
		require.NoError(t, dead.Crash())
		require.NoError(t, a.CreateTopic(t.Context(), fmt.Sprint("after-", round), 1, 3))
		require.NoError(t, dead.Start())
	}
	wantHealthy(t, c)
}

func TestADeadCombinedNodeLosesBothRolesWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Combined: 3, Settings: slowTimeouts(), Topics: []balsatest.Topic{{Name: "orders", Partitions: 6}}})
	dead := active(t, c)
	require.NoError(t, dead.Crash())
	for _, p := range partitions(t, active(t, c), "orders") {
		assert.NotContains(t, []int32{dead.ID(), image.NoLeader}, p.Leader)
	}
	require.NoError(t, dead.Start())
	wantHealthy(t, c)
}

func TestABrokerThatIsCutOffIsFencedAndComesBack(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, nil)
	before, _ := c.Node(4).Image().Cluster().Broker(4)
	c.Node(4).CutOff()
	require.NoError(t, c.Settle())
	for _, p := range partitions(t, c.Node(5), "orders") {
		assert.ElementsMatch(t, []int32{5, 6}, p.ISR.Slice())
	}
	c.Node(4).Reconnect()
	wantHealthy(t, c)
	after, _ := c.Node(4).Image().Cluster().Broker(4)
	assert.Equal(t, before.Epoch, after.Epoch)
}

func TestAControllerThatIsCutOffAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, nil)
	old := active(t, c)
	a := admin(t, old)
	a.Timeout = 2 * time.Second
	old.CutOff()
	require.ErrorIs(t, a.CreateTopic(t.Context(), "minority", 1, 3), kerr.RequestTimedOut)
	require.NoError(t, admin(t, c.Node(4)).CreateTopic(t.Context(), "majority", 1, 3))

	old.Reconnect()
	wantHealthy(t, c)
	assert.Nil(t, old.Image().Topics().ByName("minority"))
	assert.NotNil(t, old.Image().Topics().ByName("majority"))
}

func TestBrokersServeOnWhileTheQuorumIsDown(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, nil)
	before := partitions(t, c.Node(4), "orders")
	for _, n := range c.Controllers() {
		require.NoError(t, n.Crash())
	}
	a := admin(t, c.Node(4))
	a.Timeout = 500 * time.Millisecond
	require.ErrorIs(t, a.CreateTopic(t.Context(), "late", 1, 3), kerr.RequestTimedOut)
	metadata, err := a.Metadata(t.Context())
	require.NoError(t, err)
	assert.Len(t, metadata.Brokers, 3)
	assert.Len(t, metadata.Topics, 1)

	require.NoError(t, c.StartNodes(c.Controllers()...))
	wantHealthy(t, c)
	assert.Equal(t, before, partitions(t, c.Node(4), "orders"), "no leader had a reason to move")
}

func TestAStopHandsOverBeforeItReturns(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, slowTimeouts())
	require.NoError(t, c.Node(4).Stop())
	for _, n := range []*balsatest.Node{c.Node(5), c.Node(6)} {
		for _, p := range partitions(t, n, "orders") {
			assert.Contains(t, []int32{5, 6}, p.Leader)
		}
	}
	old := active(t, c)
	require.NoError(t, old.Stop())
	assert.Contains(t, c.Log(), fmt.Sprintf(`has a leader" node=%d leader=%d`, old.ID(), active(t, c).ID()), "it saw its heir")
	assert.NotEqual(t, old.ID(), active(t, c).ID())
}

func TestAStopWithNoQuorumSaysSoAndIsStillClean(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 1})
	require.NoError(t, c.Node(1).Stop())
	require.NoError(t, c.Node(2).Stop())
	assert.Contains(t, c.Log(), "stopping without having moved the partitions")
	require.NoError(t, c.StartNodes(c.Nodes()...))
	assert.Contains(t, c.Log(), "broker 2 registered after a clean restart")
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]balsatest.Config{"apart": {Controllers: 3, Brokers: 3}, "combined": {Combined: 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config.Topics = []balsatest.Topic{{Name: "orders", Partitions: 12}, {Name: "single", Partitions: 3, ReplicationFactor: 1}}
			c := balsatest.New(t, config)
			for _, n := range c.Nodes() {
				require.NoError(t, n.Stop())
				require.NoError(t, n.Start())
				wantHealthy(t, c)
			}
			elected, err := admin(t, c.Node(3)).ElectPreferred(t.Context())
			require.NoError(t, err)
			assert.Positive(t, elected)
			for _, p := range partitions(t, c.Node(3), "orders") {
				assert.Equal(t, p.Replicas.At(0), p.Leader)
			}
			assert.NotContains(t, c.Log(), "unclean")
		})
	}
}

func TestAfterEveryBrokerCrashedTheBestLogIsAwaited(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3})
	require.NoError(t, admin(t, c.Node(2)).PlaceTopic(t.Context(), "orders", []int32{2, 3, 4}))
	for _, n := range c.Brokers() {
		require.NoError(t, n.Crash())
		require.NoError(t, c.Settle())
	}
	p := partitions(t, c.Node(1), "orders")[0]
	require.ElementsMatch(t, []int32{3, 4}, p.ELR.Slice(), "broker 2 left while the high watermark could still move")

	for _, id := range []int32{2, 3} {
		require.NoError(t, c.Node(id).Start())
		require.NoError(t, c.Settle())
		require.Equal(t, image.NoLeader, partitions(t, c.Node(1), "orders")[0].Leader, "broker 4 may have more")
	}
	require.NoError(t, c.Node(4).Start())
	wantHealthy(t, c)
	assert.Contains(t, []int32{3, 4}, partitions(t, c.Node(1), "orders")[0].Leader)
	assert.Equal(t, 1, metric(t, c.Node(1), "balsa_controller_elections_total", "best_log"))
	assert.Zero(t, metric(t, c.Node(1), "balsa_controller_elections_total", "unclean"))
}

func TestACleanlyStoppedReplicaLeadsWithoutWaiting(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3, Topics: []balsatest.Topic{{Name: "orders"}}})
	for _, n := range c.Brokers() {
		require.NoError(t, n.Stop())
	}
	require.NoError(t, c.Node(3).Start())
	assert.EqualValues(t, 3, partitions(t, c.Node(3), "orders")[0].Leader)
}

func TestAWipedBrokerIsNotTrusted(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3, Topics: []balsatest.Topic{{Name: "orders"}}})
	for _, n := range c.Brokers() {
		require.NoError(t, n.Stop())
	}
	require.NoError(t, os.RemoveAll(c.Node(4).Dir()))
	require.NoError(t, c.Node(4).Start())
	assert.Equal(t, image.NoLeader, partitions(t, c.Node(4), "orders")[0].Leader)
	require.NoError(t, c.StartNodes(c.Node(2), c.Node(3)))
	wantHealthy(t, c)
}

func TestEveryControllerCanBeWipedInTurn(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, forgetful())
	a := admin(t, c.Node(4))
	for _, n := range c.Controllers() {
		for i := range 40 {
			require.NoError(t, a.CreateTopic(t.Context(), fmt.Sprintf("before-%d-%d", n.ID(), i), 3, 3))
		}
		require.NoError(t, n.Crash())
		require.NoError(t, os.RemoveAll(n.Dir()))
		require.NoError(t, n.Start())
		wantHealthy(t, c)
	}
	for _, n := range c.Controllers() {
		assert.Equal(t, 1+3*40, n.Image().Topics().Len())
		assert.Eventually(t, func() bool { return metric(t, n, "balsa_raft_voters") == 3 }, time.Minute, 5*time.Millisecond)
	}
}

func TestKAFKA14894ABrokerAwayPastCompactionDropsDeletedTopics(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, forgetful())
	away, a := c.Node(6), admin(t, c.Node(4))
	away.CutOff() // it keeps running, so it has replicas of the topic to drop
	require.NoError(t, a.DeleteTopic(t.Context(), "orders"))
	for i := range 150 {
		require.NoError(t, a.PlaceTopic(t.Context(), fmt.Sprint("meanwhile-", i), []int32{4, 5}))
	}
	require.Equal(t, 6, metric(t, away, "balsa_replica_leaders")+metric(t, away, "balsa_replica_followers"))

	away.Reconnect()
	wantHealthy(t, c)
	assert.Nil(t, away.Image().Topics().ByName("orders"))
	assert.Positive(t, metric(t, away, "balsa_loader_snapshots_total"))
	assert.Eventually(t, func() bool {
		return metric(t, away, "balsa_replica_leaders")+metric(t, away, "balsa_replica_followers") == 0
	}, time.Minute, 5*time.Millisecond)
}
