package raftlog

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
)

func files(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		contents[name] = string(data)
		return err
	}))
	return contents
}

func only(t *testing.T, pattern ...string) string {
	paths, err := filepath.Glob(filepath.Join(pattern...))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	return paths[0]
}

// damage flips a bit in the header of a journal's file, or in the first meta page of a database.
func damage(t *testing.T, pattern ...string) {
	path := only(t, pattern...)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[20] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestWhoFounds(t *testing.T) {
	peers := []transport.Peer{{ID: 2, Address: "a"}, {ID: 3, Address: "b"}}
	for name, c := range map[string]struct {
		change func(*answer)
		founds bool
	}{
		"all agree":            {func(*answer) {}, true},
		"no cluster id there":  {func(a *answer) { a.reply.Receiver.ClusterId = "" }, true},
		"another cluster id":   {func(a *answer) { a.reply.Receiver.ClusterId = "other" }, false},
		"another list":         {func(a *answer) { a.reply.Quorum.Configured[0].Address = "c" }, false},
		"no answer":            {func(a *answer) { a.reply, a.err = nil, assert.AnError }, false},
		"not empty":            {func(a *answer) { a.reply.Receiver.HistoryId = metadatapb.NewUUID().Bytes() }, false},
		"no store yet":         {func(a *answer) { a.reply.Receiver.DirectoryId = nil }, false},
		"a lower id":           {func(a *answer) { a.reply.Receiver.NodeId = 1 }, false},
		"one id at two places": {func(a *answer) { a.reply.Receiver.NodeId = 2 }, false},
	} {
		m := NewMember(logwiring.Config{Transport: transport.New(transport.Network{}, 2, transport.Cluster{}), Controllers: peers}, nil)
		m.identity.ID = "ours"
		other := answer{peer: peers[1], reply: &nodepb.HelloReply{
			Receiver: &nodepb.Identity{NodeId: 3, ClusterId: "ours", DirectoryId: metadatapb.NewUUID().Bytes()}, Quorum: m.view(),
		}}
		c.change(&other)
		_, cluster, founds := m.founders(census{{peer: peers[0], err: assert.AnError}, other})
		assert.Equal(t, c.founds, founds, name)
		assert.Equal(t, "ours", cluster.ID, name)
	}
}

func TestFoundingWaitsForAll(t *testing.T) {
	t.Parallel()
	for _, withIDs := range []bool{true, false} {
		c := newCluster(t, 3, func(config *setup) {
			for i := 0; i < 3 && !withIDs; i++ {
				config.Controllers[i].ID = transport.AnyID
			}
		})
		first, last := c.members[0].start(), c.members[2]
		c.members[1].start()
		c.await("many rounds of asking", func() bool { return c.dials(link{1, 2}) > 10 })
		assert.False(t, first.member.config.Transport.Cluster().Founded())
		first.stop() // its unfinished store is no obstacle
		first.start()

		last.remembered.ID = "chosen"
		last.start()
		c.write(1)
		c.converge(c.members...)
		assert.Equal(t, []int32{1, 2, 3}, last.Voters())
		assert.Equal(t, "chosen", first.member.config.Transport.Cluster().ID)
	}
}

func TestWrongDirectoryChangesNothing(t *testing.T) {
	t.Parallel()
	c, foreign := startCluster(t, 3), startCluster(t, 1).members[0]
	foreign.stop()
	refused := func(n *node, reason string) {
		before := files(t, n.config.Dir)
		assert.ErrorContains(t, n.start().exit(), reason)
		assert.Equal(t, before, files(t, n.config.Dir))
	}
	for _, n := range c.members[:2] {
		n.stop()
	}
	c.members[1].config.Dir, c.members[0].config.Dir = c.members[0].config.Dir, c.members[1].config.Dir
	refused(c.members[0], "belongs to node 2")
	c.members[1].config.Dir = c.members[0].config.Dir
	c.members[1].start()
	c.write(1)
	c.converge(c.members[1:]...)

	n := c.members[0]
	n.config.Dir, n.remembered = foreign.config.Dir, foreign.remembered
	refused(n, "belongs to another cluster")
	n.config.Dir, n.remembered = t.TempDir(), transport.Cluster{ID: "other"}
	refused(n, "correct or remove cluster.id")
	n.remembered, n.id = transport.Cluster{}, 2
	refused(n, "controller 2 is already running")

	broker := c.newNode(4, "")
	broker.config.Dir, broker.remembered = foreign.config.Dir, foreign.remembered
	refused(broker, "holds a controller's Raft store")
	require.NoError(t, os.RemoveAll(storeDir(broker.config.Dir)))
	refused(broker, "belongs to another cluster")
}

func TestDamagedStore(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	n, others := c.members[0], c.members[1:]
	for _, n := range c.members {
		n.stop()
	}
	damage(t, n.config.Dir, "raft", "raft.db")
	before, old := files(t, storeDir(n.config.Dir)), n.identity.Directory

	n.config.RefillTimeout = time.Millisecond
	err := n.start().exit()
	assert.ErrorIs(t, err, ErrDamaged)
	assert.ErrorContains(t, err, "no quorum to refill it from")
	assert.Equal(t, before, files(t, storeDir(n.config.Dir)))

	n.config.RefillTimeout = deadline
	for _, n := range append([]*node{n}, others...) {
		n.start()
	}
	c.write(1)
	c.awaitWhole()
	c.converge(c.members...)
	assert.NotEqual(t, old, n.identity.Directory)
	assert.Equal(t, before, files(t, only(t, n.config.Dir, "damaged", "*", "raft")))
}

func TestLoneMemberRefillsItsJournalButNotItsStore(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.members[0]
	n.stop()
	earlier := t.TempDir()
	require.NoError(t, os.CopyFS(earlier, os.DirFS(storeDir(n.config.Dir))))
	damage(t, n.config.Dir, "journal", "*.log")
	n.start()
	c.write(1)
	n.stop()
	only(t, n.config.Dir, "damaged", "*", "*.log")
	replayed := new(machine)
	require.NoError(t, Replay(n.config.Dir, replayed))
	assert.Equal(t, c.acked, replayed.words)

	require.NoError(t, os.RemoveAll(storeDir(n.config.Dir)))
	assert.ErrorContains(t, n.start().exit(), "is missing; there is no other controller")
	require.NoError(t, os.Rename(earlier, storeDir(n.config.Dir)))
	assert.ErrorContains(t, n.start().exit(), "and the journal goes on to")
}
