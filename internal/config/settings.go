package config

import (
	"fmt"
	"strings"
)

// settings are the values that were given, on their way to becoming a [Node].
type settings struct {
	given map[string]setting
	// launcher lists the variables that are meant for Kafka's start script.
	launcher []string
	warnings []string
}

type setting struct {
	value string
	// origin says where it was set, such as "server.properties, line 3". It may be "".
	origin string
}

func newSettings() *settings { return &settings{given: map[string]setting{}} }

// set replaces whatever the key had. As in Kafka, blanks around a value never count.
func (s *settings) set(key, value, origin string) {
	s.given[strings.TrimSpace(key)] = setting{strings.TrimSpace(value), origin}
}

func (s *settings) has(key string) bool {
	_, found := s.given[key]
	return found
}

// text returns a key's value, or "" if it has none.
func (s *settings) text(key string) string { return s.given[key].value }

// list splits a key's value at commas, and drops what is empty.
func (s *settings) list(key string) (members []string) {
	for member := range strings.SplitSeq(s.text(key), ",") {
		if member = strings.TrimSpace(member); member != "" {
			members = append(members, member)
		}
	}
	return members
}

// name is how a message names a key: with the place where it was set.
func (s *settings) name(key string) string {
	if origin := s.given[key].origin; origin != "" {
		return key + " (" + origin + ")"
	}
	return key
}

// errorf describes a fault in a key.
func (s *settings) errorf(key, format string, args ...any) error {
	return fmt.Errorf("%s: %w", s.name(key), fmt.Errorf(format, args...))
}

// invalid describes a value, or one member of a list, that a key does not take.
func (s *settings) invalid(key, value, want string) error {
	if strings.Contains(value, " #") {
		want += " (a comment needs a line of its own)"
	}
	return s.errorf(key, "%.200q is not allowed: want %s", value, want)
}

func (s *settings) warnf(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}
