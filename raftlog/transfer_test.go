package raftlog

import (
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
)

func TestTransferringUnderWrites(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	for round := range 9 {
		leader, term := c.lead()
		heir := c.others(leader)[round%2]
		var writer sync.WaitGroup
		writer.Go(func() {
			for range 10_000 {
				word := "word " + leader.machine.get().at.String()
				if err := leader.append(term, word); err != nil {
					assert.ErrorIs(t, err, logwiring.ErrNotAppended, "no write is left in doubt")
					return
				}
				c.acked = append(c.acked, word)
			}
		})
		refusal := leader.ChangeQuorum(t.Context(), &nodepb.ChangeQuorumRequest{TransferTo: &heir.id})
		writer.Wait()
		if refusal != nil { // another voter may win on a busy machine
			require.Nil(t, c.change(&nodepb.ChangeQuorumRequest{TransferTo: &heir.id}), "after %v", refusal)
		}
		successor, _ := c.lead()
		assert.Equal(t, heir.id, successor.id)
	}
	c.converge(c.members...)
}

func TestARepeatedTransferIsMadeOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	_, before := c.lead()
	request := &nodepb.ChangeQuorumRequest{TransferTo: new(transport.AnyID), UnsettledEpoch: before.Epoch()}
	require.Nil(t, c.change(request))
	_, after := c.lead()
	assert.Greater(t, after.Epoch(), before.Epoch())
	require.Nil(t, c.change(request))
	_, again := c.lead()
	assert.Equal(t, after.Epoch(), again.Epoch())
}

// withHeirAway returns a leader, and a voter that it cannot reach and that lacks its last write.
func withHeirAway(t *testing.T) (c *cluster, leader *node, term logwiring.Term, heir raft.Server) {
	c = startCluster(t, 3)
	leader, _ = c.lead()
	away := c.others(leader)[0]
	c.isolate(away.id)
	c.write(2)
	leader, term = c.lead(c.others(away)...)
	heir, _ = voterOf(leader.status.Get().instance.servers(), away.id)
	return c, leader, term, heir
}

// If this test fails, the library has been mended, and its transfer may do.
func TestTheLibrarysTransferWedges(t *testing.T) {
	t.Parallel()
	c, leader, term, heir := withHeirAway(t)
	r := leader.status.Get().instance.raft
	c.await("the first transfer to fail, and the second to hang", func() bool {
		require.Error(t, r.LeadershipTransferToServer(heir.ID, heir.Address).Error())
		return c.stays(func() bool { return leader.append(term, "refused") != nil })
	})
	assert.ErrorIs(t, leader.append(term, "refused"), raft.ErrLeadershipTransferInProgress)

	c.heal(nodeOf(heir)) // so that its goroutine ends
	c.await("the flag to be cleared", func() bool { return r.Barrier(0).Error() == nil || r.State() != raft.Leader })
}

func TestFailedTransfersLeaveTheLeaderWriting(t *testing.T) {
	t.Parallel()
	c, leader, term, heir := withHeirAway(t)
	i := leader.status.Get().instance
	for range 3 {
		assert.ErrorContains(t, i.transfer(t.Context(), term.Epoch(), heir), "in time")
		c.write(1)
	}

	// It is deposed in the middle of one, and writes again when it is next elected.
	var transferring sync.WaitGroup
	transferring.Go(func() {
		for i.leads(term.Epoch()) {
			_ = i.transfer(t.Context(), term.Epoch(), heir)
		}
	})
	c.isolate(leader.id)
	transferring.Wait()
	c.heal(leader.id)
	c.heal(nodeOf(heir))
	c.write(1)
	c.converge(c.members...)
	require.Nil(t, c.change(&nodepb.ChangeQuorumRequest{TransferTo: &leader.id}))
	_, term = c.lead(leader)
	assert.NoError(t, leader.append(term, "again"))
}
