// Package reconfig holds what can change in a running node's settings, and makes each change count.
package reconfig

import (
	"log/slog"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/transport"
)

const (
	maxConnectionsKey = "max.connections"
	keysLogged        = 20
)

// Settings is one node's. It is safe for concurrent use.
type Settings struct {
	static    *config.Node
	level     slog.LevelVar
	logger    *slog.Logger
	admission admission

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
	s.admission.meter, s.admission.open = quota.NewMeter(static.Security.QuotaWindow, static.Security.QuotaSpan), map[netip.Addr]int{}
	s.configureAdmission(static.Settings)
	return s
}

func (s *Settings) configureAdmission(settings map[string]string) {
	if names := s.admission.configure(settings); len(names) > 0 {
		s.logger.Warn(overridesKey+" has no effect for host names; give their addresses", "hosts", names[:min(len(names), keysLogged)])
	}
}

func (s *Settings) isControllerListener(name string) bool {
	return slices.ContainsFunc(s.static.Listeners, func(l config.Listener) bool { return l.Controller && l.Name == name })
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
	ownKey := listenerKey(listener, maxConnectionsKey)
	if s.isControllerListener(listener) {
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
	merged := map[string]string{}
	maps.Copy(merged, s.static.Settings)
	maps.Copy(merged, dynamic)
	s.configureAdmission(merged)
	for name, guard := range s.static.Security.Guards {
		if !guard.HasTLS() {
			continue
		}
		if stores, err := config.StoresOf(name, merged); err != nil {
			s.logger.Error("the listener keeps its TLS stores", "listener", name, "error", err)
		} else {
			guard.TLS.Use(stores)
		}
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
	return def.GuidesController() || node.Broker && def.GuidesLogs() || node.ChangesStores(key) || slices.ContainsFunc(node.Listeners, func(l config.Listener) bool {
		return !l.Controller && slices.Contains([]string{
			maxConnectionsKey, perAddressKey, overridesKey, rateKey, listenerKey(l.Name, maxConnectionsKey), listenerKey(l.Name, rateKey),
		}, key)
	})
}

func listenerKey(listener, key string) string {
	return "listener.name." + strings.ToLower(listener) + "." + key
}
