package coordination

import (
	"context"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

// Sessions is the way from a broker to the coordinators of the sessions that its clients hold. A coordinator sees to it that a session has
// one connection at a time, keeps its state, ends it when it expires, and writes its will.
//
// Each call is repeated until it has an answer or ctx ends. A refusal is a *nodepb.Error: GROUP_AUTHORIZATION_FAILED for another
// principal's session, POLICY_VIOLATION if there is no room, and FENCED_INSTANCE_ID for a lease that is over.
type Sessions interface {
	// Claim gives a session to a connection. It first has the one before closed, and any will written that is due. It fills in the broker.
	Claim(ctx context.Context, request *nodepb.ClaimSessionRequest) (*nodepb.ClaimSessionResponse, error)
	// Store waits until the state is committed.
	Store(ctx context.Context, request *nodepb.StoreSessionRequest) error
	// OnEviction sets the function that closes the connection with a lease, and waits until that has released its session.
	OnEviction(evict func(ctx context.Context, lease uint64))
}
