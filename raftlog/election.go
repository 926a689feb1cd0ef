package raftlog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

const firstHoldOff = 50 * time.Millisecond

// ensureLeader starts an election sooner than Raft's timeouts would: at the start, and when the
// leader's process dies. It only ever hurries Raft, whose rules decide, and whose timeouts remain.
func (i *instance) ensureLeader(ctx context.Context) {
	m := i.member
	c := &campaign{instance: i, term: i.leader().Epoch}
	for ctx.Err() == nil {
		current, changed := m.status.Watch()
		until(ctx, changed, func(ctx context.Context) {
			if leader := current.leader; leader.ID != NoLeader {
				c = &campaign{instance: i, term: leader.Epoch}
				if leader.ID == m.nodeID() || m.awaitGone(ctx, leader) != nil {
					return
				}
			}
			c.run(ctx)
		})
	}
}

// awaitGone waits until the leader's process is known to be gone. It fails only when ctx ends.
func (m *member) awaitGone(ctx context.Context, leader Leader) error {
	for ctx.Err() == nil {
		_, moved := m.roster.moved.Watch()
		peer, known := transport.FindPeer(m.Controllers(), leader.ID)
		if !known { // the configuration is still on its way
			_ = notify.Sleep(ctx, replaceInterval, nil)
			continue
		}
		watch, stop := context.WithCancel(ctx)
		gone := false
		until(watch, moved, func(ctx context.Context) {
			defer stop()
			reason, err := m.config.Transport.AwaitGone(ctx, peer, metadatapb.UUID{})
			if gone = err == nil; gone {
				m.goneEpoch.Store(leader.Epoch)
				m.config.Logger.Info("the leader is gone", "leader", leader.ID, "reason", reason)
			}
		})
		if gone {
			return nil
		}
	}
	return context.Cause(ctx)
}

// until runs work, cancelling it when stop is closed, and returns once both have happened.
func until(ctx context.Context, stop <-chan struct{}, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	defer worker.Wait()
	defer cancel()
	worker.Go(func() { work(ctx) })
	select {
	case <-stop:
	case <-ctx.Done():
	}
}

// campaign is one stretch without a leader.
type campaign struct {
	*instance
	// term is the highest seen. A higher one means an election, which is left alone until notBefore.
	term      int64
	notBefore time.Time
	patience  time.Duration
	waiter    *waiter
}

// run polls the other voters until ctx ends. When a majority is without a leader, the one with the
// best log stands at once. The poll takes the place of Raft's pre-vote, which such an election
// skips: one member's false alarm cannot depose a leader, and the vote is not split.
func (c *campaign) run(ctx context.Context) {
	m := c.member
	if c.waiter == nil {
		c.waiter = newWaiter(m.config.Logger)
	}
	for {
		if c.shouldStand(ctx) && ctx.Err() == nil {
			c.holdOff()
			c.calls.Campaign(ctx)
		}
		var others census
		what := "a majority of the controllers, to elect a leader"
		if time.Now().After(c.waiter.nextLog) {
			others = m.roster.census(ctx)
			if err := m.roster.checkRunning(others, m.Members()...); err != nil {
				c.fail(err)
			}
			if _, found := others.witness(m.identity.Cluster); found {
				what = "the leader to call, which it does only for members, at the address that it has for them"
			}
		}
		if c.waiter.wait(ctx, what, others) != nil {
			return
		}
	}
}

// holdOff gives an election time to finish: little at first, because one can be lost to an entry
// that arrived after the poll, and more each time, in case the disks are slow.
func (c *campaign) holdOff() {
	c.patience = min(max(firstHoldOff, 3*c.patience/2), c.member.config.ElectionTimeout)
	c.notBefore = time.Now().Add(c.patience)
}

func (c *campaign) shouldStand(ctx context.Context) bool {
	all := c.otherVoters(ctx, c.servers())
	self := answer{peer: transport.Peer{ID: c.member.nodeID()}, reply: &nodepb.HelloReply{Quorum: c.member.view()}}
	all = append(all, self)
	for _, a := range all {
		if term := a.reply.Quorum.Term; term > c.term {
			c.term = term
			c.holdOff()
		}
	}
	voters := len(c.member.Voters())
	return c.votes() && 2*len(all) > voters && !slices.ContainsFunc(all, answer.knowsLeader) &&
		slices.MaxFunc(all, compareLogs).peer == self.peer && time.Now().After(c.notBefore)
}

// otherVoters returns the answers of the other voters among some servers that take part in Raft right now.
func (i *instance) otherVoters(ctx context.Context, among []raft.Server) census {
	var peers []transport.Peer
	for _, server := range among {
		if server.ID != i.id && server.Suffrage == raft.Voter {
			peers = append(peers, i.calls.Locate(server.Address))
		}
	}
	m := i.member
	ctx, cancel := context.WithTimeout(ctx, m.config.ElectionTimeout/4)
	defer cancel()
	return slices.DeleteFunc(takeCensus(ctx, m.config.Transport, peers), func(a answer) bool {
		return !a.reply.GetQuorum().GetRunning() || a.cluster() != m.identity.Cluster || a.directory() != a.peer.Directory
	})
}

// whileLeading runs work for each epoch that this member leads in, until ctx ends.
func (i *instance) whileLeading(ctx context.Context, work func(ctx context.Context, epoch int64)) {
	for ctx.Err() == nil {
		if current, changed := i.member.status.Watch(); current.leader.ID == i.member.nodeID() {
			until(ctx, changed, func(ctx context.Context) { work(ctx, current.leader.Epoch) })
		} else {
			_ = notify.Sleep(ctx, time.Hour, changed)
		}
	}
}
