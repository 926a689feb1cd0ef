package executable

import (
	"context"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
)

const (
	// MaxMessageBytes bounds a message between a node and a program. It has room for the largest record.
	MaxMessageBytes = 130 << 20
	// lifelineFD is the program's end of a pipe that the node never writes to, and that therefore ends when the node does.
	lifelineFD = 3
	pluginName = "balsa"
)

// Kind is what a program is to a node, such as "protocol handler".
type Kind string

func (k Kind) handshake() plugin.HandshakeConfig {
	return plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "BALSA_PLUGIN", MagicCookieValue: string(k)}
}

// services is a plugin that leaves the services to its owners: the program registers them, and the node gets the bare connection.
type services struct {
	plugin.NetRPCUnsupportedPlugin
	register func(grpc.ServiceRegistrar)
}

func (s services) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	s.register(server)
	return nil
}

func (services) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}
