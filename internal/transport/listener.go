package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/balsa/balsa/internal/notify"
)

// grpcMagic is how HTTP/2 begins. As the length of a Kafka request it would be 1.3 GB.
const grpcMagic = "PRI "

// nodeReserve is how many connections other nodes may hold on a listener that clients have filled.
const nodeReserve = 1024

// Listener is a bound port.
type Listener struct {
	transport *Transport
	name      string
	socket    net.Listener
}

// Routes says where a listener's connections go. Each function serves one connection, which is
// closed when it returns.
type Routes struct {
	// Nodes lets other nodes in.
	Nodes bool
	// GRPC takes gRPC clients. If it is nil the listener is not shared: every connection goes to
	// Other at once, so that the server may speak first.
	GRPC  func(ctx context.Context, conn net.Conn)
	Other func(ctx context.Context, conn net.Conn)

	// Limits each count the listener's open connections. One that is over any of them is closed, unless
	// it is from a node.
	Limits []*Limit
	// IdleTimeout bounds the wait for a connection's first bytes. Zero is no bound.
	IdleTimeout time.Duration
}

// Listen binds an address. Connections queue up until Serve.
func (t *Transport) Listen(name, address string) (*Listener, error) {
	socket, err := t.network.Listen(address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("listener %s: the port of %s is in use; stop the process that holds it, or choose another port",
			name, address)
	}
	if err != nil {
		return nil, fmt.Errorf("listener %s: %w; give an address of this machine and a port that this user may bind", name, err)
	}
	return &Listener{transport: t, name: name, socket: closedOnce{socket, sync.OnceValue(socket.Close)}}, nil
}

// closedOnce makes every Close wait for the first. A socket's own would return at once while another
// goroutine is closing it, before the port is free.
type closedOnce struct {
	net.Listener
	close func() error
}

func (c closedOnce) Close() error { return c.close() }

// Socket returns the bound socket, for a server that accepts by itself.
func (l *Listener) Socket() net.Listener { return l.socket }

// Close frees the port. Serve does so too when it ends.
func (l *Listener) Close() { _ = l.socket.Close() }

// Serve accepts until ctx ends, then closes every connection and waits for its goroutine.
func (l *Listener) Serve(ctx context.Context, routes Routes, logger *slog.Logger) {
	// The port is freed before any connection is closed, so that a peer which sees its connection
	// break and dials again is refused, as it would be by a process that has died.
	connCtx, closeConns := context.WithCancel(context.WithoutCancel(ctx))
	var served sync.WaitGroup
	defer served.Wait()
	defer closeConns()
	defer l.Close()
	defer context.AfterFunc(ctx, l.Close)()

	turnAway := func(context.Context, net.Conn) {}
	nodesOnly := Routes{Nodes: true, GRPC: turnAway, Other: turnAway, Limits: []*Limit{NewLimit(nodeReserve)}, IdleTimeout: helloTimeout}
	pause := notify.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	var warned time.Time
	for {
		conn, err := l.socket.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || pause.Sleep(ctx, nil) != nil {
				return
			}
			logger.Warn("cannot accept a connection", "listener", l.name, "error", err)
			continue
		}
		pause.Reset()
		admit := func(routes Routes) bool {
			if !acquire(routes.Limits) {
				return false
			}
			served.Go(func() {
				defer release(routes.Limits)
				l.route(connCtx, conn, routes)
			})
			return true
		}
		if admit(routes) {
			continue
		}
		if !routes.Nodes || !admit(nodesOnly) {
			_ = conn.Close()
		}
		if time.Since(warned) > 10*time.Second {
			warned = time.Now()
			logger.Warn("turning new clients away: max.connections is reached", "listener", l.name)
		}
	}
}

func (l *Listener) route(ctx context.Context, conn net.Conn, routes Routes) {
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	if routes.GRPC == nil {
		routes.Other(ctx, conn)
		return
	}

	if routes.IdleTimeout > 0 {
		_ = conn.SetReadDeadline(time.Now().Add(routes.IdleTimeout))
	}
	first := make([]byte, 4)
	if _, err := io.ReadFull(conn, first); err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	whole := &rewoundConn{Conn: conn, first: first}
	switch string(first) {
	case helloMagic:
		l.transport.accept(ctx, whole, routes.Nodes)
	case grpcMagic:
		routes.GRPC(ctx, whole)
	default:
		routes.Other(ctx, whole)
	}
}

// rewoundConn gives back the bytes that were read to sort a connection.
type rewoundConn struct {
	net.Conn
	first []byte
}

func (c *rewoundConn) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}
