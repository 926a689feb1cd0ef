package raftlog

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
)

// steady leaves no room for an election that the test did not cause.
func steady(config *setup) { config.ElectionTimeout = 4 * time.Second }

func TestStaleBatchesAreIgnoredEverywhere(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	leader, old := c.lead()
	_, err := old.Append(t.Context(), wordBatch(Position{}, "decided on an old state"))
	assert.ErrorIs(t, err, errStale)
	assert.ErrorIs(t, err, logwiring.ErrNotAppended)
	assert.ErrorIs(t, leader.append(old, strings.Repeat("x", logwiring.MaxBatchBytes)), logwiring.ErrNotAppended)

	var current logwiring.Term
	c.await("the same leader in a later term", func() bool {
		leader.status.Get().instance.calls.Campaign(t.Context())
		c.await("the old term's end", func() bool { return leader.Leader().Epoch > old.Epoch() })
		var n *node
		n, current = c.lead()
		return n == leader
	})
	<-old.Done()
	assert.ErrorIs(t, leader.append(old, "decided in an old term"), errStale)
	assert.Error(t, old.Confirm(t.Context()))
	assert.NoError(t, current.Confirm(t.Context()))

	replaying := c.others(leader)[0]
	replaying.stop()
	replaying.start()
	c.write(1)
	c.converge(c.members...)
}

func TestCutOffLeaderFailsConfirm(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, term := c.lead()
	c.isolate(leader.id)
	assert.Error(t, term.Confirm(t.Context()))
	<-term.Done()
	assert.ErrorIs(t, leader.append(term, "deposed"), logwiring.ErrNotAppended)
	c.write(1)
	c.heal(leader.id)
	c.converge(c.members...)
	assert.Error(t, term.Confirm(t.Context()))
}

func TestFalseAlarmDeposesNobody(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	leader, term := c.lead()
	alarmed, calm := c.others(leader)[0], c.others(leader)[1] // of equal logs, the lower id's stands
	toLeader, toCalm := link{alarmed.id, leader.id}, link{alarmed.id, calm.id}
	c.await("the alarm", func() bool {
		c.fail(toLeader, nil)
		time.Sleep(20 * time.Millisecond)
		c.fail(toLeader, syscall.ECONNREFUSED)
		time.Sleep(20 * time.Millisecond)
		return alarmed.goneEpoch.Load() == term.Epoch()
	})
	polls := c.dials(toCalm)
	c.await("many polls", func() bool { return c.dials(toCalm) > polls+15 })
	assert.NoError(t, term.Confirm(t.Context()))
	assert.Equal(t, term.Epoch(), alarmed.Leader().Epoch)
}

// Raft's own timeouts are longer than the test's deadline here.
func TestDeadLeaderIsSucceededWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, func(config *setup) { config.ElectionTimeout = deadline + time.Second })
	var watchers atomic.Int32
	for _, n := range c.members {
		n.joined = func() {
			n.member.config.Transport.Handle(nodepb.Channel_CHANNEL_WATCH, func(ctx context.Context, _ transport.Conn) {
				watchers.Add(1)
				<-ctx.Done()
			})
		}
		n.start()
	}
	leader, first := c.lead()
	c.await("both to watch the leader", func() bool { return watchers.Load() >= 2 })
	leader.stop()
	_, second := c.lead()
	assert.Greater(t, second.Epoch(), first.Epoch())
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	leader, term := c.lead()
	dead, heir := c.others(leader)[0], c.others(leader)[1]
	require.NoError(t, heir.HandOver(t.Context()))
	require.NoError(t, term.Confirm(t.Context()), "a member that does not lead has nothing to hand over")
	dead.stop()
	require.NoError(t, leader.HandOver(t.Context()))
	_, next := c.lead(heir)
	c.await("the state machine to be told", func() bool { return leader.machine.get().leader == Leader{heir.id, next.Epoch()} })
}

// TestMain looks for the goroutines that a future left waiting would leak.
func TestShutdownWithWritesInFlight(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, term := c.lead()
	var writers sync.WaitGroup
	var confirmed atomic.Int32
	for range 64 {
		writers.Go(func() {
			for term.Confirm(context.WithoutCancel(t.Context())) == nil {
				confirmed.Add(1)
			}
		})
	}
	c.await("writes", func() bool { return confirmed.Load() > 100 })
	leader.stop()
	writers.Wait()
	assert.ErrorIs(t, leader.append(term, "too late"), logwiring.ErrNotAppended)
}

// The library drops what is committed but still queued for the state machine, unanswered.
func TestShutdownAnswersWhatWaitsForTheStateMachine(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, func(config *setup) { config.ElectionTimeout = deadline })
	n, proceed := c.members[0], make(chan struct{})
	n.verdict = func(string) error {
		<-proceed
		return nil
	}
	n.start()
	_, term := c.lead()
	i := n.status.Get().instance
	var calls sync.WaitGroup
	for call := range 20 {
		committed := i.raft.CommitIndex()
		calls.Go(func() {
			if call == 0 {
				assert.NoError(t, n.append(term, "slow"))
			} else {
				assert.NoError(t, i.barrier(t.Context()))
			}
		})
		c.await("a commit", func() bool { return i.raft.CommitIndex() > committed })
	}
	n.cancel()
	time.Sleep(50 * time.Millisecond) // lets a shutdown that does not wait go ahead
	close(proceed)
	calls.Wait()
}

func TestFailingStoreStopsTheMember(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, term := c.lead()
	require.NoError(t, leader.store.BoltStore.Close())
	assert.Error(t, leader.append(term, "not stored"))
	assert.ErrorContains(t, leader.exit(), "the Raft store in "+storeDir(leader.config.Dir)+" failed")
	leader.start()
	c.write(1)
	c.converge(c.members...)
}

func TestDivergedMemberStopsAndConfirmsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	n, applying, proceed := c.members[0], make(chan struct{}), make(chan struct{})
	n.verdict = func(string) error {
		close(applying)
		<-proceed
		return ErrDiverged
	}
	n.start()
	_, term := c.lead()
	var calls sync.WaitGroup
	calls.Go(func() { assert.Error(t, n.append(term, "diverges")) })
	<-applying
	last := n.view().LastIndex
	calls.Go(func() { assert.Error(t, term.Confirm(t.Context())) })
	c.await("the barrier to be appended", func() bool { return n.view().LastIndex > last })
	close(proceed)
	calls.Wait()
	assert.ErrorIs(t, n.exit(), ErrDiverged)
}
