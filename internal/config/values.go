package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
)

// This file refuses what Kafka refuses in the keys that have no effect in balsa, so that a mistake
// shows now, and not when a later release gives the key its effect.

const (
	keyProtocols       = "group.coordinator.rebalance.protocols"
	keyReplicaSelector = "replica.selector.class"
	keyPerIPOverrides  = "max.connections.per.ip.overrides"
	rackAwareSelector  = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

var (
	listenerPrefix = regexp.MustCompile(`^listener\.name\.([^.]+)\.`)
	hostAndCount   = regexp.MustCompile(`^.*:\s*[+-]?\d+$`)
)

func kafkaDef(key string) (configdef.Def, bool) { return configdef.Lookup(image.ResourceBroker, key) }

// checkValues holds each value to its type and range.
func (s *settings) checkValues() {
	for _, key := range s.sortedKeys() {
		def, known := kafkaDef(key)
		// Kafka never reads the second and third kind, and takes any text for a password.
		if !known || def.RuntimeOnly() || s.forAnotherListener(key) || def.Secret || readWithOthers(key) {
			continue
		}
		def.Secret = s.confidential(key) // which keeps the value out of the error
		if _, err := def.Parse(s.text(key)); err != nil && def.Secret {
			s.note(s.errorf(key, "%w", err))
		} else if err != nil {
			s.note(s.errorf(key, "%w%s", err, syntaxHint(s.text(key))))
		} else if want := s.furtherWant(key); want != "" {
			s.note(s.invalid(key, s.text(key), want))
		}
	}
}

// readWithOthers reports whether a key is one of those that make up the node's identity, listeners or
// directories, which have closer checks of their own.
func readWithOthers(name string) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return k.name == name && k.read == nil })
}

// forAnotherListener reports whether a key has the prefix of a listener that this node neither binds
// nor dials. Like Kafka, it knows a listener there only by its name in lower case.
func (s *settings) forAnotherListener(key string) bool {
	prefix := listenerPrefix.FindStringSubmatch(key)
	return prefix != nil && !slices.Contains(s.listenerNames(), prefix[1])
}

// listenerNames is in lower case, and tolerates faults.
func (s *settings) listenerNames() []string {
	bound := cmp.Or(s.text(keyListeners), s.text(keyAdvertised), defaultListeners)
	return listenerNamesIn(bound + "," + s.text(keyControllerListeners) + "," + HTTPListenerName + "," + ConsoleListenerName + "," + s.mqttListeners())
}

func listenerNamesIn(list string) (names []string) {
	for _, member := range members(list) {
		name, _, _ := strings.Cut(member, "://")
		names = append(names, strings.ToLower(strings.TrimSpace(name)))
	}
	return names
}

// furtherWant says what Kafka wants of a value beyond its type and range, or "" if the value has it.
func (s *settings) furtherWant(key string) string {
	value, members := s.text(key), s.list(key)
	all := func(good func(member string) bool) bool {
		return !slices.ContainsFunc(members, func(member string) bool { return !good(member) })
	}
	number, _ := s.whole(key)
	var good bool
	var want string
	switch key {
	case "log.retention.ms", "log.retention.minutes", "log.retention.hours":
		outranked := key != "log.retention.ms" && s.has("log.retention.ms") ||
			key == "log.retention.hours" && s.has("log.retention.minutes")
		good, want = number != 0 || outranked, "a whole number of at least 1, or -1 for no limit"
	case "offsets.topic.compression.codec", "share.coordinator.state.topic.compression.codec":
		good, want = 0 <= number && number <= 4, "0 (none), 1 (gzip), 2 (snappy), 3 (lz4) or 4 (zstd)"
	case "log.cleaner.threads", "log.cleaner.dedupe.buffer.size":
		threads, _ := s.whole("log.cleaner.threads")
		size, sound := s.whole("log.cleaner.dedupe.buffer.size")
		good = !sound || threads > 0 && size/threads > 1<<20 || key != "log.cleaner.threads" && threads <= 0
		want = "at least 1 of log.cleaner.threads, and over 1 MiB of log.cleaner.dedupe.buffer.size for each"
	case keyProtocols:
		good, want = slices.Contains(members, "classic"), "a list that has classic in it"
	case "group.share.assignors":
		good, want = len(members) == 1, "one assignor"
	case "group.streams.rack.aware.assignment.tags":
		good, want = value == "" || len(members) == strings.Count(value, ",")+1, "each tag once"
	case "max.connections.per.ip":
		good, want = number > 0 || s.text(keyPerIPOverrides) != "", "at least 1, unless "+keyPerIPOverrides+" is set"
	case keyPerIPOverrides:
		good, want = all(hostAndCount.MatchString), "a list of HOST:COUNT"
	case "early.start.listeners":
		names := s.listenerNames()
		good = all(func(name string) bool { return slices.Contains(names, strings.ToLower(name)) })
		want = "names from " + keyListeners + " or " + keyControllerListeners
	case "cordoned.log.dirs":
		_, dirs := s.givenDirs()
		good = value == "*" || all(func(dir string) bool { return slices.Contains(dirs, dir) })
		want = "* or directories from " + keyLogDirs
	case "metrics.recording.level":
		good, want = slices.Contains([]string{"INFO", "DEBUG", "TRACE"}, strings.ToUpper(value)), "INFO, DEBUG or TRACE"
	case keyReplicaSelector:
		// Kafka has no other selector. One from another package may be in a jar of the operator's.
		good = value == "" || value == rackAwareSelector || strings.Contains(value, ".") && !strings.HasPrefix(value, "org.apache.kafka.")
		want = rackAwareSelector
	}
	if good {
		return ""
	}
	return want
}

// whole returns the number that one of Kafka's keys has, given or by default.
func (s *settings) whole(key string) (n int64, sound bool) {
	value := s.text(key)
	if def, _ := kafkaDef(key); !s.has(key) && def.Default != nil {
		value = *def.Default
	}
	n, err := strconv.ParseInt(value, 10, 64)
	return n, err == nil && s.sound(key)
}

// CheckChange holds the settings that a node would have after a change at run time to the rules that
// it was started under. A fault that it has already does not count.
func CheckChange(current, proposed map[string]string) error {
	check := func(given map[string]string) *settings {
		s := settingsOf(given)
		s.checkValues()
		s.checkOrders()
		return s
	}
	before := check(current)
	for _, f := range check(proposed).faults {
		if before.sound(f.key) || current[f.key] != proposed[f.key] {
			return f
		}
	}
	return nil
}

func (s *settings) warnOfClosedListeners() {
	for _, key := range s.sortedKeys() {
		if limit, sound := s.whole(key); sound && limit == 0 && (key == "max.connections" || listenerLimit.MatchString(key)) {
			s.warnf("%s is 0, so every client will be turned away; remove the key to lift the limit", s.name(key))
		}
	}
}
