package node

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/handler/kafka"
	"github.com/balsa/balsa/internal/handler/loaded"
	"github.com/balsa/balsa/internal/handler/mqtt"
)

// builtInHandlers takes the meter for the Kafka handler's metrics, since some of those are traffic.
func builtInHandlers(settings *config.Node, traffic, metrics prometheus.Registerer) []protocol.Definition {
	return []protocol.Definition{kafka.Definition(settings, traffic), mqtt.Definition(settings, metrics)}
}

func (n *Node) chooseHandlers() ([]protocol.Definition, error) {
	return loaded.Choose(loaded.Config{Node: n.config, Transport: n.transport, Logger: n.logger, Metrics: n.metrics},
		append(builtInHandlers(n.config, n.traffic, n.metrics), n.options.Handlers...))
}

// CheckHandlers finds what a start would refuse about the protocol handlers. It runs no executable, so of a loaded handler it
// checks only the definition.
func CheckHandlers(settings *config.Node) error {
	logger, metrics := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	builtIn := builtInHandlers(settings, metrics, metrics)
	if _, err := loaded.Choose(loaded.Config{Node: settings, Logger: logger}, builtIn); err != nil {
		return err
	}
	for _, definition := range builtIn {
		if !slices.Contains(settings.Protocols, definition.Name) {
			continue
		}
		handler := definition.New()
		err := handler.Initialize(protocol.Config{NodeID: settings.ID, Settings: settings.HandlerSettings(definition.Name), Logger: logger})
		if err == nil {
			err = handler.Close()
		}
		if err != nil {
			return fmt.Errorf("the %s handler: %w", definition.Name, err)
		}
	}
	return nil
}
