package broker

import (
	"context"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/security/basic"
)

// Authenticate knows the users in the metadata. Those that JAAS lists belong to one of the node's listeners.
func (s service) Authenticate(ctx context.Context, caller protocol.Caller, user, password string) (protocol.Caller, error) {
	door := basic.Door{Node: s.config.Node, Logger: s.config.Logger, Warnings: s.loginWarnings}
	who, err := door.LogIn(ctx, s.config.Node.Users(new(config.Guard), s.Image()), caller, user, password)
	if err != nil {
		return protocol.Caller{}, failf(protocol.ErrDenied, "%v", err)
	}
	caller.Principal, caller.Delegated = who.Principal, who.Delegated
	return caller, nil
}
