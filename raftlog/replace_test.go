package raftlog

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/guard"
	"github.com/balsa/balsa/raftlog/internal/store"
)

func TestWipedVoterElectsNobody(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	lagging := c.members[2]
	c.isolate(lagging.id)
	c.write(1)
	holder, _ := c.lead()
	wiped := c.others(holder)[0]

	// The worst case: the wiped node has just joined, and runs Raft with no log, when the holder stops.
	joined := make(chan struct{})
	wiped.wipe().joined = func() { close(joined) }
	cluster := holder.member.config.Transport.Cluster()
	holder.stop()
	empty, err := store.Create(storeDir(wiped.config.Dir), store.Identity{NodeID: wiped.id, Directory: [16]byte{1}, Cluster: cluster})
	require.NoError(t, err)
	require.NoError(t, empty.Close())
	wiped.start()
	<-joined
	c.heal(lagging.id)
	for range 2 {
		term := lagging.view().Term
		c.await("an election", func() bool {
			lagging.status.Get().instance.calls.Campaign(t.Context())
			time.Sleep(10 * time.Millisecond)
			return lagging.view().Term > term || lagging.Leader().ID == lagging.id
		})
		assert.Never(t, func() bool { return lagging.Leader().ID == lagging.id }, 100*time.Millisecond, time.Millisecond)
	}
	assert.Zero(t, wiped.view().Term, "it was asked for a vote")

	holder.start()
	c.awaitWhole()
	c.converge(c.members...)
}

func TestEveryMemberCanBeWipedInTurn(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, compacting)
	for _, n := range c.members {
		n.wipe().start()
		c.write(10)
		c.awaitWhole()
	}
	c.converge(c.members...)
}

func TestAPromotionCountsOnlyOnceTheOthersKnowOfIt(t *testing.T) {
	identity := &nodepb.Identity{HistoryId: metadatapb.UUID{1}.Bytes(), Generation: 1}
	promoted := &nodepb.Member{NodeId: 1, DirectoryId: []byte("new"), Voter: true}
	counts := func(theirs ...*nodepb.Member) bool {
		answers := census{{err: context.DeadlineExceeded}, {reply: &nodepb.HelloReply{Receiver: identity, Quorum: &nodepb.QuorumView{Members: theirs}}}}
		return answers.allCount(transport.ClusterOf(identity), []*nodepb.Member{promoted}, 1)
	}
	assert.True(t, counts(promoted))
	assert.True(t, counts(), "it is joining, too")
	assert.False(t, counts(&nodepb.Member{NodeId: 1, DirectoryId: []byte("new")}))
	assert.False(t, counts(&nodepb.Member{NodeId: 1, DirectoryId: []byte("old"), Voter: true}))
}

func TestNewLeaderFinishesAReplacement(t *testing.T) {
	t.Parallel()
	for _, oldRemoved := range []bool{false, true} {
		c := startCluster(t, 3)
		wiped := c.members[2]
		old := guard.Server(transport.Peer{ID: wiped.id, Directory: wiped.identity.Directory})
		wiped.wipe()
		joined, proceed := make(chan struct{}), make(chan struct{})
		wiped.joined = func() {
			close(joined)
			<-proceed // so it refuses as a stranger, and cannot catch up
		}
		wiped.start()
		<-joined
		c.await("the newcomer to be added", func() bool {
			leader, _ := c.lead()
			return len(leader.Members()) == 4
		})
		c.await("the old member to be removed", func() bool {
			leader, _ := c.lead()
			return !oldRemoved || leader.status.Get().instance.raft.RemoveServer(old.ID, 0, 0).Error() == nil
		})
		leader, _ := c.lead()
		leader.stop()
		leader.start()
		c.write(1)
		brief, cancel := context.WithTimeout(t.Context(), 5*replaceInterval)
		assert.Error(t, wiped.AwaitVote(brief))
		cancel()
		close(proceed)
		c.awaitWhole()
		c.converge(c.members...)
	}
}

// addGhosts gives a stopped leader a tail of entries that it never got to replicate.
func addGhosts(t *testing.T, n *node, term int64, count uint64) {
	s, err := store.Open(storeDir(n.config.Dir))
	require.NoError(t, err)
	defer s.Close()
	last, err := s.LastIndex()
	require.NoError(t, err)
	batch := wordBatch(n.machine.get().at, "ghost")
	batch.ControllerEpoch = term
	data, err := proto.Marshal(batch)
	require.NoError(t, err)
	var ghosts []*raft.Log
	for i := range count {
		ghosts = append(ghosts, &raft.Log{Index: last + 1 + i, Term: uint64(term), Data: data})
	}
	require.NoError(t, s.StoreLogs(ghosts))
}

func TestLaggingMemberInstallsASnapshot(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		ghosts      uint64
		lostReplies int32
	}{"plainly": {}, "with a conflict at its index": {ghosts: 2000}, "after lost replies": {lostReplies: 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, compacting)
			c.lostReplies.Store(fault.lostReplies)
			lagging, term := c.lead()
			end := uint64(lagging.view().LastIndex)
			lagging.stop()
			addGhosts(t, lagging, term.Epoch(), fault.ghosts)
			for _, n := range c.others(lagging) {
				c.await("compaction", func() bool {
					c.write(5)
					first, err := n.store.FirstIndex()
					return err == nil && first > end+5
				})
			}
			lagging.start()
			c.converge(c.members...)
			assert.Positive(t, c.installs.Load())

			// Only if it takes appends again can it make a majority.
			leader, _ := c.lead(c.others(lagging)...)
			leader.stop()
			c.write(3)
			lagging.stop()
			lagging.start()
			c.write(1)
			c.converge(c.others(leader)...)
			assert.NoDirExists(t, lagging.config.Dir+"/damaged")
		})
	}
}
