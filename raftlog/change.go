package raftlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/guard"
)

// maxMembers bounds the quorum that additions can make.
const maxMembers = 15

// ChangeQuorum changes the members or the leader, if this member leads. Each step follows from the
// request and the configuration alone, so the same request goes on where an earlier one stopped.
//
// After NOT_CONTROLLER the request is for the next leader. After REQUEST_TIMED_OUT a step may have
// been taken, or may yet be. Any other error is a refusal.
func (m *member) ChangeQuorum(ctx context.Context, request *nodepb.ChangeQuorumRequest) *nodepb.Error {
	current := m.status.Get()
	if current.leader.ID != m.nodeID() {
		return refuse(kerr.NotController, "controller %d does not lead the quorum", m.nodeID())
	}
	c := &change{instance: current.instance, epoch: current.leader.Epoch, request: request}
	var err error
	switch {
	case request.Add != nil && request.Remove != nil:
		err = c.replace(ctx)
	case request.Add != nil:
		err = c.add(ctx)
	case request.Remove != nil:
		err = c.alone(ctx, c.remove)
	case request.Move != nil:
		err = c.move(ctx)
	case request.TransferTo != nil:
		err = c.alone(ctx, c.transferLeadership)
	default:
		err = refuse(kerr.InvalidRequest, "the request names no change that controller %d knows", m.nodeID())
	}
	if refusal, ok := errors.AsType[*nodepb.Error](err); ok || err == nil {
		return refusal
	}
	if !c.appended && ctx.Err() == nil {
		return refuse(kerr.NotController, "controller %d no longer leads the quorum: %v", m.nodeID(), err)
	}
	return refuse(kerr.RequestTimedOut, "the change was cut short (%v), and may or may not take effect; ask again to finish it", err)
}

func refuse(code *kerr.Error, format string, args ...any) *nodepb.Error {
	return nodepb.Errorf(code.Code, format, args...)
}

// change is one request in the hands of the leader of one epoch.
type change struct {
	*instance
	epoch   int64
	request *nodepb.ChangeQuorumRequest
	// appended is set once an entry of this request is, or may be, in the log.
	appended bool
}

// resumed reports whether an earlier try may have done the work already.
func (c *change) resumed() bool { return c.request.UnsettledEpoch > 0 }

// alone runs a step while nothing else changes the configuration, which is committed by then.
func (c *change) alone(ctx context.Context, step func(context.Context) error) error {
	if err := c.changing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.changing.Release(1)
	if err := c.barrier(ctx); err != nil {
		return err
	}
	if !c.leads(c.epoch) {
		return raft.ErrLeadershipLost
	}
	return step(ctx)
}

// commit makes one change of the configuration. It does not give up with the request, as the next
// change must see what became of this one; a leader that cannot commit steps down.
func (c *change) commit(step func() raft.IndexFuture) error {
	c.appended = true
	_, err := write(c.ctx, c.instance, step)
	return err
}

// add admits a newcomer without a vote, and waits for [instance.promote] to give it one.
func (c *change) add(ctx context.Context) error {
	wanted, replacing := c.request.Add, c.request.Remove != nil
	inPlace := replacing && c.request.Remove.NodeId == wanted.NodeId
	// Before the dial, so that the answer is the same whether or not that voter is up.
	if seat, votes := voterOf(c.servers(), wanted.NodeId); votes && !replacing && !c.resumed() {
		return duplicate(seat)
	}
	newcomer, err := c.meet(ctx, wanted)
	if err != nil {
		return err
	}
	err = c.alone(ctx, func(ctx context.Context) error {
		servers := c.servers()
		seat, votes := voterOf(servers, wanted.NodeId)
		pending := slices.IndexFunc(servers, func(s raft.Server) bool { return s.Suffrage != raft.Voter && s.ID != newcomer.ID })
		switch {
		case votes && seat.ID == newcomer.ID && inPlace && !c.resumed():
			return refuse(kerr.DuplicateVoter, "what answers at %s is the present controller %d, with its directory; "+
				"if it has moved, set its address", wanted.Address, wanted.NodeId)
		case votes && seat.ID == newcomer.ID:
			return nil
		case votes && !inPlace:
			return duplicate(seat)
		case votes && len(c.absent(ctx, []raft.Server{seat}, 1)) == 0:
			return refuse(kerr.InvalidRequest, "the present controller %d is running; stop it, or give the new one its own id", wanted.NodeId)
		case pending >= 0:
			return refuse(kerr.InvalidRequest, "controller %d is still catching up, and members join one at a time; wait for it, or remove it",
				nodeOf(servers[pending]))
		case len(servers) >= maxMembers && !replacing && !slices.ContainsFunc(servers, sameAs(newcomer)):
			return refuse(kerr.InvalidRequest, "the quorum has %d members, and the most is %d", len(servers), maxMembers)
		}
		c.member.config.Logger.Info("adding a controller to the quorum", "controller", wanted.NodeId, "address", wanted.Address)
		defer c.admitted.Ring()
		return c.commit(func() raft.IndexFuture { return c.raft.AddNonvoter(newcomer.ID, newcomer.Address, 0, 0) })
	})
	if err != nil {
		return err
	}
	return c.awaitPromotion(ctx, newcomer)
}

func duplicate(seat raft.Server) error {
	return refuse(kerr.DuplicateVoter, "controller %d is a voter already, at %s", nodeOf(seat), guard.PeerAt(seat.Address).Address)
}

// awaitPromotion returns once a newcomer's vote is committed, and known to the members that are up;
// see [member.AwaitVote].
func (c *change) awaitPromotion(ctx context.Context, newcomer raft.Server) error {
	for {
		servers := c.servers()
		n := slices.IndexFunc(servers, sameAs(newcomer))
		switch {
		case !c.leads(c.epoch):
			return raft.ErrLeadershipLost
		case n < 0:
			return refuse(kerr.InvalidRequest, "controller %d was removed, or lost its directory, before it had caught up", nodeOf(newcomer))
		case servers[n].Suffrage == raft.Voter:
			return c.alone(ctx, func(ctx context.Context) error {
				c.spread(ctx)
				return nil
			})
		case notify.Sleep(ctx, replaceInterval/4, nil) != nil:
			return refuse(kerr.RequestTimedOut, "controller %d is still catching up, at offset %d of %d, and gets its vote when it has; "+
				"ask again to wait for that, or remove it", nodeOf(newcomer), c.calls.Progress(newcomer.ID, uint64(c.epoch)).Match, c.raft.LastIndex())
		}
	}
}

// replace adds first, so that the quorum is never weaker than it was.
func (c *change) replace(ctx context.Context) error {
	old := c.request.Remove
	if len(seatsOf(c.servers(), old)) == 0 && !c.resumed() {
		return c.notMember(old)
	}
	if err := c.add(ctx); err != nil || old.NodeId == c.request.Add.NodeId { // a promotion removes the namesake
		return err
	}
	return c.alone(ctx, c.remove)
}

// remove takes a controller out. A leader does not remove itself, but leaves that to an heir: then
// there is no time without a leader, and whoever removes a controller can also unregister it.
func (c *change) remove(ctx context.Context) error {
	id, servers := c.request.Remove.NodeId, c.servers()
	leaving := seatsOf(servers, c.request.Remove)
	if len(leaving) == 0 {
		if c.resumed() {
			return nil
		}
		return c.notMember(c.request.Remove)
	}
	staying := slices.DeleteFunc(votersOf(servers), func(s raft.Server) bool { return slices.Contains(leaving, s) })
	if len(staying) == 0 {
		return refuse(kerr.InvalidRequest, "controller %d is the only voter; add another first", id)
	}
	majority := len(staying)/2 + 1
	if absent := c.absent(ctx, staying, majority); len(staying)-len(absent) < majority {
		return c.unlessDeposed(ctx, refuse(kerr.InvalidRequest,
			"removing controller %d would lose the majority: it takes %d of the %d voters that would be left, and %s down or behind; "+
				"start or remove those first", id, majority, len(staying), subject(absent)))
	}
	if slices.ContainsFunc(leaving, func(s raft.Server) bool { return s.ID == c.id }) {
		if err := c.handToBest(ctx, staying); err != nil {
			return err
		}
		return refuse(kerr.NotController, "controller %d has handed over the leadership, so that it can be removed", id)
	}
	c.member.config.Logger.Info("removing a controller from the quorum", "controller", id)
	for _, server := range slices.Backward(leaving) { // a replacement before the one that it replaces, or it would be promoted
		if err := c.commit(func() raft.IndexFuture { return c.raft.RemoveServer(server.ID, 0, 0) }); err != nil {
			return err
		}
	}
	c.spread(ctx)
	return nil
}

func (c *change) notMember(wanted *nodepb.Member) error {
	if seat, votes := voterOf(c.servers(), wanted.NodeId); votes {
		return refuse(kerr.VoterNotFound, "controller %d has directory %s, not %s",
			wanted.NodeId, guard.PeerAt(seat.Address).Directory, metadatapb.UUIDFrom(wanted.DirectoryId))
	}
	return refuse(kerr.VoterNotFound, "controller %d is not a member of the quorum, which is %s", wanted.NodeId, quorumText(c.member.Members()))
}

// move records a member's new address. As the member answers there, that cannot cost the majority.
func (c *change) move(ctx context.Context) error {
	wanted := c.request.Move
	if len(seatsOf(c.servers(), wanted)) == 0 {
		return c.notMember(wanted)
	}
	moved, err := c.meet(ctx, wanted)
	if err != nil {
		return err
	}
	return c.alone(ctx, func(ctx context.Context) error {
		if !slices.ContainsFunc(c.servers(), sameAs(moved)) {
			return refuse(kerr.InvalidVoterKey, "controller %d answers at %s with another directory than the member has; replace the member with it",
				wanted.NodeId, wanted.Address)
		}
		c.member.config.Logger.Info("recording a controller's address", "controller", wanted.NodeId, "address", wanted.Address)
		// The library leaves a member's vote as it is.
		if err := c.commit(func() raft.IndexFuture { return c.raft.AddNonvoter(moved.ID, moved.Address, 0, 0) }); err != nil {
			return err
		}
		c.absent(ctx, []raft.Server{moved}, 1) // so that the next change can count on it
		c.spread(ctx)
		return nil
	})
}

// unlessDeposed returns a refusal that rests on who answered, if there was time and a leader to hear them.
func (c *change) unlessDeposed(ctx context.Context, refusal error) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("%w while waiting for the other voters", context.Cause(ctx))
	case !c.leads(c.epoch):
		return raft.ErrLeadershipLost
	}
	return refusal
}
