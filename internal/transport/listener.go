package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/balsa/balsa/internal/notify"
)

// nodeReserve is how many connections other nodes may hold on a listener that clients have filled.
const nodeReserve = 1024

// warnEverySeconds keeps clients from flooding the log.
const warnEverySeconds = 10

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
	// HTTP takes the clients of a shared listener that begin with a GET or a POST. If it is nil they go to Other.
	HTTP func(ctx context.Context, conn net.Conn)

	// Limits each count the listener's open connections. One that is over any of them is closed, unless
	// it is from a node.
	Limits []*Limit
	// IdleTimeout bounds the wait for a connection's first bytes. Zero is no bound.
	IdleTimeout time.Duration
	Guard       Guard
	// Gate may be nil. What it turns away is closed, unless it is from a node.
	Gate Gate

	// sockets is as Limits, for the share that all listeners have of the process's open files.
	sockets []*Limit
}

// Gate limits connections by where they come from, and by how fast.
type Gate interface {
	// Enter counts a connection until leave is called, unless its address has too many. It does not wait.
	Enter(client net.Addr) (leave func(), admitted bool)
	// Pace holds a new connection back for a short while if they come too fast, and reports whether it may go on.
	Pace(ctx context.Context, client net.Addr) bool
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

	routes.sockets = []*Limit{l.transport.sockets}
	turnAway := func(context.Context, net.Conn) {}
	nodesOnly := Routes{Nodes: true, GRPC: turnAway, Other: turnAway, Limits: []*Limit{NewLimit(min(nodeReserve, l.transport.nodeSockets))}, IdleTimeout: helloTimeout, Guard: routes.Guard}
	nodesOnly.Guard.Timeout = helloTimeout
	pause := notify.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	var warned atomic.Int64 // when, in Unix seconds
	warn := func(message string, args ...any) {
		level, now := slog.LevelDebug, time.Now().Unix()
		if last := warned.Load(); now-last >= warnEverySeconds && warned.CompareAndSwap(last, now) {
			level = slog.LevelWarn
		}
		logger.Log(ctx, level, message, append(args, "listener", l.name)...)
	}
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
		admit := func(routes Routes) (reached string) {
			leave, reached := routes.enter(conn.RemoteAddr())
			if reached == "" {
				served.Go(func() {
					defer leave()
					if err := l.route(connCtx, conn, routes); err != nil && ctx.Err() == nil {
						warn("refused a connection", "client", conn.RemoteAddr(), "error", err)
					}
				})
			}
			return reached
		}
		if reached := admit(routes); reached != "" {
			if !routes.Nodes || admit(nodesOnly) != "" {
				_ = conn.Close()
			}
			warn("turning new clients away: " + reached + " is reached")
		}
	}
}

// enter counts a connection, or else names the limit that it is over.
func (r Routes) enter(client net.Addr) (leave func(), reached string) {
	if !acquire(r.Limits) {
		return nil, "max.connections"
	}
	if !acquire(r.sockets) {
		release(r.Limits)
		return nil, "the connections' share of ulimit -n"
	}
	held := slices.Concat(r.Limits, r.sockets)
	leaveGate, admitted := func() {}, true
	if r.Gate != nil {
		leaveGate, admitted = r.Gate.Enter(client)
	}
	if !admitted {
		release(held)
		return nil, "max.connections.per.ip"
	}
	return func() {
		leaveGate()
		release(held)
	}, ""
}
