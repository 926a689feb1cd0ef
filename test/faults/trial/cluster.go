package trial

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/seam/rig"
	"github.com/balsa/balsa/test/faults/check"
	"github.com/balsa/balsa/test/faults/history"
	"github.com/balsa/balsa/test/internal/fabric"
)

// syncDelay is the most that a sync takes, unless the disk is made slow.
const syncDelay = time.Millisecond

// cluster is the nodes of one trial, and their network. It is safe for concurrent use.
type cluster struct {
	*history.Recorder
	tb      testing.TB
	plan    plan
	binary  string
	dir     string
	network *fabric.Fabric

	mu    sync.Mutex
	nodes []*node
	// newest is the latest image that any node has shown.
	newest     *image.MetadataImage
	violations check.Violations
}

// found starts the first nodes.
func (c *cluster) found() error {
	last := int32(7)
	if c.plan.combined {
		last = 4
	}
	for id := int32(1); id <= last; id++ {
		if _, err := c.addNode(id, id <= 3, id > 3 || c.plan.combined); err != nil {
			return err
		}
	}
	for _, n := range c.all() {
		if err := n.start(); err != nil {
			return err
		}
		n.hands.Unlock()
	}
	return nil
}

// addNode returns a node that has yet to be started. The caller has its hands.
func (c *cluster) addNode(id int32, controller, broker bool) (n *node, err error) {
	n = &node{cluster: c, home: filepath.Join(c.dir, fmt.Sprint("node-", id))}
	disk, rigDir := filepath.Join(n.home, "disk"), filepath.Join(n.home, "rig")
	n.ID, n.Dir = id, filepath.Join(disk, "data")
	if err := errors.Join(os.MkdirAll(disk, 0o700), os.Mkdir(rigDir, 0o700)); err != nil {
		return nil, err
	}
	if n.host, err = c.network.AddHost(int(id)); err != nil {
		return nil, err
	}
	if n.rig, err = rig.New(rigDir, disk); err != nil {
		return nil, err
	}
	c.tb.Cleanup(func() { _ = n.rig.Close() }) // it only unmaps a file
	n.rig.SetSyncDelay(syncDelay)
	if controller {
		n.Controller = n.at(controllerPort)
	}
	if broker {
		n.Listen, n.Rack = n.at(brokerPort), fmt.Sprint(id)
	}
	n.hands.Lock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n, nil
}

// retire ends a node for good.
func (c *cluster) retire(n *node) {
	n.hands.Lock() // and keeps them
	n.state().process.Kill()
	n.update(func(s *nodeState) { s.retired = true })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
}

func (c *cluster) all() []*node { return c.where(func(*node) bool { return true }) }

func (c *cluster) where(wanted func(*node) bool) []*node {
	c.mu.Lock()
	nodes := slices.Clone(c.nodes)
	c.mu.Unlock()
	return slices.DeleteFunc(nodes, func(n *node) bool { return !wanted(n) })
}

func (c *cluster) voters() string {
	var entries []string
	for _, n := range c.where((*node).isController) {
		entries = append(entries, n.entry())
	}
	return strings.Join(entries, ",")
}

func (n *node) entry() string { return fmt.Sprint(n.ID, "@", n.Controller) }

func (c *cluster) image() *image.MetadataImage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newest
}

func (c *cluster) violate(invariant check.Invariant, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.violations.Add(invariant, c.Now(), format, args...)
}

// balsa runs a command against a node.
func (c *cluster) balsa(ctx context.Context, via *node, args ...string) error {
	output, err := exec.CommandContext(ctx, c.binary, append(args, "--bootstrap", via.address(), "--timeout", "3s")...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("balsa %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(string(output)))
	}
	return nil
}

// healthy returns the image that all nodes have, if each is whole and no partition is being moved.
func (c *cluster) healthy(ctx context.Context) (agreed *image.MetadataImage, err error) {
	for _, n := range c.all() {
		img, err := n.whole(ctx)
		if err != nil {
			return nil, err
		}
		if c.see(n, img); agreed != nil && img.Provenance().Position != agreed.Provenance().Position {
			return nil, fmt.Errorf("%s is at %s, and another at %s", n, img.Provenance().Position, agreed.Provenance().Position)
		}
		agreed = img
	}
	for topic := range agreed.Topics().All() {
		for index, p := range topic.Partitions() {
			if p.Leader == image.NoLeader || p.Adding.Len()+p.Removing.Len() > 0 {
				return nil, fmt.Errorf("%s/%d has leader %d, and is gaining %s and losing %s", topic.Name(), index, p.Leader, p.Adding, p.Removing)
			}
		}
	}
	return agreed, nil
}
