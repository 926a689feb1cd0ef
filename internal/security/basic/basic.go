// Package basic checks a user's name and password that come without a SASL exchange: over HTTP, or from a protocol handler.
package basic

import (
	"context"
	"fmt"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/security/sasl"
)

// Door is safe for concurrent use.
type Door struct {
	Node     *config.Node
	Logger   *slog.Logger
	Warnings *notify.Warnings
	// Hashing, unless it is nil, bounds the checks that run at once.
	Hashing *semaphore.Weighted
	// Stopping, unless it is nil, ends the delay of a refusal.
	Stopping <-chan struct{}
}

// LogIn takes the passwords that PLAIN would. It logs a refusal, and delays it even if ctx ends, or a client that left would know sooner.
func (d Door) LogIn(ctx context.Context, users sasl.Users, from protocol.Caller, user, password string) (sasl.Identity, error) {
	if d.Hashing != nil {
		if err := d.Hashing.Acquire(ctx, 1); err != nil {
			return sasl.Identity{}, err
		}
	}
	exchange := users.Begin(sasl.Plain)
	_, who, err := exchange.Step([]byte("\x00" + user + "\x00" + password))
	if d.Hashing != nil {
		d.Hashing.Release(1)
	}
	if who != nil {
		return *who, nil
	}
	d.Logger.Log(ctx, d.Warnings.Level(), "a login has failed", "client", from.Address, "listener", from.Listener, "user", exchange.User(), "error", err)
	_ = notify.Sleep(context.WithoutCancel(ctx), d.Node.Security.FailureDelay, d.Stopping) // the refusal follows either way
	return sasl.Identity{}, fmt.Errorf("the login failed: %w", err)
}
