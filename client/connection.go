package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/balsa/balsa/proto/apipb"
)

const (
	// openTimeout bounds a dial, and a login.
	openTimeout = 10 * time.Second
	// A connection is pinged after silenceTimeout without a word, and is dead after twice that.
	silenceTimeout = 10 * time.Second
	// windowBytes is what a broker may send ahead on a stream, and bufferBytes what one system call moves.
	windowBytes = 4 << 20
	bufferBytes = 256 << 10
	// maxResponseBytes is ample for the leaders of millions of partitions.
	maxResponseBytes = 64 << 20
)

// connection is gRPC over one socket. It never dials again, so a login holds for all its calls.
type connection struct {
	pool *connectionPool
	slot slot
	ctx  context.Context
	fail context.CancelCauseFunc
	// open is closed when rpc can be used.
	open chan struct{}
	rpc  *grpc.ClientConn

	produces *pipe[produceCall]
	fetches  *pipe[fetchCall]

	// These need the pool's mu.
	users   int
	lastUse time.Time
}

func newConnection(pool *connectionPool, at slot) *connection {
	c := &connection{pool: pool, slot: at, open: make(chan struct{}), produces: newPipe[produceCall](), fetches: newPipe[fetchCall]()}
	c.ctx, c.fail = context.WithCancelCause(pool.client.ctx)
	return c
}

func (c *connection) isOpen() bool {
	select {
	case <-c.open:
		return true
	default:
		return false
	}
}

// broke ends the connection.
func (c *connection) broke(err error) {
	c.fail(fmt.Errorf("the broker at %s: %w", c.slot.address, err))
}

// run returns when the connection has ended, and its context says why.
func (c *connection) run() {
	socket, err := c.pool.client.dial(c.ctx, c.slot.address)
	if err != nil {
		c.broke(err)
		return
	}
	defer socket.Close()
	if c.rpc, err = grpc.NewClient("passthrough:///balsa", c.dialOptions(socket)...); err != nil {
		c.broke(err)
		return
	}
	var streams sync.WaitGroup
	defer streams.Wait()
	defer func() { _, _ = socket.Close(), c.rpc.Close() }() // in this order, since gRPC would wait to say goodbye
	c.rpc.Connect()
	renewal, err := c.logIn()
	if err == nil {
		close(c.open)
		streams.Go(func() { c.broke(c.carryProduces()) })
		streams.Go(func() { c.broke(c.carryFetches()) })
	}
	idle := time.NewTimer(c.pool.client.options.IdleTimeout)
	defer idle.Stop()
	for err == nil {
		select {
		case <-renewal:
			renewal, err = c.logIn()
		case <-idle.C:
			idle.Reset(c.pool.closeIfIdle(c))
		case <-c.ctx.Done():
			return
		}
	}
	c.broke(err)
}

func (c *Client) dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	socket, err := c.options.Dial(ctx, address)
	if err != nil || c.options.TLS == nil {
		return socket, err
	}
	config := c.options.TLS.Clone()
	if config.NextProtos = nil; config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	encrypted := tls.Client(socket, config)
	if err := encrypted.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return encrypted, nil
}

func (c *connection) dialOptions(socket net.Conn) []grpc.DialOption {
	unused := make(chan net.Conn, 1)
	unused <- watchedSocket{socket, c}
	named := func(ctx context.Context) context.Context {
		return metadata.NewOutgoingContext(ctx, metadata.Pairs(apipb.ClientIDHeader, c.pool.client.options.ID))
	}
	return []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), // the socket has any TLS
		grpc.WithIdleTimeout(0), grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: silenceTimeout, Timeout: silenceTimeout, PermitWithoutStream: true}),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithWriteBufferSize(bufferBytes), grpc.WithReadBufferSize(bufferBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			select {
			case socket := <-unused:
				return socket, nil
			default:
				c.broke(errHungUp)
				return nil, errHungUp
			}
		}),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, rpc *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
			return translate(call(named(ctx), method, in, out, rpc, options...))
		}),
		grpc.WithStreamInterceptor(func(
			ctx context.Context, desc *grpc.StreamDesc, rpc *grpc.ClientConn, method string, call grpc.Streamer, options ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			return call(named(ctx), desc, rpc, method, options...)
		}),
	}
}

var errHungUp = errors.New("the connection has ended; if that goes on, check that the port is balsa's, and whether it wants TLS")

// watchedSocket tells its connection when gRPC gives up on it.
type watchedSocket struct {
	net.Conn
	of *connection
}

func (s watchedSocket) Close() error {
	s.of.broke(errHungUp)
	return s.Conn.Close()
}
