// Package reconfig holds what can change in a running node's settings, and makes each change count.
package reconfig

import (
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/transport"
)

const (
	maxConnectionsKey = "max.connections"
	keysLogged        = 20
)

// Settings is one node's. It is safe for concurrent use.
type Settings struct {
	static *config.Node
	level  slog.LevelVar
	logger *slog.Logger

	mu      sync.Mutex
	dynamic map[string]string
	// limits holds each limit on connections by the key that sets it.
	limits map[string]limit
}

type limit struct {
	*transport.Limit
	// fallback applies if nothing sets the key.
	fallback int
}

// New returns the settings of a node that has heard of no change yet.
func New(static *config.Node, logger *slog.Logger) *Settings {
	s := &Settings{static: static, limits: map[string]limit{}}
	s.level.Set(static.LogLevel)
	s.logger = slog.New(levelled{logger.Handler(), &s.level})
	return s
}

// Logger returns the logger that New was given, at the level of LogLevel.
func (s *Settings) Logger() *slog.Logger { return s.logger }

// LogLevel is the least that Logger logs.
func (s *Settings) LogLevel() *slog.LevelVar { return &s.level }

// ConnectionLimits returns what a listener's connections count against.
//
// A broker's listeners share one limit. A controller listener has its own, which never changes, so that
// there is always a way in to undo a limit that is too low.
func (s *Settings) ConnectionLimits(listener string) []*transport.Limit {
	ownKey := limitKey(listener)
	if slices.ContainsFunc(s.static.Listeners, func(l config.Listener) bool { return l.Controller && l.Name == listener }) {
		return []*transport.Limit{transport.NewLimit(number(s.static.Settings, ownKey, s.static.MaxConnections))}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return []*transport.Limit{s.limit(ownKey, math.MaxInt32), s.limit(maxConnectionsKey, s.static.MaxConnections)}
}

// limit needs mu.
func (s *Settings) limit(key string, fallback int) *transport.Limit {
	if _, found := s.limits[key]; !found {
		fallback = number(s.static.Settings, key, fallback)
		s.limits[key] = limit{transport.NewLimit(number(s.dynamic, key, fallback)), fallback}
	}
	return s.limits[key].Limit
}

// number returns a key's value, which was checked when it was set, or else the fallback.
func number(settings map[string]string, key string, fallback int) int {
	if n, err := strconv.Atoi(settings[key]); err == nil {
		return n
	}
	return fallback
}

// Reconfigure implements [publisher.Reconfigurable]. It logs keys alone, since a value may be a secret.
func (s *Settings) Reconfigure(dynamic map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var applied, idle []string
	for _, key := range slices.Sorted(maps.Keys(dynamic)) {
		switch old, wasSet := s.dynamic[key]; {
		case wasSet && old == dynamic[key]:
		case HasEffect(s.static, key) || s.limits[key].Limit != nil: // a handler may have a listener of its own
			applied = append(applied, key)
		default:
			idle = append(idle, key)
		}
	}
	s.dynamic = dynamic
	for key, l := range s.limits {
		l.Set(number(dynamic, key, l.fallback))
	}

	if len(applied) > 0 {
		s.logger.Info("settings were changed at run time", "keys", applied)
	}
	if len(idle) > 0 {
		s.logger.Warn("settings that were changed at run time are stored and shown, but have no effect on this node",
			"count", len(idle), "keys", idle[:min(len(idle), keysLogged)])
	}
}

// HasEffect reports whether setting a broker key at run time changes what a node, or the cluster, does.
func HasEffect(node *config.Node, key string) bool {
	def, _ := configdef.Lookup(image.ResourceBroker, key)
	return def.GuidesController() || node.Broker && def.GuidesLogs() || slices.ContainsFunc(node.Listeners, func(l config.Listener) bool {
		return !l.Controller && (key == maxConnectionsKey || key == limitKey(l.Name))
	})
}

func limitKey(listener string) string {
	return "listener.name." + strings.ToLower(listener) + "." + maxConnectionsKey
}
