package transport

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

const (
	// MaxRPCBytes bounds one message between nodes.
	MaxRPCBytes = 64 << 20
	// maxPublicRPCBytes bounds one message from a program.
	maxPublicRPCBytes = 64 << 10
	maxPublicStreams  = 16
	// publicBufferBytes is what one write to a program can have. A connection holds it only meanwhile.
	publicBufferBytes = 256 << 10
	// windowBytes is how much a peer may send before it has been read. It is fixed because gRPC
	// would size it by answering each message with a ping, which doubles the packets of a quiet cluster.
	windowBytes = 4 << 20
)

// RPCServer is a gRPC server whose connections come from listeners that it shares with others.
// Register services on it before Run.
type RPCServer struct {
	*grpc.Server
	queue *Queue
}

func newRPCServer(options ...grpc.ServerOption) *RPCServer {
	options = append(options,
		grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(10*time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}))
	return &RPCServer{Server: grpc.NewServer(options...), queue: NewQueue("grpc")}
}

// NewPublicRPCServer returns a server for programs. Route a listener's gRPC clients to ServeConn.
func NewPublicRPCServer(options ...grpc.ServerOption) *RPCServer {
	return newRPCServer(append(options,
		grpc.MaxRecvMsgSize(maxPublicRPCBytes), grpc.MaxHeaderListSize(maxPublicRPCBytes), grpc.MaxConcurrentStreams(maxPublicStreams),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes),
		grpc.WriteBufferSize(publicBufferBytes), grpc.ForceServerCodecV2(passingCodec{encoding.GetCodecV2(proto.Name)}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}))...)
}

// NewNodeRPCServer returns a server for other nodes. Handle the RPC channel with ServeNode.
func NewNodeRPCServer() *RPCServer {
	return newRPCServer(grpc.MaxRecvMsgSize(MaxRPCBytes),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes))
}

// ServeConn serves one connection for as long as it lasts.
func (s *RPCServer) ServeConn(ctx context.Context, conn net.Conn) { s.queue.Serve(ctx, conn) }

// Adopt makes a connection the server's, which closes it.
func (s *RPCServer) Adopt(ctx context.Context, conn net.Conn) error {
	select {
	case s.queue.conns <- conn:
		return nil
	case <-s.queue.closed:
		return net.ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ServeNode is a [Handler]. Services learn who calls from [CallingNode].
func (s *RPCServer) ServeNode(ctx context.Context, conn Conn) {
	s.queue.Serve(ctx, identifiedConn{conn})
}

// Run serves until ctx ends, and then waits for the calls in hand, which it cancels.
func (s *RPCServer) Run(ctx context.Context) {
	stopped := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(stopped)
		s.Stop()
	})
	_ = s.Serve(s.queue) // fails only once it is stopped
	<-stopped
}

// identifiedConn carries a node's identity into gRPC, which shows a service the remote address.
type identifiedConn struct{ Conn }

type nodeAddr struct {
	net.Addr
	node *nodepb.Identity
}

func (c identifiedConn) RemoteAddr() net.Addr { return nodeAddr{c.Conn.RemoteAddr(), c.Node} }

// CallingNode returns the node behind a call to a node's server, as its hello described it.
func CallingNode(ctx context.Context) *nodepb.Identity {
	if p, ok := peer.FromContext(ctx); ok {
		if addr, ok := p.Addr.(nodeAddr); ok {
			return addr.node
		}
	}
	return nil
}

// DialPublic returns a program's connection to a node's public services, in plain text and through no
// proxy unless the options, or those that the context carries, say otherwise.
func DialPublic(ctx context.Context, address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	carried, _ := ctx.Value(dialOptionsKey{}).([]grpc.DialOption)
	return grpc.NewClient("passthrough:///"+address,
		slices.Concat([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}, carried, options)...)
}

type dialOptionsKey struct{}

// WithDialOptions returns a context that carries a program's credentials to [DialPublic].
func WithDialOptions(ctx context.Context, options ...grpc.DialOption) context.Context {
	return context.WithValue(ctx, dialOptionsKey{}, options)
}

// RPCClient is gRPC over one connection to a node. It never dials again: its owner does, and so
// knows whether a request can have been sent, and is spared gRPC's back-off.
type RPCClient struct {
	*grpc.ClientConn
	conn   Conn
	broken atomic.Bool
}

// DialRPC opens the RPC channel to a controller.
func (t *Transport) DialRPC(ctx context.Context, peer Peer) (*RPCClient, error) {
	return t.DialRPCOn(ctx, peer, nodepb.Channel_CHANNEL_RPC)
}

// DialRPCOn opens any channel that carries gRPC.
func (t *Transport) DialRPCOn(ctx context.Context, peer Peer, channel nodepb.Channel) (*RPCClient, error) {
	conn, err := t.Dial(ctx, peer, channel)
	if err != nil {
		return nil, err
	}
	c := &RPCClient{conn: conn}
	unused := make(chan net.Conn, 1)
	unused <- &lentConn{Conn: conn, release: func() { c.broken.Store(true) }}
	c.ClientConn, err = grpc.NewClient("passthrough:///node",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxRPCBytes)),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			select {
			case conn := <-unused:
				return conn, nil
			default:
				return nil, errors.New("the connection broke")
			}
		}))
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	c.Connect()
	return c, nil
}

// Node returns who answered.
func (c *RPCClient) Node() *nodepb.Identity { return c.conn.Node }

// Broken reports whether the connection is known to be of no more use.
func (c *RPCClient) Broken() bool { return c.broken.Load() }

// Close fails the calls in hand.
func (c *RPCClient) Close() {
	_ = c.conn.Close()
	_ = c.ClientConn.Close()
}
