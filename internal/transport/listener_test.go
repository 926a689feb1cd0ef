package transport

import (
	"context"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

func TestSortingByFirstBytes(t *testing.T) {
	address := reserve(t)
	node, _ := serve(t, address, ours, allRoutes())
	assert.Equal(t, "grpc:PRI ", exchange(t, address, "PRI "))
	assert.Equal(t, "other:\x00\x00\x00\x09", exchange(t, address, "\x00\x00\x00\x09"))
	assert.Empty(t, exchange(t, address, "PR"))
	reply, err := New(Network{}, 2, Cluster{}).Probe(t.Context(), address)
	require.NoError(t, err)
	assert.True(t, node.IsSelf(reply.Receiver))
	assert.Equal(t, ours, ClusterOf(reply.Receiver))
}

func TestUnsharedListenerSpeaksFirst(t *testing.T) {
	address := reserve(t)
	serve(t, address, ours, Routes{Other: echo("other:")})
	assert.Equal(t, "other:", exchange(t, address, ""))
}

func TestSilentConnectionIsClosed(t *testing.T) {
	address, routes := reserve(t), allRoutes()
	routes.IdleTimeout = time.Millisecond
	serve(t, address, ours, routes)
	_, err := connect(t, address).Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}

func TestMaxConnections(t *testing.T) {
	address, routes := reserve(t), allRoutes()
	routes.Limits = []*Limit{NewLimit(3), NewLimit(2)}
	serve(t, address, ours, routes)
	first := connect(t, address)
	connect(t, address)
	assert.Empty(t, exchange(t, address, "abcd"))
	_, err := New(Network{}, 2, Cluster{}).Probe(t.Context(), address)
	require.NoError(t, err, "clients must not lock other nodes out")
	require.NoError(t, first.Close())
	assert.Eventually(t, func() bool { return exchange(t, address, "abcd") == "other:abcd" }, deadline, time.Millisecond)
}

func TestPortInUse(t *testing.T) {
	address := reserve(t)
	node, _ := serve(t, address, ours, allRoutes())
	_, err := node.Listen("SECOND", address)
	assert.ErrorContains(t, err, "listener SECOND: the port of "+address+" is in use")
}

type callerService struct {
	nodepb.UnimplementedLogServiceServer
}

func (callerService) DescribeQuorum(ctx context.Context, _ *nodepb.DescribeQuorumRequest) (*nodepb.DescribeQuorumResponse, error) {
	return &nodepb.DescribeQuorumResponse{LeaderId: CallingNode(ctx).GetNodeId()}, nil
}

func TestRPCKnowsItsCallerAndNeverRedials(t *testing.T) {
	address := reserve(t)
	server := NewNodeRPCServer()
	nodepb.RegisterLogServiceServer(server, callerService{})
	background(t, server.Run)
	start := func() func() {
		node, stop := serve(t, address, ours, allRoutes())
		node.Handle(nodepb.Channel_CHANNEL_RPC, server.ServeNode)
		return stop
	}
	stop := start()
	client, err := New(Network{}, 7, ours).DialRPC(t.Context(), Peer{ID: 1, Address: address})
	require.NoError(t, err)
	defer client.Close()
	service := nodepb.NewLogServiceClient(client)
	reply, err := service.DescribeQuorum(t.Context(), nil, grpc.WaitForReady(true))
	require.NoError(t, err)
	assert.EqualValues(t, 7, reply.LeaderId)
	assert.False(t, client.Broken())

	stop()
	start()
	require.Eventually(t, client.Broken, deadline, time.Millisecond)
	_, err = service.DescribeQuorum(t.Context(), nil)
	assert.Error(t, err)
}

// slowSocket takes a while to free its port, and like a real one lets a second Close return at once.
type slowSocket struct {
	net.Listener
	closing, freed atomic.Bool
}

func (s *slowSocket) Close() error {
	if s.closing.Swap(true) {
		return net.ErrClosed
	}
	err := s.Listener.Close()
	time.Sleep(20 * time.Millisecond)
	s.freed.Store(true)
	return err
}

func TestServeReturnsOnlyOnceThePortIsFree(t *testing.T) {
	bound, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	socket := &slowSocket{Listener: bound}
	listener, err := New(Network{Listen: func(string) (net.Listener, error) { return socket, nil }}, 1, ours).Listen("A", "")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	listener.Serve(ctx, allRoutes(), slog.New(slog.DiscardHandler))
	assert.True(t, socket.freed.Load())
}
