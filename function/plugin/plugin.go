// Package plugin makes a connector into an executable that an operator can install on the workers.
package plugin

import (
	"log/slog"

	"google.golang.org/grpc"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/remoteconnector"
)

// Connectors is what an executable offers. Either may be nil.
type Connectors struct {
	_ [0]func() // so that no program compares two, and a field of any type can be added

	Source function.Source
	Sink   function.Sink
}

// Serve is the executable's main. Each instance has a process of its own, which uses one of the two. It returns when the worker is
// done with that, and ends the process if the worker dies.
func Serve(offered Connectors) {
	executable.Serve(remoteconnector.Kind, func(server grpc.ServiceRegistrar, logger *slog.Logger) {
		remoteconnector.Register(server, offered.Source, offered.Sink, logger)
	})
}
