// Package balsatest runs a real balsa cluster inside a Go test.
//
// The nodes are those that the balsa command runs, with real sockets on loopback and real files, so
// any Kafka client can connect:
//
//	func TestOrders(t *testing.T) {
//		cluster := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders"}}})
//		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Bootstrap()...))
//		…
//	}
//
// Clusters share nothing, so tests may run in parallel. Everything here is safe for concurrent use,
// and every wait gives up after a minute.
package balsatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/loader"
)

// patience bounds every wait.
const patience = time.Minute

// Config describes a cluster. The zero value is one node that is both controller and broker.
type Config struct {
	// Controllers, Combined and Brokers count the nodes that are only a controller, both, and only a
	// broker. They get their ids in that order, from 1. If there are only brokers, one controller is
	// added.
	Controllers, Combined, Brokers int

	// Settings are for every node, under the keys of server.properties. So that a node that is cut off
	// is noticed sooner, brokers heartbeat every 250 ms and are fenced after 3 s, unless set here.
	// An unknown key is an error.
	Settings map[string]string
	// NodeSettings adds to them, or overrules them, for single nodes by id.
	NodeSettings map[int32]map[string]string

	// Topics are created before the cluster is handed over.
	Topics []Topic

	// Handlers count as built in. Unless balsa.protocols is set, they are run on every broker, beside Kafka's.
	Handlers []protocol.Definition
	// Publishers, if set, is called for each start of a node. What it returns is installed after the
	// node's own publishers.
	Publishers func(node int32) []loader.MetadataPublisher
}

// Cluster is a running cluster.
type Cluster struct {
	config  Config
	dir     string
	quorum  string
	nodes   []*Node
	ports   []freeport.Port
	network network
	log     logBuffer
	close   func() error
}

// New starts a cluster for one test, and closes it when that ends. It fails the test if the cluster
// does not start, or a node stops by itself. The nodes' log is printed only if the test fails.
func New(tb testing.TB, config Config) *Cluster {
	tb.Helper()
	c, err := Start(config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := c.Close(); err != nil {
			tb.Error(err)
		}
		if tb.Failed() {
			tb.Logf("the cluster's log:\n%s", c.Log())
		}
	})
	return c
}

// Start starts a cluster that outlives one test, as TestMain needs. Close it. It returns when every
// node is ready, and shows every broker and topic.
func Start(config Config) (*Cluster, error) {
	c := &Cluster{config: config}
	c.close = sync.OnceValue(c.teardown)
	err := c.layOut()
	if err == nil {
		err = c.StartNodes(c.nodes...)
	}
	for _, topic := range config.Topics {
		if err == nil {
			err = c.CreateTopic(topic)
		}
	}
	if err == nil {
		err = c.Settle()
	}
	if err != nil {
		return nil, fmt.Errorf("balsatest: %w\n%s", errors.Join(err, c.Close()), c.Log())
	}
	return c, nil
}

func (c *Cluster) layOut() (err error) {
	controllers, combined, brokers := c.config.Controllers, c.config.Combined, c.config.Brokers
	switch {
	case min(controllers, combined, brokers) < 0:
		return errors.New("a count of nodes is negative")
	case controllers+combined+brokers == 0:
		combined = 1
	case controllers+combined == 0:
		controllers = 1
	}
	if c.dir, err = os.MkdirTemp("", "balsatest-"); err != nil {
		return err
	}
	var quorum []string
	for i := range controllers + combined + brokers {
		n := &Node{cluster: c, id: int32(i + 1), dir: filepath.Join(c.dir, strconv.Itoa(i+1))}
		c.nodes = append(c.nodes, n)
		if i < controllers+combined {
			if n.controller, err = c.reserve(n); err != nil {
				return err
			}
			quorum = append(quorum, fmt.Sprintf("%d@%s", n.id, n.controller))
		}
		if i >= controllers {
			if n.broker, err = c.reserve(n); err != nil {
				return err
			}
		}
	}
	c.quorum = strings.Join(quorum, ",")
	for id := range c.config.NodeSettings {
		if c.Node(id) == nil {
			return fmt.Errorf("NodeSettings names node %d, and the ids are 1 to %d", id, len(c.nodes))
		}
	}
	return nil
}

func (c *Cluster) reserve(owner *Node) (string, error) {
	port, err := freeport.Reserve()
	if err != nil {
		return "", err
	}
	c.ports = append(c.ports, port)
	c.network.assign(port.Address(), owner.id)
	return port.Address(), nil
}

// Close stops every node and removes the data. It reports the nodes that had stopped by themselves.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) teardown() error {
	errs := make([]error, len(c.nodes))
	var crashes sync.WaitGroup
	for i, n := range c.nodes {
		crashes.Go(func() { errs[i] = n.Crash() })
	}
	crashes.Wait()
	for _, port := range c.ports {
		port.Release()
	}
	return errors.Join(append(errs, os.RemoveAll(c.dir))...)
}

// Log returns what the nodes have logged, or the last few megabytes of it.
func (c *Cluster) Log() string { return c.log.String() }

// Bootstrap returns the addresses of all brokers. They stay the same across restarts.
func (c *Cluster) Bootstrap() (addresses []string) {
	for _, n := range c.Brokers() {
		addresses = append(addresses, n.broker)
	}
	return addresses
}

// Nodes returns all nodes by id, whether or not they are running.
func (c *Cluster) Nodes() []*Node { return slices.Clone(c.nodes) }

// Brokers returns the nodes that are brokers.
func (c *Cluster) Brokers() []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return n.broker == "" })
}

// Controllers returns the nodes that are controllers.
func (c *Cluster) Controllers() []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return n.controller == "" })
}

// Node returns the node with this id, or nil.
func (c *Cluster) Node(id int32) *Node {
	if id < 1 || int(id) > len(c.nodes) {
		return nil
	}
	return c.nodes[id-1]
}

// StartNodes starts stopped nodes together, and waits until all are ready. A node is ready only when
// there is a quorum, so this is the way to bring back a majority of the controllers. If one fails,
// it gives up on those that are still starting.
func (c *Cluster) StartNodes(nodes ...*Node) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errors.New("it was not ready in time"))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, n := range nodes {
		group.Go(func() error { return n.start(ctx) })
	}
	return group.Wait()
}
