package procs

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/inspect"
)

// Shape is the layout of a cluster with three controllers and three brokers.
type Shape string

const (
	// Apart is six processes: controllers 1 to 3, and brokers 4 to 6.
	Apart Shape = "six-processes"
	// Combined is three processes that are both.
	Combined Shape = "three-combined"
)

// Cluster is processes of "balsa server", each with a properties file.
type Cluster struct {
	tb     testing.TB
	binary string
	Nodes  []*Node
}

// Node is one node through all its starts. Process is the latest.
type Node struct {
	*Process
	config.Shorthand
	cluster    *Cluster
	properties string
}

// Start starts a cluster, with these settings besides the defaults, and waits until it is healthy.
func Start(tb testing.TB, shape Shape, settings map[string]string) *Cluster {
	tb.Helper()
	c := &Cluster{tb: tb, binary: Build(tb)}
	reserve := func() string {
		port, err := freeport.Reserve()
		require.NoError(tb, err)
		tb.Cleanup(port.Release)
		return port.Address()
	}
	var quorum []string
	for id := range map[Shape]int32{Apart: 6, Combined: 3}[shape] {
		dir := tb.TempDir()
		n := &Node{cluster: c, properties: filepath.Join(dir, "server.properties")}
		n.ID, n.Dir = id+1, filepath.Join(dir, "data")
		if n.ID <= 3 {
			n.Controller = reserve()
			quorum = append(quorum, fmt.Sprintf("%d@%s", n.ID, n.Controller))
		}
		if n.ID > 3 || shape == Combined {
			n.Listen = reserve()
		}
		c.Nodes = append(c.Nodes, n)
	}
	for _, n := range c.Nodes {
		n.Quorum = strings.Join(quorum, ",")
		all, text := n.Settings(), ""
		maps.Copy(all, settings)
		for key, value := range all {
			text += key + "=" + value + "\n"
		}
		require.NoError(tb, os.WriteFile(n.properties, []byte(text), 0o600))
		n.Start()
	}
	c.AwaitHealthy()
	return c
}

// Start starts the node, and does not wait.
func (n *Node) Start() {
	n.Process = Spawn(n.cluster.tb, exec.Command(n.cluster.binary, "server", n.properties))
}

// Address returns the node's broker's address, or else its controller's.
func (n *Node) Address() string {
	if n.Listen != "" {
		return n.Listen
	}
	return n.Controller
}

// Image fetches the node's published image, as "balsa image" does.
func (n *Node) Image() (*image.MetadataImage, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	view, err := inspect.FromNode(ctx, n.Address())
	return view.Image, err
}

// Brokers returns the nodes that are brokers, but for the given ones.
func (c *Cluster) Brokers(except ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.Listen == "" || slices.Contains(except, n) })
}

// Active waits until the cluster is healthy, and returns its active controller.
func (c *Cluster) Active() *Node {
	c.tb.Helper()
	return c.Nodes[c.AwaitHealthy().Provenance().Controller.ID-1]
}

// AwaitHealthy waits until all nodes have one position and one fingerprint, every broker is unfenced,
// and every partition has a leader and a full ISR. It returns that image. Nothing may be writing.
func (c *Cluster) AwaitHealthy() (agreed *image.MetadataImage) {
	c.tb.Helper()
	Eventually(c.tb, func() error {
		agreed = nil
		for _, n := range c.Nodes {
			require.True(c.tb, n.Running(), "node %d has exited", n.ID)
			img, err := n.Image()
			if err != nil {
				return fmt.Errorf("node %d: %w", n.ID, err)
			}
			if agreed != nil && img.Provenance() != agreed.Provenance() {
				return fmt.Errorf("node %d is at %s, and node 1 at %s", n.ID, img.Provenance().Position, agreed.Provenance().Position)
			}
			if agreed != nil {
				require.Equal(c.tb, agreed.Fingerprint(), img.Fingerprint(), "node %d differs from node 1", n.ID)
			}
			if !strings.Contains(n.Output(), " is ready") {
				return fmt.Errorf("node %d is not ready", n.ID)
			}
			agreed = img
		}
		for _, n := range c.Brokers() {
			if b, found := agreed.Cluster().Broker(n.ID); !found || !b.Active() {
				return fmt.Errorf("broker %d is not active", n.ID)
			}
		}
		return fullyReplicated(agreed)
	})
	return agreed
}

func fullyReplicated(img *image.MetadataImage) error {
	for topic := range img.Topics().All() {
		for index, p := range topic.Partitions() {
			if p.Leader == image.NoLeader || p.ISR.Len() != p.Replicas.Len() {
				return fmt.Errorf("partition %d of %s has leader %d and ISR %s", index, topic.Name(), p.Leader, p.ISR)
			}
		}
	}
	return nil
}
