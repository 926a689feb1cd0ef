package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/interop/oracle"
)

var nodeIDs = []int32{1, 2, 3, 4, 5, 6}

// cluster is six processes, of Kafka or of balsa, started from the files in testdata/cluster:
// controllers 1 to 3 and brokers 4 to 6. Their ports are fixed, so only one can run at a time.
type cluster struct {
	t       *testing.T
	dir     string
	command func(properties string) *exec.Cmd
	nodes   map[int32]*procs.Process
}

// startBalsa starts a cluster of the given binary, which lasts until the test ends.
func startBalsa(t *testing.T, binary string) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), command: func(properties string) *exec.Cmd {
		command := exec.Command(binary, "server", properties)
		command.Env = append(os.Environ(), "CLUSTER_ID="+oracle.ClusterID)
		return command
	}}
	c.startAll()
	return c
}

// startKafka formats and starts a cluster of Apache Kafka, which lasts until the test ends.
func startKafka(t *testing.T) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), command: func(properties string) *exec.Cmd {
		return kafka.Java("kafka.Kafka", properties)
	}}
	var formats errgroup.Group
	for _, id := range nodeIDs {
		format := kafka.Java("kafka.tools.StorageTool", "format", "-t", oracle.ClusterID, "-c", c.properties(id))
		format.Dir = c.dir
		formats.Go(func() error {
			if output, err := format.CombinedOutput(); err != nil {
				return fmt.Errorf("formatting node %d: %w: %s", id, err, output)
			}
			return nil
		})
	}
	require.NoError(t, formats.Wait())
	c.startAll()
	return c
}

func (c *cluster) properties(id int32) string {
	path, err := filepath.Abs(fmt.Sprintf("testdata/cluster/%d.properties", id))
	require.NoError(c.t, err)
	return path
}

func (c *cluster) startAll() {
	c.nodes = map[int32]*procs.Process{}
	for _, id := range nodeIDs {
		c.Start(id)
	}
	for _, id := range nodeIDs[3:] {
		procs.Eventually(c.t, func() error {
			for id, node := range c.nodes {
				require.True(c.t, node.Running(), "node %d has exited", id)
			}
			return oracle.SeesAllBrokers(id)
		})
	}
}

// Start starts a node, and does not wait.
func (c *cluster) Start(id int32) {
	command := c.command(c.properties(id))
	command.Dir = c.dir
	c.nodes[id] = procs.Spawn(c.t, command)
}

// Stop sends a node SIGTERM, and waits until it has exited.
func (c *cluster) Stop(id int32) {
	c.nodes[id].Signal(syscall.SIGTERM)
	_ = c.nodes[id].Wait() // a JVM's status is 143
	require.False(c.t, c.nodes[id].Running(), "node %d did not stop", id)
}
