package handlertest

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"

	"github.com/balsa/balsa/broker/protocol"
)

// lifeChecks need no cluster.
var lifeChecks = []struct {
	name string
	run  func(Suite) error
}{
	{"it accepts its protocol and no other", func(s Suite) error {
		if !s.New().Accept(s.Name) || s.New().Accept("no-such-protocol") {
			return fmt.Errorf("Accept must be true for %q, and false for a name that it does not know", s.Name)
		}
		return nil
	}},
	{"it refuses a setting that it does not know", func(s Suite) error {
		handler, err := initialized(s, map[string]string{"no.such.setting": "1"})
		if err == nil {
			return errors.Join(errors.New("it has taken no.such.setting, so an operator's slip would go unnoticed"), handler.Close())
		}
		return nil
	}},
	{"it can be closed without having been started", func(s Suite) error {
		handler, err := initialized(s, nil)
		if err != nil {
			return err
		}
		return handler.Close()
	}},
}

func initialized(s Suite, more map[string]string) (protocol.Handler, error) {
	handler, settings := s.New(), map[string]string{}
	maps.Copy(settings, s.Settings("127.0.0.1:1"))
	maps.Copy(settings, more)
	handler.Accept(s.Name)
	return handler, handler.Initialize(protocol.Config{NodeID: 1, Settings: settings, Logger: slog.New(slog.DiscardHandler)})
}
