package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/internal/coordinator/session"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
)

// evictionWait is how long a connection has to store its session, before that is taken from it as it was last stored.
const evictionWait = 3 * time.Second

// SessionCoordinator owns the partitions of the sessions' topic that its broker leads, and is that broker's way to the others.
type SessionCoordinator struct {
	*shards[*session.Machine]
	all      *Coordinators
	warnings notify.Warnings
	evict    atomic.Pointer[func(context.Context, uint64)]
}

var _ coordination.Sessions = (*SessionCoordinator)(nil)

func newSessionCoordinator(all *Coordinators) *SessionCoordinator {
	c := &SessionCoordinator{all: all, shards: newShards(all.config, "session", topicname.Sessions, callTimeout, session.New)}
	c.stepped = c.beginWills
	return c
}

func (c *SessionCoordinator) releaseOrphans() {
	for _, s := range c.loadedShards() {
		_ = s.step(func(m *session.Machine) error { m.ReleaseOrphans(); return nil }) // or else the next load does it
	}
}

// OnEviction implements [coordination.Sessions].
func (c *SessionCoordinator) OnEviction(evict func(context.Context, uint64)) { c.evict.Store(&evict) }

// Claim implements [coordination.Sessions].
func (c *SessionCoordinator) Claim(ctx context.Context, request *nodepb.ClaimSessionRequest) (*nodepb.ClaimSessionResponse, error) {
	self, _ := c.config.Image().Cluster().Broker(c.config.Node.ID)
	request, peers := proto.CloneOf(request), c.all.peers
	request.Head.Broker, request.Head.BrokerEpoch = self.ID, self.Epoch
	for {
		response, err := callCoordinator(ctx, c, request, peers.local.ClaimSession, nodepb.BrokerServiceClient.ClaimSession)
		holder := response.GetHolder()
		if err != nil || holder == nil {
			return response, err
		} else if ctx.Err() != nil {
			return nil, errors.New("other connections keep claiming the session")
		}
		evicting, cancel := context.WithTimeout(ctx, evictionWait)
		// One that does not hear of it finds out when it next stores the session.
		_, _ = call(evicting, peers, holder.Broker, &nodepb.EvictSessionRequest{Lease: holder.Lease}, peers.local.EvictSession, nodepb.BrokerServiceClient.EvictSession)
		cancel()
		request.Evicted = holder.Lease
	}
}

// Store implements [coordination.Sessions].
func (c *SessionCoordinator) Store(ctx context.Context, request *nodepb.StoreSessionRequest) error {
	_, err := callCoordinator(ctx, c, request, c.all.peers.local.StoreSession, nodepb.BrokerServiceClient.StoreSession)
	return err
}

func callCoordinator[Q interface{ GetId() string }, R interface{ GetError() *nodepb.Error }](
	ctx context.Context, c *SessionCoordinator, request Q,
	local func(context.Context, Q) (R, error), remote func(nodepb.BrokerServiceClient, context.Context, Q, ...grpc.CallOption) (R, error),
) (none R, _ error) {
	for pause := (notify.Backoff{Min: time.Millisecond, Max: 500 * time.Millisecond}); ; {
		why, topic := "it has no coordinator", c.config.Image().Topics().ByName(c.topic)
		if topic == nil {
			return none, refuse(kerr.FencedInstanceID, "%s has been deleted", c.topic)
		} else if leader := coordination.Leader(request.GetId(), topic); leader != image.NoLeader {
			attempt, cancel := context.WithTimeout(ctx, callTimeout)
			response, err := call(attempt, c.all.peers, leader, request, local, remote)
			if cancel(); err == nil && response.GetError().GetCode() == 0 {
				return response, nil
			} else if err == nil {
				err = response.GetError()
			}
			if code := codeOf(err); code == kerr.GroupAuthorizationFailed || code == kerr.PolicyViolation || code == kerr.FencedInstanceID {
				return none, err
			}
			why = err.Error()
		}
		if pause.Sleep(ctx, nil) != nil {
			return none, fmt.Errorf("the session cannot be stored now: %s", why)
		}
	}
}

func (s service) ClaimSession(ctx context.Context, request *nodepb.ClaimSessionRequest) (*nodepb.ClaimSessionResponse, error) {
	response, err := ask(ctx, s.all.Sessions.shards, request.GetId(), writes, func(m *session.Machine) (*nodepb.ClaimSessionResponse, error) {
		return m.Claim(request)
	})
	if err != nil {
		response = &nodepb.ClaimSessionResponse{Error: toWire(err)}
	}
	return response, nil
}

func (s service) StoreSession(ctx context.Context, request *nodepb.StoreSessionRequest) (*nodepb.StoreSessionResponse, error) {
	_, err := ask(ctx, s.all.Sessions.shards, request.GetId(), writes, func(m *session.Machine) (struct{}, error) { return struct{}{}, m.Store(request) })
	return &nodepb.StoreSessionResponse{Error: toWire(err)}, nil
}

func (s service) EvictSession(ctx context.Context, request *nodepb.EvictSessionRequest) (*nodepb.EvictSessionResponse, error) {
	if evict := s.all.Sessions.evict.Load(); evict != nil {
		(*evict)(ctx, request.GetLease())
	}
	return new(nodepb.EvictSessionResponse), nil
}
