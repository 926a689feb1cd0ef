package raftlog

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/raftlog/internal/guard"
)

const replaceInterval = 20 * time.Millisecond

// promote has the leader give each newcomer its vote once it has caught up. It also replaces each member
// whose address answers as the same node with a new directory: that is added as a newcomer, and the old
// member removed just before the promotion. Each step follows from the configuration alone, so a new
// leader goes on where the last one stopped.
func (i *instance) promote(ctx context.Context) {
	i.whileLeading(ctx, func(ctx context.Context, epoch int64) {
		for {
			var tick <-chan time.Time
			if slices.ContainsFunc(i.servers(), func(s raft.Server) bool { return s.Suffrage != raft.Voter }) {
				tick = time.After(replaceInterval)
			}
			// A newcomer has caught up when it holds what was committed a moment ago. It might never
			// reach a mark that moves.
			committed := i.raft.CommitIndex()
			select {
			case <-tick:
			case <-i.admitted:
			case <-i.calls.Stranger:
			case <-ctx.Done():
				return
			}
			if i.changing.Acquire(ctx, 1) != nil {
				return
			}
			if tick == nil { // the mark may be of any age
				committed = i.raft.CommitIndex()
			}
			for step := i.nextStep(epoch, committed); step != nil; step = i.nextStep(epoch, committed) {
				if _, err := write(ctx, i, step); err != nil {
					i.member.config.Logger.Debug("a change of the quorum failed", "error", err)
					break
				}
			}
			i.changing.Release(1)
		}
	})
}

// nextStep returns the next change of the configuration, or nil if none is due.
func (i *instance) nextStep(epoch int64, committed uint64) func() raft.IndexFuture {
	servers, logger := i.servers(), i.member.config.Logger
	for _, server := range servers {
		peer, progress := guard.PeerAt(server.Address), i.calls.Progress(server.ID, uint64(epoch))
		twin := slices.IndexFunc(servers, func(other raft.Server) bool {
			return other.ID != server.ID && guard.PeerAt(other.Address).ID == peer.ID
		})
		wiped, voter := !progress.Stranger.IsZero(), server.Suffrage == raft.Voter
		caughtUp := !voter && progress.Match > 0 && progress.Match >= committed &&
			time.Since(progress.LastContact) < i.member.config.ElectionTimeout/2

		switch {
		case wiped && twin < 0:
			logger.Warn("a controller has lost its store; replacing it", "controller", peer.ID,
				"old_directory", peer.Directory, "new_directory", progress.Stranger)
			peer.Directory = progress.Stranger
			newcomer := guard.Server(peer)
			return func() raft.IndexFuture { return i.raft.AddNonvoter(newcomer.ID, newcomer.Address, 0, 0) }
		case wiped && !voter: // wiped again before it was promoted
			return func() raft.IndexFuture { return i.raft.RemoveServer(server.ID, 0, 0) }
		case caughtUp && twin >= 0:
			return func() raft.IndexFuture { return i.raft.RemoveServer(servers[twin].ID, 0, 0) }
		case caughtUp:
			logger.Info("a controller has caught up, and gets its vote", "controller", peer.ID)
			return func() raft.IndexFuture { return i.raft.AddVoter(server.ID, server.Address, 0, 0) }
		}
	}
	return nil
}

// AwaitVote waits until this member counts: it is a voter, and no member that answers thinks otherwise.
// A newcomer gets its vote when it has caught up.
//
// Its own view is not enough: if the leader were lost while only these two knew of the promotion, the
// others would go on counting without it.
func (m *member) AwaitVote(ctx context.Context) error {
	for {
		if i := m.status.Get().instance; i != nil && i.votes() {
			answers := takeCensus(ctx, m.config.Transport, m.Controllers())
			if ctx.Err() == nil && answers.allCount(m.config.Transport.Cluster(), m.Members(), m.nodeID()) {
				return nil
			}
		}
		if err := notify.Sleep(ctx, replaceInterval, nil); err != nil {
			return err
		}
	}
}

// allCount reports whether each running member of a cluster lists a node as the voter that the node's own
// configuration does.
func (c census) allCount(ours transport.Cluster, own []*nodepb.Member, id int32) bool {
	counts := func(theirs *nodepb.Member) bool {
		return theirs.NodeId == id && theirs.Voter && slices.ContainsFunc(own, func(m *nodepb.Member) bool {
			return m.Voter && bytes.Equal(m.DirectoryId, theirs.DirectoryId)
		})
	}
	_, doubted := c.find(ours, func(a answer) bool {
		members := a.reply.GetQuorum().GetMembers()
		return len(members) > 0 && !slices.ContainsFunc(members, counts)
	})
	return !doubted
}
