package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/security/sasl"
)

// failedLoginDelay is for a node that has no listener with SASL, and so no setting for it.
const failedLoginDelay = 100 * time.Millisecond

// Authenticate knows the users in the metadata. Those that JAAS lists belong to one of the node's listeners.
func (s service) Authenticate(ctx context.Context, caller protocol.Caller, user, password string) (protocol.Caller, error) {
	exchange := s.config.Node.Users(new(config.Guard), s.Image()).Begin(sasl.Plain)
	_, who, err := exchange.Step([]byte("\x00" + user + "\x00" + password))
	if who != nil {
		caller.Principal, caller.Delegated = who.Principal, who.Delegated
		return caller, nil
	}
	s.config.Logger.Log(ctx, s.loginWarnings.Level(), "a login has failed",
		"client", caller.Address, "listener", caller.Listener, "user", exchange.User(), "error", err)
	// A client that could cut this short by leaving would know sooner.
	_ = notify.Sleep(context.WithoutCancel(ctx), cmp.Or(s.config.Node.Security.FailureDelay, failedLoginDelay), nil)
	return protocol.Caller{}, failf(protocol.ErrDenied, "the login failed: %v", err)
}
