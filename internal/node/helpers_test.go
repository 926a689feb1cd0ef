package node_test

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/testmain"
)

func TestMain(m *testing.M) {
	testmain.Overlap(6)
	goleak.VerifyTestMain(m)
}

// sixNodes has controllers 1 to 3 and brokers 4 to 6, and a topic with leaders on every broker.
func sixNodes(t *testing.T, settings map[string]string) *balsatest.Cluster {
	t.Helper()
	return balsatest.New(t, balsatest.Config{
		Controllers: 3, Brokers: 3, Settings: settings, Topics: []balsatest.Topic{{Name: "orders", Partitions: 6}},
	})
}

// forgetful makes a cluster take snapshots often, and keep no history.
func forgetful() map[string]string {
	return map[string]string{"metadata.log.max.record.bytes.between.snapshots": "4096", "metadata.max.retention.bytes": "1"}
}

func admin(t *testing.T, n *balsatest.Node) *kafkatest.Admin {
	t.Helper()
	return kafkatest.Dial(t, n.Address())
}

func active(t *testing.T, c *balsatest.Cluster) *balsatest.Node {
	t.Helper()
	n, err := c.ActiveController()
	require.NoError(t, err)
	return n
}

func partitions(t *testing.T, n *balsatest.Node, name string) (all []image.Partition) {
	t.Helper()
	topic := n.Image().Topics().ByName(name)
	require.NotNil(t, topic, "node %d lacks topic %s", n.ID(), name)
	for _, p := range topic.Partitions() {
		all = append(all, p)
	}
	return all
}

// wantHealthy waits for the cluster to settle, and insists on a leader and a full ISR everywhere.
func wantHealthy(t *testing.T, c *balsatest.Cluster) {
	t.Helper()
	require.NoError(t, c.Settle())
	for topic := range c.Node(1).Image().Topics().All() {
		for index, p := range topic.Partitions() {
			require.NotEqual(t, image.NoLeader, p.Leader, "%s/%d", topic.Name(), index)
			require.ElementsMatch(t, p.Replicas.Slice(), p.ISR.Slice(), "%s/%d", topic.Name(), index)
		}
	}
}

func metric(t *testing.T, n *balsatest.Node, name string, labelValues ...string) int {
	t.Helper()
	return metatest.Metric(t, n.Metrics(), name, labelValues...)
}

// contents maps everything under a directory to its checksum.
func contents(t *testing.T, dir string) map[string][32]byte {
	t.Helper()
	sums := map[string][32]byte{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		sums[path] = sha256.Sum256(content)
		return err
	}))
	return sums
}

// wantRefusal starts a node that must stop, say why, and leave its directory as it was.
func wantRefusal(t *testing.T, n *balsatest.Node, phrases ...string) {
	t.Helper()
	before := contents(t, n.Dir())
	err := n.Start()
	for _, phrase := range phrases {
		require.ErrorContains(t, err, phrase)
	}
	require.Equal(t, before, contents(t, n.Dir()))
}

func glob(t *testing.T, n *balsatest.Node, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(n.Dir(), pattern))
	require.NoError(t, err)
	return paths
}

func flipBit(t *testing.T, path string, at int) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	content[at] ^= 0x10
	require.NoError(t, os.WriteFile(path, content, 0o600))
}
