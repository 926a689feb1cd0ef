package kafka

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/security/sasl"
)

var (
	saslHandshakeAPI = api{
		key: kmsg.SASLHandshake, minVersion: 0, maxVersion: 1, answer: typed(saslHandshake), layout: structure(stringField),
	}
	saslAuthenticateAPI = api{
		key: kmsg.SASLAuthenticate, minVersion: 0, maxVersion: 2, answer: typed(saslAuthenticate), layout: structure(bytesField),
	}
)

// login is where a connection stands with SASL. It serves the connection's goroutine.
type login struct {
	guard   *config.Guard
	session sasl.Session
	// due is when the login in hand, or the first, must be over.
	due time.Time

	// These are set from a handshake until its login is over. After one of version 0 the messages are bare.
	exchange  sasl.Exchange
	mechanism string
	bare      bool
}

// pending reports whether the client has a login to finish.
func (l *login) pending() bool { return l.guard.HasSASL() && (!l.session.Begun() || l.exchange != nil) }

// permit refuses a request that does not belong where the connection stands.
func (l *login) permit(key kmsg.Key) error {
	switch {
	case !l.guard.HasSASL(), l.exchange == nil && !l.session.Over():
	case l.exchange != nil && key == kmsg.SASLAuthenticate:
	case l.exchange == nil && (key == kmsg.SASLHandshake || key == kmsg.ApiVersions && !l.session.Begun()):
	case l.pending():
		return badFrame(notLoggedIn, "this listener wants a login by SASL, and the client has sent %s", key.Name())
	default:
		return badFrame(notLoggedIn, "the session of %.200s is over, and the client has sent %s without logging in again", l.session.Principal, key.Name())
	}
	return nil
}

func saslHandshake(ctx context.Context, c *call, request *kmsg.SASLHandshakeRequest, response *kmsg.SASLHandshakeResponse) error {
	l := c.login
	if !l.guard.HasSASL() || l.session.Begun() && request.Version == 0 {
		response.ErrorCode = kerr.IllegalSaslState.Code
		return nil
	}
	if response.SupportedMechanisms = l.guard.Mechanisms; !slices.Contains(l.guard.Mechanisms, request.Mechanism) {
		response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.last = c.loginFailed(ctx, fmt.Errorf("the listener does not have the mechanism %.50q", request.Mechanism))
		return nil
	}
	if l.session.Begun() {
		l.due = time.Now().Add(c.node.Security.HandshakeTimeout)
	}
	l.exchange, l.mechanism, l.bare = c.node.Users(l.guard, c.service.Image()).Begin(request.Mechanism), request.Mechanism, request.Version == 0
	return nil
}

func saslAuthenticate(ctx context.Context, c *call, request *kmsg.SASLAuthenticateRequest, response *kmsg.SASLAuthenticateResponse) error {
	if response.SASLAuthBytes = []byte{}; c.login.exchange == nil {
		response.ErrorCode, response.ErrorMessage = errorFields(refusal(kerr.IllegalSaslState, "no login is in hand"))
		return nil
	}
	answer, lifetime, err := c.login.step(request.SASLAuthBytes)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = errorFields(refusal(kerr.SaslAuthenticationFailed, "the login by %s failed: %v", c.login.mechanism, err))
		c.last = c.loginFailed(ctx, fmt.Errorf("client %.100q, %w", c.caller.ClientID, c.login.blame(err)))
		return nil
	}
	response.SASLAuthBytes, response.SessionLifetimeMillis = answer, lifetime.Milliseconds()
	return nil
}

func (l *login) step(message []byte) (answer []byte, lifetime time.Duration, err error) {
	answer, who, err := l.exchange.Step(message)
	if who == nil {
		return answer, 0, err
	}
	if lifetime, err = l.session.Begin(*who, l.mechanism, l.guard.MaxSession[l.mechanism]); err == nil {
		l.exchange, l.bare = nil, false
	}
	return answer, lifetime, err
}

// blame adds what the log may say of a failed exchange, and the client may not hear.
func (l *login) blame(err error) error {
	if user := l.exchange.User(); user != "" {
		return fmt.Errorf("by %s as %q: %w", l.mechanism, user, err)
	}
	return fmt.Errorf("by %s as no known user: %w", l.mechanism, err)
}

// loginFailed slows a guesser down, and returns why the connection ends.
func (s *server) loginFailed(ctx context.Context, cause error) error {
	_ = notify.Sleep(ctx, s.node.Security.FailureDelay, s.draining.Done()) // the connection ends either way
	return badFrame(loginFailed, "a login has failed: %v", cause)
}

// stepBare answers a message that has no header. Only a closed connection can say that it was wrong.
func (c *connection) stepBare(ctx context.Context, message []byte) error {
	answer, _, err := c.login.step(message)
	if err != nil {
		return c.loginFailed(ctx, c.login.blame(err))
	}
	if err := c.conn.SetWriteDeadline(c.login.due); err != nil {
		return err
	}
	_, err = c.conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer...))
	return err
}
