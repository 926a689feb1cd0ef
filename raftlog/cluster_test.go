package raftlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/testmain"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
)

const deadline = 30 * time.Second

func TestMain(m *testing.M) {
	testmain.Overlap(6)
	goleak.VerifyTestMain(m)
}

// cluster is real members over loopback. Only the test's own goroutine starts and stops them.
type cluster struct {
	t *testing.T
	network
	config  setup // what new nodes begin with
	members []*node
	acked   []string
}

type node struct {
	cluster *cluster
	id      int32
	address string // empty on a follower
	config  setup
	// remembered stands for what a data directory records of its cluster.
	remembered transport.Cluster
	verdict    func(word string) error
	joined     func()

	*member
	follower *follower
	machine  *machine
	cancel   func()
	done     chan struct{}
	err      error
}

// newCluster prepares members with ids from 1, and starts none.
func newCluster(t *testing.T, size int32, options ...func(*setup)) *cluster {
	c := &cluster{t: t, config: setup{Config: logwiring.Config{
		ElectionTimeout: 500 * time.Millisecond, SnapshotBytes: 1 << 20, RetentionBytes: -1, RetentionTime: -1, RefillTimeout: deadline,
	}}}
	c.ids, c.faults, c.conns = map[string]int32{}, map[link]error{}, map[link][]net.Conn{}
	for id := range size {
		port, err := freeport.Reserve()
		require.NoError(t, err)
		t.Cleanup(port.Release)
		c.ids[port.Address()] = id + 1
		c.config.Controllers = append(c.config.Controllers, transport.Peer{ID: id + 1, Address: port.Address()})
	}
	for _, option := range options {
		option(&c.config)
	}
	for i, peer := range c.config.Controllers {
		c.members = append(c.members, c.newNode(int32(i+1), peer.Address))
	}
	return c
}

func startCluster(t *testing.T, size int32, options ...func(*setup)) *cluster {
	c := newCluster(t, size, options...)
	for _, n := range c.members {
		n.start()
	}
	c.write(1)
	c.converge(c.members...)
	return c
}

// compacting makes nodes take snapshots all the time, and keep no history.
func compacting(config *setup) { config.SnapshotBytes, config.RetentionBytes = 200, 0 }

func (c *cluster) newNode(id int32, address string) *node {
	n := &node{cluster: c, id: id, address: address, config: c.config}
	n.config.Dir, n.config.Logger = c.t.TempDir(), slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", id)
	c.t.Cleanup(n.stop)
	return n
}

func (n *node) start() *node {
	t, config := n.cluster.t, n.config
	n.machine, n.done = &machine{verdict: n.verdict}, make(chan struct{})
	config.StateMachine = n.machine
	config.Transport = transport.New(transport.Network{Dial: n.cluster.dialler(n.id)}, n.id, n.remembered)
	ctx, cancel := context.WithCancel(t.Context())
	n.cancel = cancel
	var servers sync.WaitGroup
	var role interface {
		Join(context.Context) error
		Run(context.Context) error
	}
	if n.address == "" {
		n.follower = NewFollower(config.Config, config.StateMachine)
		role = n.follower
	} else {
		n.member = NewMember(config.Config, config.StateMachine)
		role = n.member
		listener, err := config.Transport.Listen("TEST", n.address)
		require.NoError(t, err)
		server := transport.NewNodeRPCServer()
		n.Register(server)
		config.Transport.Handle(nodepb.Channel_CHANNEL_RPC, server.ServeNode)
		routes := transport.Routes{Nodes: true, GRPC: server.ServeConn, Other: server.ServeConn}
		servers.Go(func() { listener.Serve(ctx, routes, config.Logger) })
		servers.Go(func() { server.Run(ctx) })
	}
	go func() {
		defer close(n.done)
		if n.err = role.Join(ctx); n.err == nil {
			n.remembered = config.Transport.Cluster()
			if n.joined != nil {
				n.joined()
			}
			n.err = role.Run(ctx)
		}
		cancel()
		servers.Wait()
		if n.member != nil {
			assert.NoError(t, n.Close())
		}
	}()
	return n
}

func (n *node) stop() {
	if n.cancel != nil {
		n.cancel()
		if err := n.exit(); !errors.Is(err, context.Canceled) {
			assert.NoError(n.cluster.t, err, "node %d", n.id)
		}
	}
}

// exit waits for the node to end, and returns why it did.
func (n *node) exit() error {
	select {
	case <-n.done:
	case <-time.After(deadline):
		n.cluster.t.Fatalf("node %d does not end", n.id)
	}
	n.cancel = nil
	return n.err
}

func (n *node) wipe() *node {
	n.stop()
	require.NoError(n.cluster.t, os.RemoveAll(n.config.Dir))
	n.remembered = transport.Cluster{}
	return n
}

// await polls on the test's goroutine.
func (c *cluster) await(what string, condition func() bool) {
	c.t.Helper()
	for began := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > deadline {
			c.t.Fatal("gave up waiting for", what)
		}
	}
}

// stays reports whether a condition holds for two election timeouts.
func (c *cluster) stays(condition func() bool) bool {
	for began := time.Now(); time.Since(began) < 2*c.config.ElectionTimeout; time.Sleep(10 * time.Millisecond) {
		if !condition() {
			return false
		}
	}
	return true
}

// lead waits until one of the given members, or of all, has proved that it leads.
func (c *cluster) lead(among ...*node) (leader *node, term logwiring.Term) {
	c.t.Helper()
	if len(among) == 0 {
		among = c.members
	}
	c.await("a leader", func() bool {
		for _, leader = range among {
			if leader.cancel != nil && leader.Leader().ID == leader.id {
				ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
				term, _ = leader.Lead(ctx)
				if cancel(); term != nil {
					return true
				}
			}
		}
		return false
	})
	return leader, term
}

func (n *node) append(term logwiring.Term, word string) error {
	_, err := term.Append(n.cluster.t.Context(), wordBatch(n.machine.get().at, word))
	return err
}

// write gets that many more words acknowledged, whoever leads meanwhile.
func (c *cluster) write(words int) {
	c.t.Helper()
	goal := len(c.acked) + words
	c.await("writes", func() bool {
		for leader, term := c.lead(); len(c.acked) < goal; {
			word := fmt.Sprint("word ", len(c.acked))
			if leader.append(term, word) != nil {
				return false
			}
			c.acked = append(c.acked, word)
		}
		return true
	})
}

// converge waits until the nodes hold just the acknowledged words. A write whose outcome was
// unknown is repeated, so a word may be there twice.
func (c *cluster) converge(nodes ...*node) {
	c.t.Helper()
	c.await("the acknowledged words everywhere", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool {
			s := n.machine.get()
			return s.at != nodes[0].machine.get().at || !slices.Equal(slices.Compact(slices.Clone(s.words)), c.acked)
		})
	})
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.members), func(other *node) bool { return other == n })
}

// awaitWhole waits until every member votes, and no other is left in the configuration.
func (c *cluster) awaitWhole() {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, n := range c.members {
		require.NoError(c.t, n.AwaitVote(ctx), "controller %d", n.id)
	}
	c.await("a whole quorum", func() bool {
		return !slices.ContainsFunc(c.members, func(n *node) bool { return len(n.Members()) != len(c.members) })
	})
}
