package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// settings are the values that were given, on their way to becoming a [Node].
type settings struct {
	given map[string]setting
	// launcher holds the variables that are meant for Kafka's start script.
	launcher map[string]string
	// providers holds what config.providers names.
	providers map[string]provider
	// overruled says, for a key that balsa honours, why it has no effect on this node.
	overruled map[string]string
	// protocols has that of each listener in use, by name.
	protocols map[string]string
	// consulted has the security keys that have been put to use.
	consulted map[string]bool
	// handlers names those that the node takes settings for.
	handlers []string
	warnings []string
	faults   []fault
}

type setting struct {
	value string
	// origin says where it was set, such as "server.properties, line 3". It may be "".
	origin string
	// written is the value as it was given, if a provider has supplied some of it since.
	written string
	// unresolved says why a reference to a provider is still in the value.
	unresolved string
}

func newSettings() *settings {
	return &settings{
		given: map[string]setting{}, launcher: map[string]string{}, providers: map[string]provider{},
		overruled: map[string]string{}, protocols: map[string]string{}, consulted: map[string]bool{},
	}
}

func settingsOf(given map[string]string) *settings {
	s := newSettings()
	for key, value := range given {
		s.set(key, value, "")
	}
	return s
}

// set replaces whatever the key had. As in Kafka, blanks around a value never count.
func (s *settings) set(key, value, origin string) {
	s.given[strings.TrimSpace(key)] = setting{value: strings.TrimSpace(value), origin: origin}
}

func (s *settings) has(key string) bool {
	_, found := s.given[key]
	return found
}

// text returns a key's value, or "" if it has none.
func (s *settings) text(key string) string { return s.given[key].value }

func (s *settings) list(key string) []string { return members(s.text(key)) }

// members splits a value at commas. It drops what is empty and, like Kafka, what is repeated.
func members(value string) (members []string) {
	seen := map[string]bool{"": true}
	for member := range strings.SplitSeq(value, ",") {
		if member = strings.TrimSpace(member); !seen[member] {
			seen[member] = true
			members = append(members, member)
		}
	}
	return members
}

func (s *settings) sortedKeys() []string { return slices.Sorted(maps.Keys(s.given)) }

// confidential reports whether a key's value came from a provider and may be a secret. No key in the table of
// keys holds one.
func (s *settings) confidential(key string) bool { return s.given[key].written != "" && !honoured(key) }

// name is how a message names a key: with the place where it was set.
func (s *settings) name(key string) string {
	if origin := s.given[key].origin; origin != "" {
		return fmt.Sprintf("%.200s (%s)", key, origin)
	}
	return key
}

func (s *settings) warnf(format string, args ...any) {
	if warning := printable(fmt.Sprintf(format, args...)); !slices.Contains(s.warnings, warning) {
		s.warnings = append(s.warnings, warning)
	}
}

// overrule notes that a key has no effect on this node, and warns if it was given.
func (s *settings) overrule(key, why string) {
	s.overruled[key] = why
	if s.text(key) != "" {
		s.warnf("%s has no effect, because %s", key, why)
	}
}
