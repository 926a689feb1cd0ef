package transport

import (
	"context"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/proto/metadatapb"
)

const deadline = 30 * time.Second

var (
	ours      = Cluster{History: metadatapb.UUID{1}, Generation: 1, ID: "test"}
	directory = metadatapb.UUID{2}
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func reserve(t *testing.T) string {
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port.Address()
}

// echo answers with its label and the first four bytes.
func echo(label string) func(context.Context, net.Conn) {
	return func(_ context.Context, conn net.Conn) {
		_, _ = io.WriteString(conn, label)
		_, _ = io.CopyN(conn, conn, 4)
	}
}

func allRoutes() Routes {
	return Routes{Nodes: true, GRPC: echo("grpc:"), Other: echo("other:")}
}

// serve runs node 1 at an address until stop is called or the test ends.
func serve(t *testing.T, address string, cluster Cluster, routes Routes) (node *Transport, stop func()) {
	node = New(Network{}, 1, cluster)
	node.Identify(cluster, directory)
	listener, err := node.Listen("TEST", address)
	require.NoError(t, err)
	return node, background(t, func(ctx context.Context) { listener.Serve(ctx, routes, slog.New(slog.DiscardHandler)) })
}

func background(t *testing.T, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	worker.Go(func() { work(ctx) })
	t.Cleanup(worker.Wait)
	return func() {
		cancel()
		worker.Wait()
	}
}

func connect(t *testing.T, address string) *net.TCPConn {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(deadline)))
	return conn.(*net.TCPConn)
}

// exchange sends a message, and returns what comes back before the other side hangs up.
func exchange(t *testing.T, address, message string) string {
	conn := connect(t, address)
	_, _ = io.WriteString(conn, message)
	_ = conn.CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}
