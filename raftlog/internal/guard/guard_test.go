package guard

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestOnlyHarmlessHeartbeatsPassAStalledAppend(t *testing.T) {
	leader, rival, follower := newMember(t, 1), newMember(t, 2), newMember(t, 3).listen()
	r := follower.run()
	follower.store.gate.Lock()
	release := sync.OnceFunc(follower.store.gate.Unlock)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer release()
	calls.Go(func() { leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2, Entries: entries(1, 1, 1)}) })
	<-follower.store.arrived

	answered := make(chan struct{}, 3)
	for _, c := range []struct {
		from *member
		term uint64
	}{{rival, 2}, {leader, 3}, {rival, 4}} {
		queued := len(follower.inbox)
		calls.Go(func() {
			c.from.mustSend(follower, raft.AppendEntriesRequest{Term: c.term})
			answered <- struct{}{}
		})
		await(t, func() bool { return len(follower.inbox) > queued })
	}
	for range 2 * inboxSize {
		leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2})
	}
	assert.Empty(t, answered)
	assert.EqualValues(t, 2, r.CurrentTerm(), "the term changed during an append")

	release()
	calls.Wait()
	assert.EqualValues(t, 4, r.CurrentTerm())
	response, err := leader.send(follower.self, raft.AppendEntriesRequest{Term: 2})
	require.NoError(t, err)
	assert.False(t, response.Success, "a deposed leader's heartbeat")
}

func TestAppendsAreCappedInBytes(t *testing.T) {
	leader, follower := newMember(t, 1), newMember(t, 2).listen()
	r := follower.run()
	leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2, Entries: entries(1, 5, maxAppendBytes/2)})
	assert.EqualValues(t, 2, r.LastIndex())
	assert.EqualValues(t, 2, leader.Progress(follower.self.ID, 2).Match)
	assert.Zero(t, leader.Progress(follower.self.ID, 3).Match)
	assert.Len(t, limitBytes(entries(1, 2, maxAppendBytes+1)), 1)
}

func TestUncheckedTailIsNotCommitted(t *testing.T) {
	leader, follower := newMember(t, 1), newMember(t, 2).listen()
	r := follower.run()
	leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2, Entries: entries(1, 5, 1)})
	leader.mustSend(follower, raft.AppendEntriesRequest{Term: 3, PrevLogEntry: 2, PrevLogTerm: 2, LeaderCommitIndex: 9})
	assert.EqualValues(t, 2, r.CommitIndex())
}

func TestAppendReachingBehindTheSnapshotIsTaken(t *testing.T) {
	leader, follower := newMember(t, 1), newMember(t, 2)
	follower.snapshot = func() *raft.SnapshotMeta { return &raft.SnapshotMeta{Index: 5, Term: 2} }
	require.NoError(t, follower.store.InmemStore.StoreLogs(entries(6, 6, 1)))
	_, err := follower.snapshots.Create(1, 5, 2, raft.Configuration{}, 0, follower)
	require.NoError(t, err)
	r := follower.listen().run()
	leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2, PrevLogEntry: 3, PrevLogTerm: 2, Entries: entries(4, 7, 1)})
	leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2, PrevLogEntry: 5, PrevLogTerm: 2, Entries: entries(6, 8, 1)})
	assert.EqualValues(t, 8, r.LastIndex())
}

// The library backs off only for calls that fail, so none may while the member is away.
func TestCallsWaitForAMemberThatIsAway(t *testing.T) {
	leader, away, gone := newMember(t, 1), newMember(t, 2), newMember(t, 3)
	servers := []raft.Server{leader.self, away.self, gone.self}
	servers[1].Suffrage, servers[2].Suffrage = raft.Nonvoter, raft.Nonvoter
	r := leader.run(servers...)
	leader.Campaign(t.Context())
	await(t, func() bool { return r.State() == raft.Leader })

	request, outcomes := raft.AppendEntriesRequest{Term: r.CurrentTerm(), PrevLogEntry: 1}, make(chan error, 2)
	for _, to := range []*member{away, gone} {
		leader.workers.Go(func() {
			_, err := leader.send(to.self, request)
			outcomes <- err
		})
	}
	_, err := leader.send(away.self, raft.AppendEntriesRequest{Term: request.Term})
	assert.Error(t, err, "a heartbeat is not repeated")
	time.Sleep(3 * retryInterval)
	away.run()
	away.listen()
	assert.NoError(t, <-outcomes)
	leader.stop()
	assert.Error(t, <-outcomes)
}

func TestCampaignDoesNotWaitForAFailedPreVote(t *testing.T) {
	m, absent := newMember(t, 1), newMember(t, 2)
	r := m.run(m.self, absent.self)
	config := r.ReloadableConfig()
	config.HeartbeatTimeout /= 2 // which fires the timer
	require.NoError(t, r.ReloadConfig(config))
	await(t, func() bool { return r.State() == raft.Candidate })
	m.Campaign(t.Context())
	await(t, func() bool { return r.CurrentTerm() == 2 })
}

func TestCampaignEndsASplitVote(t *testing.T) {
	a, b := newMember(t, 1), newMember(t, 2)
	first, second := a.run(a.self, b.self), b.run(a.self, b.self)
	// Each votes for itself in term 2, while neither listens.
	a.Campaign(t.Context())
	b.Campaign(t.Context())
	await(t, func() bool { return first.CurrentTerm() == 2 && second.CurrentTerm() == 2 })
	b.listen()
	var vote raft.RequestVoteResponse
	request := &raft.RequestVoteRequest{RPCHeader: a.header(), Term: 2, LastLogIndex: 1, LastLogTerm: 1, LeadershipTransfer: true}
	require.NoError(t, a.RequestVote(b.self.ID, b.self.Address, request, &vote))
	require.False(t, vote.Granted)

	a.Campaign(t.Context())
	await(t, func() bool { return first.State() == raft.Leader })
}

func TestAnotherDirectoryIsNotTheMember(t *testing.T) {
	leader, wiped := newMember(t, 1), newMember(t, 2).listen()
	r := wiped.run()
	old := Server(transport.Peer{ID: 2, Directory: metadatapb.NewUUID(), Address: wiped.peer.Address})
	assert.Error(t, leader.RequestVote(old.ID, old.Address, &raft.RequestVoteRequest{RPCHeader: leader.header(), Term: 2}, nil))
	_, err := leader.send(old, raft.AppendEntriesRequest{Term: 2, Entries: entries(1, 1, 1)})
	assert.ErrorContains(t, err, "meant for directory")
	assert.Zero(t, r.CurrentTerm())
	assert.Len(t, leader.Stranger, 1)
	assert.Equal(t, wiped.peer.Directory, leader.Progress(old.ID, 2).Stranger)
	assert.Equal(t, wiped.peer, PeerAt(wiped.self.Address))
	assert.Equal(t, transport.AnyID, PeerAt("").ID)
}

// freezeInSnapshot has a leader send the start of a snapshot and then nothing.
func freezeInSnapshot(t *testing.T, follower *member) {
	leader, r := newMember(t, 1), follower.listen().run()
	rest, frozen := io.Pipe()
	t.Cleanup(func() { _ = frozen.Close() })
	request := &raft.InstallSnapshotRequest{
		RPCHeader: leader.header(), SnapshotVersion: 1, Term: 2, Size: 1 << 30,
		Configuration: raft.EncodeConfiguration(raft.Configuration{}),
	}
	leader.workers.Go(func() {
		body := io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20)), rest)
		_ = leader.inner.InstallSnapshot(follower.self.ID, follower.self.Address, request, new(raft.InstallSnapshotResponse), body)
	})
	await(t, func() bool { return r.CurrentTerm() == 2 })
}

func TestLeaderFrozenInASnapshotIsGivenUp(t *testing.T) {
	follower := newMember(t, 2)
	follower.streams.patience = time.Second
	freezeInSnapshot(t, follower)
	newMember(t, 3).mustSend(follower, raft.AppendEntriesRequest{Term: 3})
}

func TestLeaderFrozenInASnapshotDoesNotHoldUpShutdown(t *testing.T) {
	follower := newMember(t, 2)
	follower.streams.patience = time.Hour
	freezeInSnapshot(t, follower)
	follower.stop()
	select {
	case <-follower.pumped:
	case <-time.After(deadline):
		t.Fatal("Raft did not stop")
	}
}

// A snapshot that waited for the beat would be stale when it came, and so would the next.
func TestASnapshotDoesNotWaitForTheBeat(t *testing.T) {
	leader, follower := newMember(t, 1), newMember(t, 2).listen()
	leader.HeartbeatInterval = 1000 * time.Hour
	r := follower.run()
	leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2, Entries: entries(1, 1, 1)})
	request := &raft.InstallSnapshotRequest{
		RPCHeader: leader.header(), SnapshotVersion: 1, Term: 3, Size: 1, LastLogIndex: 9, LastLogTerm: 3,
		Configuration: raft.EncodeConfiguration(raft.Configuration{}),
	}
	leader.reached(follower.self.ID, request.Term, 0)
	leader.workers.Go(func() {
		_ = leader.InstallSnapshot(follower.self.ID, follower.self.Address, request, new(raft.InstallSnapshotResponse), strings.NewReader("x"))
	})
	await(t, func() bool { return r.CurrentTerm() == request.Term })
}

func TestConnectionsToAFormerMemberAreDropped(t *testing.T) {
	leader, follower := newMember(t, 1), newMember(t, 2)
	var opened, closed atomic.Int32
	follower.streams.patience = time.Hour
	follower.streams.node.Handle(nodepb.Channel_CHANNEL_RAFT, func(ctx context.Context, conn transport.Conn) {
		opened.Add(1)
		follower.Serve(ctx, conn)
		closed.Add(1)
	})
	follower.listen().run()
	for range 2 {
		leader.mustSend(follower, raft.AppendEntriesRequest{Term: 2})
		leader.Reconfigured([]raft.Server{leader.self, follower.self})
	}
	require.EqualValues(t, 1, opened.Load(), "a member keeps its connection")

	leader.Reconfigured([]raft.Server{leader.self})
	await(t, func() bool { return closed.Load() == 1 })
}
