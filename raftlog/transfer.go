package raftlog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/raftlog/internal/guard"
)

// allWrites is more writes than can be in hand.
const allWrites = math.MaxInt32

// HandOver passes the leadership, if this member has it, to the best voter that answers.
func (m *member) HandOver(ctx context.Context) error {
	current := m.status.Get()
	if current.leader.ID != m.nodeID() {
		return nil
	}
	i := current.instance
	heir, found := i.bestHeir(ctx, i.servers())
	if !found {
		return nil
	}
	if err := i.transfer(ctx, current.leader.Epoch, heir); err != nil {
		return fmt.Errorf("handing the leadership to controller %d: %w", nodeOf(heir), err)
	}
	// Stay a moment, as the heir may need this member's vote. It may also be stopping itself.
	m.awaitSuccessor(ctx, current.leader.Epoch, m.config.ElectionTimeout/4)
	return nil
}

// bestHeir picks, among some servers, the other voter that answers and has the best log.
func (i *instance) bestHeir(ctx context.Context, among []raft.Server) (raft.Server, bool) {
	heirs := i.otherVoters(ctx, among)
	if len(heirs) == 0 {
		return raft.Server{}, false
	}
	id := guard.Server(slices.MaxFunc(heirs, compareLogs).peer).ID
	return among[slices.IndexFunc(among, func(s raft.Server) bool { return s.ID == id })], true
}

// awaitSuccessor returns the leader of a later epoch, or whatever is known when the time is up.
func (m *member) awaitSuccessor(ctx context.Context, epoch int64, patience time.Duration) Leader {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	last, _ := m.status.Await(ctx, func(s status) bool { return s.leader.ID != NoLeader && s.leader.Epoch > epoch })
	return last.leader
}

// transfer holds back all writes until an heir has the whole log, and has it stand for election. It
// succeeds when this member's epoch is over. Otherwise the writes go on, within an election timeout.
//
// The library's own transfer is not used. It refuses writes for as long as a flag is set, and the
// goroutine that clears the flag can wait for ever on an heir that is away, even past the end of the term.
// Here nothing outlives the call.
func (i *instance) transfer(ctx context.Context, epoch int64, heir raft.Server) error {
	m := i.member
	ctx, cancel := context.WithTimeoutCause(ctx, m.config.ElectionTimeout, errors.New("it did not take over in time"))
	defer cancel()
	if i.writes.Acquire(ctx, allWrites) != nil {
		return errors.New("the writes in hand did not finish in time")
	}
	defer i.writes.Release(allWrites)

	for i.leads(epoch) && i.calls.Progress(heir.ID, uint64(epoch)).Match < i.raft.LastIndex() {
		if err := notify.Sleep(ctx, time.Millisecond, nil); err != nil {
			return err
		}
	}
	if !i.leads(epoch) {
		return nil
	}
	// If the call fails it may still have arrived, so only the epoch counts.
	_, _ = await(ctx, i, func() raft.Future { return outcome{i.calls.Nominate(heir)} })
	_, err := m.status.Await(ctx, func(s status) bool { return s.leader != Leader{m.nodeID(), epoch} })
	return err
}

func (i *instance) leads(epoch int64) bool {
	return i.ctx.Err() == nil && i.leader() == Leader{i.member.nodeID(), epoch}
}

// outcome is a future that has been answered.
type outcome struct{ err error }

func (o outcome) Error() error { return o.err }

// write is [await] for a call that appends to the log. It waits while the leadership is being transferred.
func write[F raft.Future](ctx context.Context, i *instance, call func() F) (future F, err error) {
	if err := i.writes.Acquire(ctx, 1); err != nil {
		return future, err
	}
	defer i.writes.Release(1)
	return await(ctx, i, call)
}

func (c *change) transferLeadership(ctx context.Context) error {
	id := c.request.GetTransferTo()
	switch {
	case id == c.member.nodeID(), id == transport.AnyID && c.resumed() && c.epoch > c.request.UnsettledEpoch:
		return nil
	case id == transport.AnyID:
		return c.handToBest(ctx, c.servers())
	}
	heir, votes := voterOf(c.servers(), id)
	if !votes {
		return refuse(kerr.VoterNotFound, "controller %d is not a voter; the voters are %v", id, c.member.Voters())
	}
	successor, err := c.handTo(ctx, heir)
	if err == nil && successor.ID != id {
		return refuse(kerr.NotController, "controller %d won the election instead of controller %d", successor.ID, id)
	}
	return err
}

func (c *change) handToBest(ctx context.Context, among []raft.Server) error {
	heir, found := c.bestHeir(ctx, among)
	if !found {
		return c.unlessDeposed(ctx, refuse(kerr.InvalidRequest, "no other voter is up to take the leadership"))
	}
	_, err := c.handTo(ctx, heir)
	return err
}

func (c *change) handTo(ctx context.Context, heir raft.Server) (Leader, error) {
	if len(c.absent(ctx, []raft.Server{heir}, 1)) > 0 { // found out before any write is held back for it
		return Leader{}, c.unlessDeposed(ctx, refuse(kerr.InvalidRequest, "controller %d is down or behind, so it cannot lead", nodeOf(heir)))
	}
	m := c.member
	m.config.Logger.Info("handing over the leadership", "to", nodeOf(heir))
	if err := c.transfer(ctx, c.epoch, heir); err != nil {
		return Leader{}, refuse(kerr.RequestTimedOut, "controller %d still leads, having tried to hand over to controller %d: %v",
			m.nodeID(), nodeOf(heir), err)
	}
	successor := m.awaitSuccessor(ctx, c.epoch, 2*m.config.ElectionTimeout)
	if successor.ID == NoLeader {
		return successor, refuse(kerr.RequestTimedOut, "controller %d has stepped down, and no successor is known yet", m.nodeID())
	} else if successor.ID == m.nodeID() {
		return successor, refuse(kerr.NotController, "controller %d was elected again", m.nodeID())
	}
	return successor, nil
}
