package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

func startAll(nodes ...*procs.Node) {
	for _, n := range nodes {
		n.Start()
	}
}

func killAll(nodes ...*procs.Node) {
	for _, n := range nodes {
		n.Kill()
	}
}

func wantGeneration(t *testing.T, c *procs.Cluster, generation uint32) {
	t.Helper()
	require.Equal(t, generation, c.AwaitHealthy().Provenance().Position.Generation)
}

// wantRetired starts a controller of a quorum that has been replaced.
func wantRetired(t *testing.T, n *procs.Node) {
	t.Helper()
	n.Start()
	require.Error(t, n.Wait())
	assert.Contains(t, n.Output(), "belongs to a quorum that a recovery has replaced")
}

// The brokers run throughout, and so does the producer.
func TestRecoveringTwoControllersOfThreeAndThenAll(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.Apart, nil)
	l, controllers := newLedger(t, c), c.Nodes[:3]
	var restores []func()
	l.survive(func() {
		restores = []func(){c.Node(2).Destroy(), c.Node(3).Destroy()}
		l.awaitProgress()
		c.Node(1).Kill()
		assert.Contains(t, c.Node(1).Recover("--dry-run"), "Would recover 1 topic and 3 partitions as generation 2")
		assert.Contains(t, c.Node(1).Recover(), "The old Raft store is kept in")
		startAll(controllers...)
		wantGeneration(t, c, 2)
	})
	why := c.Balsa("image", "why", "/topics/ledger/0")
	assert.Contains(t, why, "the cluster was recovered as generation 2 from the ")
	assert.Regexp(t, `elr \d -> -, last_known \S+ -> \d,\d,\d: broker \d registered after the recovery`, why, "all logs are compared")
	c.Balsa("image", "verify")

	t.Log("the quorum has three voters again, and does without its founder")
	c.Node(1).Kill()
	require.NoError(t, kafkatest.Dial(t, c.Node(4).Address()).CreateTopic(t.Context(), "later", 1, 3))
	c.Node(1).Start()
	c.AwaitHealthy()

	t.Log("the old controllers come back, as a majority of the old quorum")
	l.survive(func() {
		current := []func(){c.Node(2).Destroy(), c.Node(3).Destroy()}
		for _, restore := range restores {
			restore()
		}
		startAll(controllers[1:]...)
		for i, n := range controllers[1:] {
			require.Error(t, n.Wait())
			assert.Contains(t, n.Output(), "belongs to a quorum that a recovery has replaced")
			current[i]()
		}
		startAll(controllers[1:]...)
	})

	t.Log("all three are lost, and a running broker is all that is left")
	l.survive(func() {
		for _, n := range controllers {
			n.Destroy()
		}
		l.awaitProgress()
		assert.Contains(t, c.Node(2).Recover(c.Node(5).Address()), "as generation 3, from the image of node")
		startAll(controllers...)
		wantGeneration(t, c, 3)
	})
	assert.NotNil(t, c.AwaitHealthy().Topics().ByName("later"))
	assert.NotContains(t, c.Balsa("doctor"), "set aside")
}

func TestRecoveringCombinedNodes(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.Combined, nil)
	l := newLedger(t, c)
	loseStore := func(n *procs.Node) { require.NoError(t, os.RemoveAll(filepath.Join(n.Dir, "metadata", "raft"))) }
	l.survive(func() { // one node is lost with its records, and another only its store
		killAll(c.Nodes...)
		c.Node(1).Destroy()
		loseStore(c.Node(2))
		c.Node(3).Recover(c.Node(2).Dir)
		startAll(c.Nodes...)
		wantGeneration(t, c, 2)
	})

	l.survive(func() { // one that still has its store is refused, until that has been moved away
		killAll(c.Nodes...)
		c.Node(1).Recover()
		c.Node(1).Start()
		c.Node(1).AwaitOutput("waiting for brokers [2 3] to rejoin")
		for _, n := range c.Nodes[1:] {
			wantRetired(t, n)
			loseStore(n)
			n.Start()
		}
		wantGeneration(t, c, 3)
	})

	l.survive(func() { // two are lost whole
		killAll(c.Nodes...)
		c.Node(1).Destroy()
		c.Node(3).Destroy()
		c.Node(2).Recover()
		startAll(c.Nodes...)
		wantGeneration(t, c, 4)
	})

	backup := filepath.Join(t.TempDir(), "backup")
	c.Balsa("quorum", "backup", backup)
	l.survive(func() { // all three lose their metadata, and keep their records
		killAll(c.Nodes...)
		for _, n := range c.Nodes {
			require.NoError(t, os.RemoveAll(filepath.Join(n.Dir, "metadata")))
		}
		assert.Contains(t, c.Node(1).Recover(backup), "from the backup")
		startAll(c.Nodes...)
		wantGeneration(t, c, 5)
	})
}

func TestRecoveringFromABrokersJournalWhileAnotherIsAbsent(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.Apart, nil)
	l, absent := newLedger(t, c), c.Node(6)
	require.NoError(t, kafkatest.Dial(t, absent.Address()).PlaceTopic(t.Context(), "single", []int32{6}))
	c.AwaitHealthy()
	writeValues(t, c, "single", "only on 6")

	l.survive(func() {
		killAll(c.Nodes...)
		for _, n := range c.Nodes[:3] {
			n.Destroy()
		}
		assert.Contains(t, c.Node(1).Recover(c.Node(4).Dir), "as generation 2, from the journal of node 4")
		startAll(c.Nodes[:5]...)
		for _, n := range c.Brokers(absent) {
			n.AwaitOutput("waiting for brokers [6] to rejoin")
		}
		report, err := c.Node(1).Balsa("doctor")
		require.Error(t, err)
		assert.Contains(t, report, "stays closed until these brokers have rejoined: 6")
		assert.Contains(t, c.Balsa("quorum", "give-up", "6"), "The cluster opens")
		l.awaitProgress()
		assert.Contains(t, c.Balsa("image", "find", "offline"), "/topics/single/0")
		absent.Start()
	})
	assert.Equal(t, []string{"only on 6"}, readValues(t, c, "single"))
	assert.Contains(t, c.Balsa("doctor"), "broker 6 has set aside 3 folders")
	why := c.Balsa("image", "why", "/cluster/recovery")
	assert.Contains(t, why, "gave up waiting for broker 6")
	assert.Contains(t, why, "broker 6 rejoined")
}

// The same backup is recovered twice, and some brokers serve each of the two generations 2.
func TestTwoRecoveriesAreNeverConfused(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.OneController, nil)
	controller, first, second := c.Node(1), c.Nodes[1:3], c.Node(4)
	admin, backup := kafkatest.Dial(t, second.Address()), filepath.Join(t.TempDir(), "backup")
	require.NoError(t, admin.PlaceTopic(t.Context(), "forked", []int32{4, 2, 3}))
	require.NoError(t, admin.SetConfig(t.Context(), "forked", "min.insync.replicas", "1"))
	c.AwaitHealthy()
	writeValues(t, c, "forked", "common")
	c.Balsa("quorum", "backup", backup)

	fork := func(word string, with []*procs.Node, without ...string) {
		killAll(c.Nodes...)
		controller.Destroy()
		assert.Contains(t, controller.Recover(backup), "as generation 2")
		controller.Start()
		controller.AwaitOutput(" is ready")
		for _, id := range without {
			_, err := controller.Balsa("quorum", "give-up", id)
			require.NoError(t, err)
		}
		startAll(with...)
		for _, n := range with {
			n.AwaitOutput(" is ready")
		}
		writeValues(t, c, "forked", strings.Fields(word)...)
	}
	fork("first", first, "4")
	fork("second longer", []*procs.Node{second}, "2", "3")

	first[0].Start()
	require.Error(t, first[0].Wait())
	assert.Contains(t, first[0].Output(), "comes from another recovery")

	killAll(c.Nodes...)
	assert.Contains(t, controller.Recover(first[0].Dir, second.Dir, "--use", first[0].Dir, "--allow-older"), "as generation 3")
	startAll(c.Nodes...)
	wantGeneration(t, c, 3)
	assert.Equal(t, []string{"common", "first"}, readValues(t, c, "forked"))
	assert.Contains(t, strayRecords(t, second, "forked"), "longer")
	assert.Contains(t, c.Balsa("image", "log"), "it comes from another recovery's generation 2")
}

func TestRecoveringEveryControllerOpensNoneOfThem(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.Apart, nil)
	require.NoError(t, kafkatest.Dial(t, c.Node(4).Address()).PlaceTopic(t.Context(), "kept", []int32{4, 5, 6}))
	c.AwaitHealthy()
	writeValues(t, c, "kept", "before")
	killAll(c.Nodes...)
	first, second := c.Node(1), c.Node(2)
	first.Recover()
	second.Recover()
	second.Start()
	c.Node(4).Start()
	c.Node(4).AwaitOutput("waiting for brokers [5 6] to rejoin")
	first.Start()
	first.AwaitOutput(" is ready")
	_, err := first.Balsa("quorum", "give-up", "4")
	require.ErrorContains(t, err, "comes from another recovery")

	for _, n := range c.Nodes[1:3] {
		n.Destroy()
	}
	first.Kill()
	first.Recover()
	startAll(slices.Concat(c.Nodes[:3], c.Nodes[4:])...)
	wantGeneration(t, c, 3)
	assert.Equal(t, []string{"before"}, readValues(t, c, "kept"))
}
