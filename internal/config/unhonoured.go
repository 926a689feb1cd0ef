package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
)

var (
	// jvmKey matches those of Kafka's keys that tune its threads and queues, or name Java classes.
	jvmKey = regexp.MustCompile(`\.threads\b|\.thread\.pool\.|\.purgatory\.|^queued\.max\.requests$|^(kafka\.)?metrics?\.|` +
		`\.(policy|handler|callback|plugin|factory)\.class\b|^security\.providers$`)
	// prefixedKey matches Kafka's keys that have a name of the operator's in them.
	prefixedKey = regexp.MustCompile(`^(listener\.name|config\.providers|rlmm\.config|rsm\.config)\.`)
	// providerReference matches ${PROVIDER:...}.
	providerReference = regexp.MustCompile(`\$\{([^}:]+):[^}]*}`)
	plainKey          = regexp.MustCompile(`^[\w.-]{1,200}$`)
)

func honoured(name string) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return k.name == name })
}

func (s *settings) sortedKeys() []string { return slices.Sorted(maps.Keys(s.given)) }

// refuseUnsupported finds the settings that it would be wrong to start without.
func (s *settings) refuseUnsupported(*Node) error {
	var faults []error
	providers := s.list("config.providers")
	for _, key := range s.sortedKeys() {
		switch reference := providerReference.FindStringSubmatch(s.text(key)); {
		case strings.HasPrefix(key, ownPrefix) && !honoured(key):
			faults = append(faults, s.errorf(key, "balsa has no such key: its own are %s", strings.Join(ownKeys(), ", ")))
		case reference != nil && (honoured(key) || slices.Contains(providers, reference[1])):
			faults = append(faults, s.errorf(key, "its value refers to the config provider %q, and balsa has no "+
				"config providers yet: give the value itself", reference[1]))
		case key == "authorizer.class.name" && s.text(key) != "":
			faults = append(faults, s.errorf(key, "balsa has no ACLs yet, so every client could do everything: "+
				"remove the key if that is acceptable"))
		}
	}
	return errors.Join(faults...)
}

func ownKeys() (names []string) {
	for _, k := range keys {
		if strings.HasPrefix(k.name, ownPrefix) {
			names = append(names, k.name)
		}
	}
	return names
}

// checkTopicDefaults checks the keys that DescribeConfigs shows as the defaults of topics.
func (s *settings) checkTopicDefaults() error {
	var faults []error
	for _, key := range s.sortedKeys() {
		if def, found := configdef.Lookup(image.ResourceBroker, key); found && def.TopicDefault() && !honoured(key) {
			if _, err := def.Parse(s.text(key)); err != nil {
				faults = append(faults, s.errorf(key, "%w", err))
			}
		}
	}
	return errors.Join(faults...)
}

// unhonoured returns a line for each kind of key that was given and has no effect, and the keys that
// are not even Kafka's. It shows no value, since any may be a secret.
func (s *settings) unhonoured() (lines, unknown []string) {
	var storage, later []string
	jvm := slices.Compact(slices.Sorted(slices.Values(s.launcher)))
	for _, key := range s.sortedKeys() {
		switch def, known := configdef.Lookup(image.ResourceBroker, key); {
		case honoured(key):
		case !plainKey.MatchString(key):
			// A piece of a value that has lost its backslash is a key to the parser.
			unknown = append(unknown, fmt.Sprintf("a malformed key (%s)", s.given[key].origin))
		case def.TopicDefault():
			storage = append(storage, key)
		case known && jvmKey.MatchString(key):
			jvm = append(jvm, key)
		case known || prefixedKey.MatchString(key):
			later = append(later, key)
		default:
			unknown = append(unknown, s.name(key))
		}
	}
	report := func(names []string, text string) {
		if len(names) > 0 {
			lines = append(lines, text+": "+strings.Join(names, ", "))
		}
	}
	report(unknown, "ignoring keys that neither balsa nor Kafka 4.4 knows")
	report(jvm, "ignoring settings that only a JVM has use for")
	report(storage, "these defaults for topics have no effect yet, because balsa stores no records yet")
	report(later, "these keys of Kafka's have no effect in balsa yet")
	return lines, unknown
}
