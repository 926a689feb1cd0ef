// Package login connects a program to a secured listener, with Kafka's protocol or with gRPC.
package login

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	franz "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/proto/apipb"
)

// mechanism returns nil without SASL.
func mechanism(c config.Client) franz.Mechanism {
	auth := scram.Auth{User: c.Login.User, Pass: c.Login.Password, IsToken: c.Token}
	switch c.Mechanism {
	case sasl.Plain:
		return plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism()
	case sasl.SCRAM256:
		return auth.AsSha256Mechanism()
	case sasl.SCRAM512:
		return auth.AsSha512Mechanism()
	}
	return nil
}

func dial(ctx context.Context, c config.Client, dialer *net.Dialer, address string) (net.Conn, error) {
	if c.TLS == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	host, _, _ := net.SplitHostPort(address)
	return (&tls.Dialer{NetDialer: dialer, Config: c.TLS.Client(host)}).DialContext(ctx, "tcp", address)
}

// Kafka returns the options of a franz-go client.
func Kafka(c config.Client, dialTimeout time.Duration) []kgo.Opt {
	options := []kgo.Opt{kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
		return dial(ctx, c, &net.Dialer{Timeout: dialTimeout}, address)
	})}
	if m := mechanism(c); m != nil {
		options = append(options, kgo.SASL(m))
	}
	return options
}

// GRPC returns the options of a connection to the public services. With SASL it logs in before each call, which covers
// both a new connection and a session that is over.
func GRPC(c config.Client) (options []grpc.DialOption) {
	if c.TLS != nil {
		options = append(options, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dial(ctx, c, new(net.Dialer), address)
		}))
	}
	m := mechanism(c)
	if m == nil {
		return options
	}
	return append(options,
		grpc.WithUnaryInterceptor(func(
			ctx context.Context, method string, request, response any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption,
		) error {
			if err := logIn(ctx, conn, m); err != nil {
				return err
			}
			return call(ctx, method, request, response, conn, options...)
		}),
		grpc.WithStreamInterceptor(func(
			ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, call grpc.Streamer, options ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			if method != apipb.AccessService_Login_FullMethodName {
				if err := logIn(ctx, conn, m); err != nil {
					return nil, err
				}
			}
			return call(ctx, desc, conn, method, options...)
		}))
}

func logIn(ctx context.Context, conn *grpc.ClientConn, m franz.Mechanism) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, data, err := m.Authenticate(ctx, conn.Target())
	if err != nil {
		return err
	}
	stream, err := apipb.NewAccessServiceClient(conn).Login(ctx)
	if err != nil {
		return err
	}
	for done := false; !done; {
		if err := stream.Send(&apipb.LoginRequest{Mechanism: m.Name(), Data: data}); err != nil && !errors.Is(err, io.EOF) { // of which Recv has the cause
			return err
		}
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if done, data, err = session.Challenge(response.Data); err != nil {
			return status.Errorf(codes.Unauthenticated, "the node has not proved that it knows the password: %v", err)
		}
	}
	return nil
}
