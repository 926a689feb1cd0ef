package node

import (
	"context"
	"net"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/handler/native"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
)

// courierDesk serves the clients with which brokers carry their handlers' records. It checks no rights, so only nodes reach it.
type courierDesk struct {
	node   *Node
	server *transport.RPCServer
}

// open needs the node to have an image, or it would tell a lookup that there are no topics.
func (d courierDesk) open() {
	n := d.node
	native.Register(d.server, native.Config{
		Node: n.config, Service: n.frontend.NodeService(), Watch: n.cache.Watch, History: n.history,
		Caller: func(context.Context) protocol.Caller { return protocol.Caller{Listener: n.config.InterBrokerListener} },
		HangUp: hangUp,
	})
	n.spawn(infallible(d.server.Run))
	n.transport.Handle(nodepb.Channel_CHANNEL_CLIENT, func(ctx context.Context, conn transport.Conn) { d.server.ServeConn(ctx, courierConn(conn)) })
}

func courierConn(conn net.Conn) net.Conn {
	return publicConn{conn, &publicClient{Addr: conn.RemoteAddr(), hangUp: func() { _ = conn.Close() }}}
}

// dial reaches this broker without the network, where what it advertises may lead elsewhere.
func (d courierDesk) dial(ctx context.Context, address string) (net.Conn, error) {
	n := d.node
	if address != n.config.InterBrokerAddress() {
		return n.transport.Dial(ctx, transport.Peer{ID: transport.AnyID, Address: address}, nodepb.Channel_CHANNEL_CLIENT)
	}
	near, far := net.Pipe()
	if err := d.server.Adopt(ctx, courierConn(far)); err != nil {
		return nil, err
	}
	return near, nil
}
