package forward

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/connectivity"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

// listenAs takes connections as a controller with no services would, until stop is called.
func listenAs(t *testing.T, id int32, cluster transport.Cluster) (peer transport.Peer, stop func()) {
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	node, server := transport.New(transport.Network{}, id, cluster), transport.NewNodeRPCServer()
	node.Identify(cluster, metadatapb.NewUUID())
	node.Handle(nodepb.Channel_CHANNEL_RPC, server.ServeNode)
	listener, err := node.Listen("TEST", port.Address())
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	unused := func(context.Context, net.Conn) {}
	workers.Go(func() { server.Run(ctx) })
	workers.Go(func() {
		listener.Serve(ctx, transport.Routes{Nodes: true, GRPC: unused, Other: unused}, slog.New(slog.DiscardHandler))
	})
	t.Cleanup(workers.Wait)
	return transport.Peer{ID: id, Address: port.Address()}, cancel
}

func TestTheConnectionToAControllerThatHasLeftIsClosed(t *testing.T) {
	cluster := transport.Cluster{History: metadatapb.UUID{1}, Generation: 1, ID: "test"}
	c := New(Config{Transport: transport.New(transport.Network{}, 9, cluster)})
	defer c.Close()
	former, leave := listenAs(t, 1, cluster)
	conn, err := c.connect(t.Context(), former)
	require.NoError(t, err)
	leave()
	require.Eventually(t, conn.Broken, time.Minute, time.Millisecond)

	successor, _ := listenAs(t, 2, cluster)
	_, err = c.connect(t.Context(), successor)
	require.NoError(t, err)
	assert.Equal(t, connectivity.Shutdown, conn.GetState())
	assert.Len(t, c.conns, 1)
}
