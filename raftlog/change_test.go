package raftlog

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/guard"
)

func (c *cluster) reserve(id int32) string {
	port, err := freeport.Reserve()
	require.NoError(c.t, err)
	c.t.Cleanup(port.Release)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ids[port.Address()] = id
	return port.Address()
}

// newcomer prepares a controller whose settings list itself and one present member.
func (c *cluster) newcomer(id int32) *node {
	n := c.newNode(id, c.reserve(id))
	known, _ := c.lead()
	n.config.Controllers = []transport.Peer{known.peer(), n.peer()}
	return n
}

func (n *node) peer() transport.Peer  { return transport.Peer{ID: n.id, Address: n.address} }
func (n *node) named() *nodepb.Member { return &nodepb.Member{NodeId: n.id, Address: n.address} }

// change asks whoever leads, and goes on with the next leader as a forwarding node would.
func (c *cluster) change(request *nodepb.ChangeQuorumRequest) (refusal *nodepb.Error) {
	c.t.Helper()
	c.await("a change of the quorum", func() bool {
		leader, term := c.lead()
		ctx, cancel := context.WithTimeout(c.t.Context(), deadline)
		defer cancel()
		refusal = leader.ChangeQuorum(ctx, request)
		if refusal.GetCode() == int32(kerr.RequestTimedOut.Code) {
			request.UnsettledEpoch = term.Epoch()
			return false
		}
		return refusal.GetCode() != int32(kerr.NotController.Code)
	})
	return refusal
}

func (c *cluster) refused(request *nodepb.ChangeQuorumRequest, code *kerr.Error, reason string) {
	c.t.Helper()
	leader, _ := c.lead()
	before := quorumText(leader.Members())
	refusal := c.change(request)
	assert.Equal(c.t, int32(code.Code), refusal.GetCode(), "%v", refusal)
	assert.Contains(c.t, refusal.GetMessage(), reason)
	assert.Equal(c.t, before, quorumText(leader.Members()))
}

func (c *cluster) add(n *node) *node {
	c.t.Helper()
	require.Nil(c.t, c.change(&nodepb.ChangeQuorumRequest{Add: n.named()}))
	c.members = append(c.members, n)
	return n
}

func (c *cluster) remove(n *node) {
	c.t.Helper()
	require.Nil(c.t, c.change(&nodepb.ChangeQuorumRequest{Remove: n.named()}))
	c.members = c.others(n)
}

func (c *cluster) replace(old, n *node) {
	c.t.Helper()
	c.members = append(c.members, n.start())
	require.Nil(c.t, c.change(&nodepb.ChangeQuorumRequest{Remove: old.named(), Add: n.named()}))
	c.members = c.others(old)
	old.stop()
}

func (c *cluster) wantVoters(ids ...int32) {
	c.t.Helper()
	leader, _ := c.lead()
	assert.Equal(c.t, ids, leader.Voters())
	assert.Len(c.t, leader.Members(), len(ids))
}

func TestGrowingAndShrinking(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, compacting)
	for id := int32(2); id <= 5; id++ {
		c.write(20) // so that each newcomer needs a snapshot
		c.add(c.newcomer(id).start())
	}
	c.wantVoters(1, 2, 3, 4, 5)
	assert.Positive(t, c.installs.Load())

	var down []*node
	for range 2 { // five voters outlive two leaders
		leader, _ := c.lead()
		leader.stop()
		down = append(down, leader)
		c.write(3)
	}
	for _, n := range down {
		n.start()
	}
	for len(c.members) > 1 {
		c.converge(c.members...)
		leader, _ := c.lead()
		c.remove(leader)
		c.write(3)
	}
	c.wantVoters(c.members[0].id)
	c.converge(c.members...)
}

func TestANewcomerWaitsAndFoundsNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	first, newcomer := c.members[0], c.newcomer(0) // it has the lowest id
	first.stop()
	newcomer.start()
	assert.Never(t, func() bool { return newcomer.member.config.Transport.Cluster().Founded() }, 300*time.Millisecond, time.Millisecond)

	first.start()
	c.await("it to find the cluster", func() bool { return newcomer.view().Running })
	c.write(1)
	newcomer.stop()
	newcomer.start()
	assert.Empty(t, newcomer.machine.get().words)
	c.wantVoters(1)
	c.await("it to run again", func() bool { return newcomer.view().Running })
	stray := guard.Server(transport.Peer{Directory: newcomer.member.config.Transport.Directory(), Address: newcomer.address})
	assert.ErrorContains(t, first.status.Get().instance.calls.Nominate(stray), raft.ErrNotVoter.Error())
	c.add(newcomer)
	c.converge(c.members...)
}

func TestChangesThatAreRefused(t *testing.T) {
	t.Parallel()
	c, foreign := startCluster(t, 3, steady), startCluster(t, 1, func(config *setup) { config.Controllers[0].ID = transport.AnyID })
	leader, _ := c.lead()
	up, down := c.others(leader)[0], c.others(leader)[1]
	waiting := c.newcomer(4).start()
	type request = nodepb.ChangeQuorumRequest
	at := func(id int32, address string) *nodepb.Member { return &nodepb.Member{NodeId: id, Address: address} }
	other := metadatapb.NewUUID().Bytes()

	c.refused(&request{}, kerr.InvalidRequest, "names no change")
	c.refused(&request{Add: up.named()}, kerr.DuplicateVoter, "is a voter already")
	c.refused(&request{Add: at(4, "0.0.0.0:1")}, kerr.InvalidRequest, "that others can dial")
	c.refused(&request{Add: &nodepb.Member{NodeId: 4, Address: waiting.address, DirectoryId: other}}, kerr.InvalidVoterKey, "has directory")
	c.refused(&request{Remove: at(9, "")}, kerr.VoterNotFound, "is not a member")
	c.refused(&request{Remove: &nodepb.Member{NodeId: up.id, DirectoryId: other}}, kerr.VoterNotFound, "has directory")
	c.refused(&request{Remove: at(9, ""), Add: waiting.named()}, kerr.VoterNotFound, "is not a member")
	c.refused(&request{Remove: up.named(), Add: up.named()}, kerr.DuplicateVoter, "is the present controller")
	c.refused(&request{Move: waiting.named()}, kerr.VoterNotFound, "is not a member")
	c.refused(&request{Move: foreign.members[0].named()}, kerr.InconsistentClusterID, "start it with an empty directory")
	c.refused(&request{TransferTo: new(int32(4))}, kerr.VoterNotFound, "is not a voter")
	foreign.refused(&request{Remove: at(1, "")}, kerr.InvalidRequest, "is the only voter")
	foreign.refused(&request{TransferTo: new(transport.AnyID)}, kerr.InvalidRequest, "no other voter")
	assert.Equal(t, int32(kerr.NotController.Code), up.ChangeQuorum(t.Context(), &request{Remove: down.named()}).GetCode())
}

func TestAChangeThatWouldLoseTheMajorityIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, _ := c.lead()
	up, down := c.others(leader)[0], c.others(leader)[1]
	down.stop() // just now, so the leader has no reason yet to doubt it
	for _, n := range []*node{up, leader} {
		c.refused(&nodepb.ChangeQuorumRequest{Remove: n.named()}, kerr.InvalidRequest, "would lose the majority")
	}
	c.refused(&nodepb.ChangeQuorumRequest{TransferTo: &down.id}, kerr.InvalidRequest, "is down or behind")
	c.refused(&nodepb.ChangeQuorumRequest{Add: &nodepb.Member{NodeId: 4, Address: down.address}}, kerr.BrokerNotAvailable, "connection refused")
	c.refused(&nodepb.ChangeQuorumRequest{Add: &nodepb.Member{NodeId: 4, Address: up.address}}, kerr.BrokerNotAvailable, "answers there")
	c.write(1)
	c.remove(down)
	c.remove(up)
	c.write(1)
	c.wantVoters(leader.id)
}

// stall lets a newcomer answer probes, and keeps the log from it until the function is called.
func (c *cluster) stall(n *node) (resume func()) {
	n.start()
	c.await("the newcomer to run", func() bool { return n.view().Running })
	calls := n.status.Get().instance.calls
	n.member.config.Transport.Handle(nodepb.Channel_CHANNEL_RAFT, func(context.Context, transport.Conn) {})
	return func() { n.member.config.Transport.Handle(nodepb.Channel_CHANNEL_RAFT, calls.Serve) }
}

func TestAnAdditionThatTimesOut(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	slow, next := c.newcomer(4), c.newcomer(5).start()
	resume := c.stall(slow)
	giveUp := func() {
		c.await("the addition to time out", func() bool {
			leader, _ := c.lead()
			brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			refusal := leader.ChangeQuorum(brief, &nodepb.ChangeQuorumRequest{Add: slow.named()})
			require.NotNil(t, refusal)
			return refusal.Code == int32(kerr.RequestTimedOut.Code) && len(leader.Members()) == 4 &&
				assert.Equal(t, []int32{1, 2, 3}, leader.Voters())
		})
	}
	giveUp()
	c.refused(&nodepb.ChangeQuorumRequest{Add: next.named()}, kerr.InvalidRequest, "controller 4 is still catching up")
	c.remove(slow)
	c.wantVoters(1, 2, 3)

	giveUp()
	leader, _ := c.lead()
	leader.stop() // it has no vote yet, so two of three are enough
	c.write(1)
	resume()
	require.Nil(t, c.change(&nodepb.ChangeQuorumRequest{Add: slow.named(), UnsettledEpoch: 1}))
	c.wantVoters(1, 2, 3, 4)
	c.converge(append(c.others(leader), slow)...)
}

func TestARemovedMemberDisturbsNothingAndCanReturn(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, compacting)
	gone := c.members[2]
	gone.stop() // so it goes on believing that it votes
	c.remove(gone)
	for _, n := range c.members { // or the leader's last try might still tell it
		n.stop()
		n.start()
	}
	c.write(20)
	_, term := c.lead()
	gone.start()
	assert.True(t, c.stays(func() bool { return gone.Leader().ID == NoLeader }))
	assert.Contains(t, gone.Voters(), gone.id)
	_, later := c.lead()
	assert.Equal(t, term.Epoch(), later.Epoch())

	c.add(gone)
	c.converge(c.members...)
}

func TestReplacingALostMemberUnderItsID(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	lost := c.members[2]
	lost.stop()
	successor := c.newcomer(lost.id).start()
	c.refused(&nodepb.ChangeQuorumRequest{Move: successor.named()}, kerr.InvalidVoterKey, "replace the member")
	require.Nil(t, c.change(&nodepb.ChangeQuorumRequest{Remove: lost.named(), Add: successor.named()}))
	c.members[2] = successor
	c.wantVoters(1, 2, 3)
	c.members[0].stop()
	c.write(1)
	c.converge(c.members[1:]...)
}

// move restarts a member at a new address, and changes no settings but its own.
func (c *cluster) move(n *node) {
	n.stop()
	n.address = c.reserve(n.id)
	n.config.Controllers = slices.Clone(n.config.Controllers)
	n.config.Controllers[n.id-1] = n.peer()
	n.start()
}

func TestEveryMemberMovesInTurn(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	broker := c.newNode(brokerID, "").start()
	for _, n := range c.members {
		c.move(n)
		require.Nil(t, c.change(&nodepb.ChangeQuorumRequest{Move: n.named()}))
		c.write(1)
		c.converge(append(c.others(nil), broker)...)
	}
	everyone := append(c.others(nil), broker)
	c.awaitRemembered(broker)
	for _, n := range everyone {
		n.stop()
	}
	for _, n := range everyone {
		n.start()
	}
	c.write(1)
	c.converge(everyone...)
	c.wantVoters(1, 2, 3)
}

// awaitRemembered waits until a node's file lists the present members.
func (c *cluster) awaitRemembered(n *node) {
	c.t.Helper()
	leader, _ := c.lead()
	c.await("the members to be remembered", func() bool {
		r := newRoster(n.config)
		require.NoError(c.t, r.load())
		return quorumText(r.members) == quorumText(leader.Members())
	})
}

func TestACopyMovedByItsSettingsLeavesTheOriginalAlone(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	copies := newCluster(t, 3)
	twin, original := copies.members[0], c.members[0]
	original.stop()
	require.NoError(t, os.CopyFS(twin.config.Dir, os.DirFS(original.config.Dir)))
	twin.remembered = original.remembered
	c.write(1)
	twin.start()
	for _, n := range c.members[1:] {
		assert.Never(t, func() bool {
			peer, _ := transport.FindPeer(twin.Controllers(), n.id)
			return peer.Address == n.address
		}, c.config.ElectionTimeout, time.Millisecond)
	}

	// With the rest of the copies it is a quorum that has moved as a whole.
	for i, n := range c.members[1:] {
		n.stop()
		require.NoError(t, os.CopyFS(copies.members[i+1].config.Dir, os.DirFS(n.config.Dir)))
		copies.members[i+1].remembered = n.remembered
		copies.members[i+1].start()
	}
	copies.acked = c.acked
	copies.write(1)
	copies.converge(copies.members...)
}

func TestFollowersOutliveEveryConfiguredController(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	running, cutOff := c.newNode(8, "").start(), c.newNode(9, "")
	alias := c.reserve(0) // stands for a name that always leads to some member
	cutOff.config.Controllers = append(slices.Clone(c.config.Controllers), transport.Peer{ID: transport.AnyID, Address: alias})
	c.converge(running, cutOff.start())
	c.isolate(cutOff.id)
	for _, old := range slices.Clone(c.members) {
		c.replace(old, c.newcomer(old.id+3))
		c.write(1)
	}
	c.wantVoters(4, 5, 6)
	c.converge(running)

	c.awaitRemembered(running)
	running.stop()
	c.write(1)
	c.converge(running.start())

	c.mu.Lock()
	c.aliases = map[string]string{alias: c.members[0].address}
	c.mu.Unlock()
	c.heal(cutOff.id)
	c.converge(cutOff)

	// A member with a damaged store finds the others too, though its settings name only a former one.
	n := c.members[0]
	c.awaitRemembered(n)
	n.stop()
	damage(t, n.config.Dir, "raft", "raft.db")
	n.start()
	c.awaitWhole()
}

func TestTheRememberedControllers(t *testing.T) {
	config := newCluster(t, 1).members[0].config
	config.Transport = transport.New(transport.Network{Dial: func(context.Context, string) (net.Conn, error) {
		return nil, syscall.EHOSTUNREACH
	}}, 1, transport.Cluster{})
	recalled := func(config setup) []transport.Peer {
		r := newRoster(config)
		require.NoError(t, r.load())
		return r.peers()
	}
	require.NoError(t, newRoster(config).save([]*nodepb.Member{{NodeId: 2, Address: "b:1"}}))
	assert.Equal(t, []transport.Peer{{ID: 2, Address: "b:1"}}, recalled(config))

	edited := config
	edited.Controllers = []transport.Peer{{ID: 3, Address: "c:1"}}
	assert.Equal(t, edited.Controllers, recalled(edited))

	path := filepath.Join(config.Dir, rosterName)
	require.NoError(t, os.WriteFile(path, []byte(`{"version":1,"memb`), 0o600))
	assert.Equal(t, config.Controllers, recalled(config))
	require.NoError(t, os.WriteFile(path, []byte(`{"version":2,"members":7}`), 0o600))
	assert.ErrorContains(t, newRoster(config).load(), "has format version 2")
}

func TestAVoterThatMissedAnAdditionVotesForTheNewcomer(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	first, second, stale := c.members[0], c.members[1], c.members[2]
	stale.stop()
	c.replace(second, c.newcomer(4))
	c.write(1)
	first.stop()
	stale.start() // it and the newcomer are a majority, and only the newcomer has the log to lead with
	c.write(1)
	c.converge(c.others(first)...)
}

func TestReplacingWhileLeadersFail(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, compacting)
	for id := int32(4); id < 10; id++ {
		old, n := c.members[0], c.newcomer(id).start()
		c.await("the newcomer to run", func() bool { return n.view().Running })
		leader, term := c.lead()
		request := &nodepb.ChangeQuorumRequest{Remove: old.named(), Add: n.named()}
		var asking sync.WaitGroup
		asking.Go(func() { _ = leader.ChangeQuorum(t.Context(), request) }) // however far it gets
		time.Sleep(rand.N(4 * replaceInterval))
		leader.stop()
		asking.Wait()
		leader.start()

		c.members, request.UnsettledEpoch = append(c.members, n), term.Epoch()
		require.Nil(t, c.change(request))
		c.members = c.others(old)
		old.stop()
		c.write(3)
	}
	c.wantVoters(7, 8, 9)
	c.converge(c.members...)
}
