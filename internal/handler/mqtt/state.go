package mqtt

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/pb/sessionpb"
	"github.com/balsa/balsa/internal/records"
)

// A session is stored as a whole, so that what is stored is always a state that it has had. That happens before the client sees a step of
// QoS 2 or a change of subscriptions, and otherwise a while after the change: losing that only repeats messages of QoS 1.
const (
	saveDelay = time.Second
	// checkInterval is about how often an idle connection moves its places past what was not for it, and learns whether it still has its session.
	checkInterval = time.Minute
)

// state is a session, apart from what the hub has. It needs the connection's mu.
type state struct {
	sent     map[uint16]sent
	order    uint64
	backlogs []backlog
	// received and nextStamp are changed only by the reader.
	received  map[uint16]received
	nextStamp records.Stamp

	filtersChanged bool
	// revision counts the times that it has been taken to be stored.
	revision uint64
	// restored says that it is whole, and so may replace what is stored.
	restored bool
	timer    *time.Timer
	soon     bool
}

// sent is a message that the client has yet to acknowledge.
type sent struct {
	order           uint64
	partition       records.Partition
	offset          int64
	subscriptionIDs []uint32
	qos             byte
	retain          bool
	// released says that the client has it, and stale that this connection has yet to send it, or its PUBREL.
	released, stale bool
}

// backlog is a subscription that has yet to get its retained messages, of the topics after one and from before an offset.
type backlog struct {
	filter, after string
	before        int64
	// messages is what is left of a page, and more says that another may follow.
	messages []*message.Message
	more     bool
}

// received is a message of QoS 2 that the client has yet to release.
type received struct {
	stamp     records.Stamp
	partition records.Partition
	// taken says that this connection has had it. Otherwise it may or may not be in the log.
	taken bool
}

func (s *state) putSent(id uint16, entry sent) {
	if s.sent == nil {
		s.sent = map[uint16]sent{}
	}
	s.order++
	entry.order = s.order
	s.sent[id] = entry
}

func (s *state) sentInOrder() []uint16 {
	return slices.SortedFunc(maps.Keys(s.sent), func(a, b uint16) int { return cmp.Compare(s.sent[a].order, s.sent[b].order) })
}

// restore begins the session, with what the coordinator had.
func (c *connection) restore(claimed *nodepb.ClaimSessionResponse) error {
	s, subscriptions, progress := c.server, new(sessionpb.Subscriptions), new(sessionpb.Progress)
	c.member = s.hub.NewMember(c.caller.ClientID, c.wakeSender)
	if err := errors.Join(proto.Unmarshal(claimed.Subscriptions, subscriptions), proto.Unmarshal(claimed.Progress, progress)); err != nil {
		return packet.Errorf(packet.Unspecified, "the stored session cannot be read, and only a clean start will do: %v", err)
	}
	ctx, cancel := context.WithTimeout(c.ctx, clusterWait)
	defer cancel()
	// These also wait for new leaders to learn that the messages which are to be resent are committed.
	if len(progress.Backlogs) > 0 || slices.ContainsFunc(progress.Sent, (*sessionpb.Sent).GetRetain) {
		if _, err := s.retained.Sync(ctx); err != nil {
			return c.unavailable(err)
		}
	}
	if len(subscriptions.All) > 0 || len(progress.Sent) > 0 {
		ends, err := s.hub.Ends(ctx)
		if err != nil {
			return c.unavailable(err)
		} else if len(subscriptions.All) > 0 {
			c.member.Resume(decodeSubscriptions(subscriptions), decodePlaces(progress.Cursors), ends)
		}
	}
	for _, subscription := range subscriptions.All {
		c.filterCount, c.filterBytes = c.filterCount+1, c.filterBytes+sizeOfFilter(subscription.Filter)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.decode(progress)
	if claimed.Resumed { // the client may yet acknowledge ids that were never stored
		c.outbound.resend, c.outbound.lastID = c.state.sentInOrder(), uint16(rand.Uint32())
	}
	c.state.restored, c.state.timer = true, time.AfterFunc(checkInterval/2+rand.N(checkInterval), c.check)
	return nil
}

// saveSoon needs mu.
func (c *connection) saveSoon() {
	if s := &c.state; c.durable && !s.soon {
		s.soon = true
		s.timer.Reset(saveDelay)
	}
}

// check is the timer's. A coordinator that is away for a while costs the client nothing.
func (c *connection) check() {
	if !c.tasks.begin() {
		return
	}
	defer c.tasks.running.Done()
	c.member.Trim()
	c.mu.Lock()
	if c.state.soon = false; len(c.state.sent) == 0 {
		c.state.sent = nil
	}
	c.state.timer.Reset(checkInterval)
	c.mu.Unlock()
	if refusal, _ := errors.AsType[*packet.Error](c.storeState()); refusal != nil && refusal.Reason != packet.Busy {
		c.stop(refusal)
	}
}

// save returns once the session is stored as it is now, if it is to last.
func (c *connection) save() error {
	if !c.durable {
		return nil
	}
	return c.storeState()
}

func (c *connection) storeState() error {
	c.saving.Lock()
	defer c.saving.Unlock()
	ctx, cancel := context.WithTimeout(c.ctx, clusterWait)
	defer cancel()
	request := c.snapshot()
	err := c.server.service.Sessions().Store(ctx, request)
	if err != nil && request.Subscriptions != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.state.filtersChanged = true
	}
	return c.sessionError(err)
}

func (c *connection) snapshot() *nodepb.StoreSessionRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.state
	s.revision++
	request := &nodepb.StoreSessionRequest{Id: c.caller.ClientID, Lease: c.lease, Revision: s.revision}
	if c.durable && s.restored {
		subscriptions, cursors := c.member.State()
		if request.Progress = s.encode(cursors); s.filtersChanged {
			request.Subscriptions, s.filtersChanged = encodeSubscriptions(subscriptions, cursors), false
		}
	}
	return request
}

// releaseSession tries for as long as the broker lives, since the will and the expiry count from it. No task may be left.
func (c *connection) releaseSession() {
	if !c.farewell.claimed {
		return
	}
	request := c.snapshot()
	request.Release, request.CancelWill, request.ExpirySeconds = true, c.farewell.cancelWill, c.farewell.expirySeconds
	request.Unaccepted = !c.accepted
	ctx, cancel := context.WithCancel(c.server.storing)
	defer cancel()
	defer context.AfterFunc(c.node, cancel)()
	if c.member == nil { // the claim has had no answer, and a client that keeps trying must not pile these up
		defer time.AfterFunc(clusterWait, cancel).Stop()
	} else if c.member.Leave(); c.state.restored {
		c.state.timer.Stop()
	}
	_ = c.server.service.Sessions().Store(ctx, request) // it fails if another has the session, or the broker's fencing will release it
}
