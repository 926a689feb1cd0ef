package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/proto/apipb"
)

const plainMechanism = "PLAIN"

func (l *Login) mechanism() (sasl.Mechanism, error) {
	auth := scram.Auth{User: l.User, Pass: l.Password, IsToken: l.Token}
	switch {
	case l.User == "" || l.Password == "":
		return nil, errors.New("a login needs a user and a password")
	case l.Mechanism == "" || l.Mechanism == "SCRAM-SHA-256":
		return auth.AsSha256Mechanism(), nil
	case l.Mechanism == "SCRAM-SHA-512":
		return auth.AsSha512Mechanism(), nil
	case l.Mechanism != plainMechanism:
		return nil, fmt.Errorf("the mechanism %q is none of SCRAM-SHA-256, SCRAM-SHA-512 and PLAIN", l.Mechanism)
	case l.Token:
		return nil, errors.New("a delegation token needs SCRAM")
	}
	return plain.Auth{User: l.User, Pass: l.Password}.AsMechanism(), nil
}

// logIn returns a channel that says when to do so again, which may be nil.
func (c *connection) logIn() (renewal <-chan time.Time, _ error) {
	login := c.pool.client.options.Login
	if login == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, openTimeout)
	defer cancel()
	mechanism, _ := login.mechanism() // New has checked it
	session, data, err := mechanism.Authenticate(ctx, c.slot.address)
	if err != nil {
		return nil, err
	}
	stream, err := apipb.NewAccessServiceClient(c.rpc).Login(ctx)
	for done := false; err == nil && !done; {
		var response *apipb.LoginResponse
		if err = stream.Send(&apipb.LoginRequest{Mechanism: mechanism.Name(), Data: data}); err == nil || errors.Is(err, io.EOF) { // of which Recv has the cause
			response, err = stream.Recv()
		}
		if err != nil {
			break
		}
		if done, data, err = session.Challenge(response.Data); err != nil {
			return nil, fmt.Errorf("%w: it has not proved that it knows the password: %w", ErrDenied, err)
		}
		if response.LifetimeMs > 0 {
			renewal = time.After(time.Duration(response.LifetimeMs) * time.Millisecond * 3 / 4)
		}
	}
	return renewal, translate(err)
}

// translate puts a status of gRPC in this package's terms.
func translate(err error) error {
	switch s := status.Convert(err); s.Code() {
	case codes.OK:
		return nil
	case codes.Unauthenticated, codes.PermissionDenied:
		return fmt.Errorf("%w: %s", ErrDenied, s.Message())
	case codes.InvalidArgument, codes.Unimplemented, codes.ResourceExhausted:
		return final{errors.New(s.Message())}
	default:
		return errors.New(s.Message())
	}
}
