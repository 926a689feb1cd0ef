package executable

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

// Serve is the life of a program that [Start] has started. It returns when the node is done with it, and ends the process if the
// node dies or if no node has started it. The logger writes to the node's log.
func Serve(kind Kind, register func(grpc.ServiceRegistrar, *slog.Logger)) {
	handshake := kind.handshake()
	if os.Getenv(handshake.MagicCookieKey) != handshake.MagicCookieValue {
		fmt.Fprintf(os.Stderr, "This is a %s for balsa, which starts it. Install it with a definition, as balsa's manual says.\n", kind)
		os.Exit(2)
	}
	dir := os.Getenv(plugin.EnvUnixSocketDir)
	go func() { // for as long as the process lives
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		if dir != "" {
			_ = os.RemoveAll(dir)
		}
		os.Exit(1)
	}()
	level := new(slog.LevelVar)
	_ = level.UnmarshalText([]byte(os.Getenv(levelVariable))) // or else it is "info"
	logger := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{pluginName: services{register: func(server grpc.ServiceRegistrar) { register(server, logger) }}},
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: os.Stderr, DisableTime: true}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(MaxMessageBytes),
				grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}))...)
		},
	})
}
