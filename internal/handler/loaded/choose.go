// Package loaded finds the handlers that balsa.protocols names, and runs those that are executables.
//
// Such a handler is, to the broker, one like any other. It stands for a process, which it replaces if that dies, and
// to which it passes each client's bytes. The ports stay the broker's, so clients are never refused meanwhile.
package loaded

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/transport"
)

// Config is what loaded handlers take from their node.
type Config struct {
	Node      *config.Node
	Transport *transport.Transport
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
}

// Choose returns the definition of each handler that the node is to run. It starts nothing.
func Choose(c Config, builtIn []protocol.Definition) (chosen []protocol.Definition, _ error) {
	folder, folderFault := c.readFolder(builtIn)
	metrics := promauto.With(c.Metrics)
	up := metrics.NewGaugeVec(prometheus.GaugeOpts{Name: "balsa_handler_up", Help: "1 while a loaded protocol handler has a process that serves."},
		[]string{"handler"})
	restarts := metrics.NewCounterVec(
		prometheus.CounterOpts{Name: "balsa_handler_restarts_total", Help: "The times that a loaded protocol handler has been started again."},
		[]string{"handler"})
	for _, name := range c.Node.Protocols {
		if i := slices.IndexFunc(builtIn, func(d protocol.Definition) bool { return strings.EqualFold(d.Name, name) }); i >= 0 {
			chosen = append(chosen, builtIn[i])
			continue
		}
		found, err := find(name, folder)
		if found == nil && err == nil {
			err = c.missing(builtIn, folder, folderFault)
		}
		if err != nil {
			return nil, fmt.Errorf("the %s handler, which balsa.protocols asks for: %w", name, err)
		}
		chosen = append(chosen, protocol.Definition{Name: name, Description: found.Description, New: func() protocol.Handler {
			return &handler{definition: *found, transport: c.Transport, up: up.WithLabelValues(name), restarts: restarts.WithLabelValues(name)}
		}})
	}
	if folderFault != nil {
		c.Logger.Warn("cannot read balsa.protocols.dir, which no handler in balsa.protocols needs", "error", folderFault)
	}
	for _, d := range folder {
		if d.Fault != nil {
			c.Logger.Warn("ignoring a broken definition of a handler that is not in balsa.protocols", "error", d.Fault)
		}
	}
	return chosen, nil
}

func (c Config) readFolder(builtIn []protocol.Definition) ([]executable.Definition, error) {
	if c.Node.ProtocolDir == "" {
		return nil, nil
	}
	folder, err := executable.ReadFolder(c.Node.ProtocolDir)
	return slices.DeleteFunc(folder, func(d executable.Definition) bool {
		taken := slices.ContainsFunc(builtIn, func(b protocol.Definition) bool { return strings.EqualFold(b.Name, d.Name) })
		if taken {
			c.Logger.Warn("ignoring a definition that has the name of a built-in handler", "file", d.File, "name", d.Name)
		}
		return taken
	}), err
}

// find returns nil if no file has the name.
func find(name string, folder []executable.Definition) (found *executable.Definition, _ error) {
	for _, d := range folder {
		switch {
		case d.Name != name:
		case d.Fault != nil:
			return nil, d.Fault
		case found != nil:
			return nil, fmt.Errorf("both %s and %s define it; remove one", found.File, d.File)
		default:
			found = &d
		}
	}
	return found, nil
}

// missing says what there is instead. A broken file may be the one that was meant.
func (c Config) missing(builtIn []protocol.Definition, folder []executable.Definition, folderFault error) error {
	var names, faults []string
	for _, d := range builtIn {
		names = append(names, d.Name)
	}
	switch {
	case folderFault != nil:
		return fmt.Errorf("balsa.protocols.dir cannot be read: %w", folderFault)
	case c.Node.ProtocolDir == "":
		return fmt.Errorf("it is not among those that are built in (%s); set balsa.protocols.dir to the folder with its definition", strings.Join(names, ", "))
	}
	for _, d := range folder {
		if d.Fault == nil {
			names = append(names, d.Name)
		} else {
			faults = append(faults, "; this file is broken: "+d.Fault.Error())
		}
	}
	return fmt.Errorf("it is not built in, and no .yaml file in %s has that name; there are: %.500s%.2000s",
		c.Node.ProtocolDir, strings.Join(names, ", "), strings.Join(faults, ""))
}
