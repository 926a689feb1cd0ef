package config

import (
	"fmt"
	"math"
	"os"
	"strings"
)

// Sources are the places that settings come from. An override beats the environment, which beats
// the file.
type Sources struct {
	// File is the path of a properties file, or "".
	File string
	// Environ is the environment, as [os.Environ] returns it.
	Environ []string
	// Flags, if not nil, beats the environment, and loses to Overrides.
	Flags *Shorthand
	// Overrides are key=value pairs from the command line. The last for a key wins.
	Overrides []string
}

// Load merges the sources and checks the result. It binds and dials nothing, and reads only the
// properties file, what config providers are asked for, and the files of certificates and users. Its error has a line for each fault.
func Load(sources Sources) (*Node, error) {
	_, n, err := read(sources)
	return n, err
}

func read(sources Sources) (*settings, *Node, error) {
	s := newSettings()
	if sources.File != "" {
		if err := s.readFile(sources.File); err != nil {
			return nil, nil, fault{err: err}
		}
	}
	s.readEnviron(sources.Environ)
	if sources.Flags != nil {
		for key, value := range sources.Flags.Settings() {
			s.set(key, value, sources.Flags.flagOf(key))
		}
	}
	for i, override := range sources.Overrides {
		if key, value, ok := strings.Cut(override, "="); ok && strings.TrimSpace(key) != "" {
			s.set(key, value, "--override")
		} else {
			// It is not quoted, since it may be a stray password.
			s.note(fmt.Errorf("--override number %d is not of the form key=value", i+1))
		}
	}
	if sources.File != "" && s.standalone() {
		// More likely a file that was cut short than a wish for a new cluster.
		s.note(fmt.Errorf("%s holds none of Kafka's settings: give it at least process.roles and node.id, "+
			"or name no file to run a single node", sources.File))
	}
	n, err := s.node(sources.Environ)
	return s, n, err
}

// FromSettings is [Load] for settings that a program has made. Only a config provider sees the
// process's environment.
func FromSettings(given map[string]string) (*Node, error) {
	return settingsOf(given).node(os.Environ())
}

// standaloneSettings stand in for a configuration that says nothing.
var standaloneSettings = map[string]string{
	keyRoles:               "broker,controller",
	keyNodeID:              "1",
	keyVoters:              "1@localhost:9093",
	keyControllerListeners: "CONTROLLER",
	keyListeners:           "PLAINTEXT://:9092,CONTROLLER://localhost:9093",
	keyAdvertised:          "PLAINTEXT://localhost:9092",
}

// standalone reports whether nothing is set that Kafka would find in its properties file.
func (s *settings) standalone() bool {
	for key := range s.given {
		if key != keyClusterID && !strings.HasPrefix(key, ownPrefix) {
			return false
		}
	}
	return true
}

func (s *settings) node(environ []string) (*Node, error) {
	if s.standalone() {
		for key, value := range standaloneSettings {
			s.set(key, value, "the settings of a single node")
		}
	}
	s.dropIfHuge(keyProviders)
	s.resolveReferences(environ)
	for _, k := range keys {
		s.dropIfHuge(k.name)
	}
	n := &Node{Settings: make(map[string]string, len(s.given))}
	for key, setting := range s.given {
		n.Settings[key] = setting.value
	}

	// A step leaves out only the checks that rest on a key with a fault.
	s.refuseUnsupported()
	s.readPlainKeys(n)
	s.note(s.readRoles(n))
	s.note(s.readID(n))
	s.note(s.readQuorum(n))
	s.note(s.readListeners(n))
	s.note(s.readDirs(n))
	s.note(s.checkTimeouts(n))
	s.readHandlers(n)
	n.RackAwareReads = s.text(keyReplicaSelector) == rackAwareSelector
	s.checkValues()
	s.checkOrders()
	s.readSecurity(n)
	if len(s.faults) > 0 {
		s.blameMisspellings()
		return nil, s.refusal()
	}
	s.warnOfClosedListeners()
	n.UnknownKeys = s.warnOfUnhonoured()
	n.Warnings = s.warnings
	return n, nil
}

// maxValueBytes bounds the values that have an effect, and with them the time that checking takes.
const maxValueBytes = math.MaxInt16

func (s *settings) dropIfHuge(key string) {
	if size := len(s.text(key)); size > maxValueBytes {
		s.note(s.errorf(key, "the value has %d bytes, and the most allowed is %d", size, maxValueBytes))
		delete(s.given, key)
	}
}

// readPlainKeys fills in the fields that depend on one key each.
func (s *settings) readPlainKeys(n *Node) {
	for _, k := range keys {
		if k.read == nil || (!s.has(k.name) && k.fallback == "") {
			continue
		}
		value := k.fallback
		if s.has(k.name) {
			value = s.given[k.name].value
		}
		if want := k.read(n, value); want != "" {
			s.note(s.invalid(k.name, value, want))
		}
	}
}

func (s *settings) checkTimeouts(n *Node) error {
	// The interval is the broker's and the timeout the controller's. A node that has one role need not
	// know the other's value, so a default says nothing there.
	known := (n.Broker || s.has(keyHeartbeat)) && (n.Controller || s.has(keySession))
	if known && s.sound(keyHeartbeat, keySession) && n.HeartbeatInterval >= n.SessionTimeout {
		return fmt.Errorf("%s is %d, but must be less than %s, which is %d, or brokers would be fenced between heartbeats",
			s.name(keyHeartbeat), n.HeartbeatInterval.Milliseconds(), s.name(keySession), n.SessionTimeout.Milliseconds())
	}
	return nil
}
