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

// Shape is the layout of a cluster with three brokers.
type Shape string

const (
	// Apart is six processes: controllers 1 to 3, and brokers 4 to 6.
	Apart Shape = "six-processes"
	// Combined is three processes that are both.
	Combined Shape = "three-combined"
	// OneController is four processes: controller 1, and brokers 2 to 4.
	OneController Shape = "one-controller"
)

// Cluster is processes of "balsa server", each with a properties file.
type Cluster struct {
	tb       testing.TB
	binary   string
	settings map[string]string
	// openFiles is 0 for no limit.
	openFiles int
	Nodes     []*Node
}

// Node is one node through all its starts. Process is the latest.
type Node struct {
	*Process
	config.Shorthand
	// DiskBytes, if set, gives each start an empty disk of that size, which others reach through [Process.Root].
	DiskBytes  int
	cluster    *Cluster
	properties string
	// onlyWorker makes one that listens a worker, in place of a broker.
	onlyWorker bool
}

// Start starts a cluster, with these settings besides the defaults, and waits until it is healthy.
func Start(tb testing.TB, shape Shape, settings map[string]string) *Cluster {
	tb.Helper()
	return (&Cluster{tb: tb, binary: Build(tb), settings: settings}).start(shape)
}

// StartWithin is Start with the default settings, for processes that may have only so many files open.
func StartWithin(tb testing.TB, shape Shape, openFiles int) *Cluster {
	tb.Helper()
	return (&Cluster{tb: tb, binary: Build(tb), openFiles: openFiles}).start(shape)
}

func (c *Cluster) start(shape Shape) *Cluster {
	c.tb.Helper()
	controllers := map[Shape]int32{Apart: 3, Combined: 3, OneController: 1}[shape]
	var quorum []string
	for id := range map[Shape]int32{Apart: 6, Combined: 3, OneController: 4}[shape] {
		n := c.newNode(id + 1)
		if n.ID <= controllers {
			n.Controller = c.reserve()
			quorum = append(quorum, n.Entry())
		}
		if n.ID > controllers || shape == Combined {
			n.Listen = c.reserve()
		}
	}
	for _, n := range c.Nodes {
		n.Quorum = strings.Join(quorum, ",")
		n.configureAndStart()
	}
	c.AwaitHealthy()
	return c
}

func (c *Cluster) reserve() string {
	port, err := freeport.Reserve()
	require.NoError(c.tb, err)
	c.tb.Cleanup(port.Release)
	return port.Address()
}

func (c *Cluster) newNode(id int32) *Node {
	dir := c.tb.TempDir()
	n := &Node{cluster: c, properties: filepath.Join(dir, "server.properties")}
	n.ID, n.Dir = id, filepath.Join(dir, "data")
	c.Nodes = append(c.Nodes, n)
	return n
}

func (n *Node) configureAndStart() {
	all, text := n.Settings(), ""
	if maps.Copy(all, n.cluster.settings); n.onlyWorker {
		all["process.roles"] = "worker"
	}
	for key, value := range all {
		text += key + "=" + value + "\n"
	}
	require.NoError(n.cluster.tb, os.WriteFile(n.properties, []byte(text), 0o600))
	n.Start()
}

// StartController starts a further controller, which knows of one member, and waits to be added.
func (c *Cluster) StartController(id int32, member *Node) *Node {
	n := c.newNode(id)
	n.Controller = c.reserve()
	n.Quorum = member.Entry() + "," + n.Entry()
	n.configureAndStart()
	return n
}

// StartWorker starts a node that is only a worker, and waits until it is ready.
func (c *Cluster) StartWorker(id int32) *Node {
	n := c.newNode(id)
	n.Listen, n.Quorum, n.onlyWorker = c.reserve(), c.Nodes[0].Quorum, true
	n.configureAndStart()
	n.AwaitOutput(" is ready")
	return n
}

// MoveController starts a stopped controller at a new address. Only its own settings know of that.
func (n *Node) MoveController() {
	old := n.Entry()
	n.Controller = n.cluster.reserve()
	n.Quorum = strings.Replace(n.Quorum, old, n.Entry(), 1)
	n.configureAndStart()
}

// Forget leaves a node out of the cluster from now on.
func (c *Cluster) Forget(n *Node) {
	c.Nodes = slices.DeleteFunc(c.Nodes, func(other *Node) bool { return other == n })
}

// Node returns the node with an id, or nil.
func (c *Cluster) Node(id int32) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Entry returns a controller as ID@HOST:PORT.
func (n *Node) Entry() string { return fmt.Sprintf("%d@%s", n.ID, n.Controller) }

// Balsa runs a command against the first broker, insists that it succeeds, and returns its output.
func (c *Cluster) Balsa(args ...string) string {
	c.tb.Helper()
	output, err := exec.Command(c.binary, append(args, "--bootstrap", c.Brokers()[0].Address())...).CombinedOutput()
	require.NoError(c.tb, err, "balsa %s: %s", args, output)
	return string(output)
}

// Start starts the node, and does not wait.
func (n *Node) Start() {
	command := []string{n.cluster.binary, "server", n.properties}
	if limit := n.cluster.openFiles; limit > 0 {
		command = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, limit)}, command...)
	}
	if n.DiskBytes > 0 {
		script := fmt.Sprintf(`mkdir -p "$0" && mount -t tmpfs -o size=%d none "$0" && exec "$@"`, n.DiskBytes)
		command = append([]string{"unshare", "--map-root-user", "--mount", "sh", "-c", script, n.Dir}, command...)
	}
	n.Process = Spawn(n.cluster.tb, exec.Command(command[0], command[1:]...))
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
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.Listen == "" || n.onlyWorker || slices.Contains(except, n) })
}

// Active waits until the cluster is healthy, and returns its active controller.
func (c *Cluster) Active() *Node {
	c.tb.Helper()
	return c.Node(c.AwaitHealthy().Provenance().Controller.ID)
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
				return fmt.Errorf("node %d is at %s, and the first at %s", n.ID, img.Provenance().Position, agreed.Provenance().Position)
			}
			if agreed != nil {
				require.Equal(c.tb, agreed.Fingerprint(), img.Fingerprint(), "node %d differs from the first", n.ID)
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
