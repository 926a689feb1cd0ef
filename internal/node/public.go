package node

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/handler/native"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/worker/manage"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const maxClientIDBytes = 1024

var (
	toFollow   = []acl.Operation{acl.Describe, acl.DescribeConfigs}
	toDescribe = []acl.Operation{acl.Describe}
	toAlter    = []acl.Operation{acl.Alter}
)

// publicRights has what each public method, but Login, needs on the cluster. One that is not listed is refused.
var publicRights = map[string][]acl.Operation{
	apipb.AccessService_CheckAccess_FullMethodName:          toDescribe,
	apipb.ImageService_GetImage_FullMethodName:              toFollow,
	apipb.ImageService_GetHistory_FullMethodName:            toFollow,
	apipb.ImageService_Follow_FullMethodName:                toFollow,
	apipb.QuorumService_AddController_FullMethodName:        toAlter,
	apipb.QuorumService_RemoveController_FullMethodName:     toAlter,
	apipb.QuorumService_ReplaceController_FullMethodName:    toAlter,
	apipb.QuorumService_SetControllerAddress_FullMethodName: toAlter,
	apipb.QuorumService_TransferLeadership_FullMethodName:   toAlter,
	apipb.QuorumService_GiveUpBroker_FullMethodName:         toAlter,
	apipb.ReplicaService_GetReplicas_FullMethodName:         toDescribe,
	apipb.ReplicaService_ListStrays_FullMethodName:          toDescribe,
}

// clientServices are those that only a broker serves, and that check the rights to each topic and group themselves.
var clientServices = []string{
	apipb.LookupService_ServiceDesc.ServiceName, apipb.RecordService_ServiceDesc.ServiceName, apipb.GroupService_ServiceDesc.ServiceName,
	apipb.FunctionService_ServiceDesc.ServiceName,
}

// newPublicServer returns the gRPC server that every listener offers to programs, and its services for clients.
func (n *Node) newPublicServer() (*transport.RPCServer, *native.Server) {
	server := transport.NewPublicRPCServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, call grpc.UnaryHandler) (any, error) {
			if err := n.admit(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return call(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, call grpc.StreamHandler) error {
			admit := func() error { return n.admit(stream.Context(), info.FullMethod) }
			if err := admit(); err != nil {
				return err
			}
			return call(service, admittedStream{stream, admit})
		}))
	inspect.Register(server, inspect.Node{
		ID: n.config.ID, Dir: n.config.MetadataDir, Published: n.cache.Image, Phase: n.phase.Get, Tail: n.log().Tail,
		History: n.history,
	})
	apipb.RegisterAccessServiceServer(server, accessService{node: n})
	apipb.RegisterQuorumServiceServer(server, quorumService{node: n})
	apipb.RegisterReplicaServiceServer(server, replicaService{node: n})
	manage.Register(server, n.functions(admittedCaller))
	return server, native.Register(server, native.Config{
		Node: n.config, Service: n.frontend.Service(), Watch: n.cache.Watch, History: n.history, Caller: admittedCaller, HangUp: hangUp,
	})
}

func (n *Node) history() metadatapb.UUID { return n.transport.Cluster().History }

// hangUp closes the connection of a call.
func hangUp(ctx context.Context) { clientOf(ctx).hangUp() }

// admittedCaller is for a call that has been admitted.
func admittedCaller(ctx context.Context) protocol.Caller {
	client := clientOf(ctx)
	caller := protocol.Caller{Address: client.String(), Listener: client.listener}
	caller.Principal, _ = client.principal(true)
	caller.Delegated = client.delegated()
	if ids := metadata.ValueFromIncomingContext(ctx, apipb.ClientIDHeader); len(ids) > 0 {
		caller.ClientID = strings.ToValidUTF8(ids[0][:min(len(ids[0]), maxClientIDBytes)], "?")
	}
	return caller
}

// admittedStream ends when its caller loses a right, or its session.
type admittedStream struct {
	grpc.ServerStream
	admit func() error
}

func (s admittedStream) SendMsg(message any) error {
	if err := s.admit(); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(message)
}

func (s admittedStream) RecvMsg(message any) error {
	if err := s.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return s.admit()
}

func (n *Node) admit(ctx context.Context, method string) error {
	if method == apipb.AccessService_Login_FullMethodName {
		return nil
	}
	rights, listed := publicRights[method]
	if service, _, _ := strings.Cut(method[1:], "/"); slices.Contains(clientServices, service) {
		if err := n.checkBrokerReady(); err != nil {
			return err
		}
	} else if !listed {
		return status.Error(codes.PermissionDenied, "nobody may call this method")
	}
	client, img := clientOf(ctx), n.cache.Image()
	caughtUp := img.Provenance().Position != raftlog.Position{}
	principal, known := client.principal(caughtUp)
	if !known {
		return status.Error(codes.Unauthenticated, "this listener wants a login, and there has been none or its session is over")
	}
	access := n.config.Security.Policy.For(img, principal, client.String())
	if !caughtUp && !access.Unbounded() {
		return status.Errorf(codes.FailedPrecondition, "node %d has not caught up yet, and serves only super users: it is %s", n.config.ID, n.phase.Get())
	}
	for _, op := range rights {
		if refusal := access.Refusal(op, acl.Cluster); refusal != nil {
			return status.Error(codes.PermissionDenied, refusal.Message)
		}
	}
	return nil
}

// publicClient is one connection to the public server. It poses as the remote address, which gRPC shows to each call.
type publicClient struct {
	net.Addr
	listener string
	guard    *config.Guard
	hangUp   func()
	// certified is the principal of its certificate, or "".
	certified string

	// turn is held for a whole login, so that a connection guesses at one password at a time.
	turn chan struct{}

	mu      sync.Mutex
	session sasl.Session
	// early says that the login came before the node had any metadata, which may say otherwise.
	early bool
}

type publicConn struct {
	net.Conn
	client *publicClient
}

func (c publicConn) RemoteAddr() net.Addr { return c.client }

// servePublic returns the route of a listener's gRPC or HTTP clients.
func (n *Node) servePublic(serve func(context.Context, net.Conn), listener string) func(context.Context, net.Conn) {
	return func(ctx context.Context, conn net.Conn) {
		client := &publicClient{
			Addr: conn.RemoteAddr(), listener: listener, guard: n.config.Security.Guards[listener], certified: transport.PrincipalOf(conn),
			hangUp: func() { _ = conn.Close() }, turn: make(chan struct{}, 1),
		}
		if client.guard.HasSASL() {
			defer time.AfterFunc(n.config.Security.HandshakeTimeout, client.hangUpUnlessLoggedIn).Stop()
		}
		serve(ctx, publicConn{conn, client})
	}
}

func clientOf(ctx context.Context) *publicClient {
	remote, _ := peer.FromContext(ctx)
	return remote.Addr.(*publicClient)
}

func (c *publicClient) hangUpUnlessLoggedIn() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.session.Begun() {
		c.hangUp()
	}
}

func (c *publicClient) delegated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session.Delegated
}

func (c *publicClient) principal(caughtUp bool) (principal string, known bool) {
	if !c.guard.HasSASL() {
		return cmp.Or(c.certified, protocol.Anonymous), true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session.Principal, !c.session.Over() && (!c.early || !caughtUp)
}
