package config

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/balsa/balsa/internal/vfs"
)

const (
	keyHandlers   = "balsa.protocols"
	keyHandlerDir = "balsa.protocols.dir"
	// handlerPrefix is followed by a protocol's name, a dot, and one of its handler's keys.
	handlerPrefix = "balsa.protocol."

	// KafkaProtocol is that of the one handler that a controller runs too.
	KafkaProtocol = "kafka"
	// MQTTProtocol is that of the other handler that is built in.
	MQTTProtocol = "mqtt"
	// DefaultMQTTListeners is the default of its key "listeners".
	DefaultMQTTListeners = "MQTT://:1883"
)

var handlerKey = regexp.MustCompile(`^` + regexp.QuoteMeta(handlerPrefix) + `([a-z][a-z0-9-]{0,31})\.([\w.-]{1,128})$`)

// OnlyForBrokers reports whether a key is one of balsa's that a controller would warn of.
func OnlyForBrokers(key string) bool {
	return key == keyHandlers || key == keyHandlerDir || strings.HasPrefix(key, handlerPrefix) || strings.HasPrefix(key, workerPrefix)
}

// readHandlers needs the roles.
func (s *settings) readHandlers(n *Node) {
	n.Protocols = []string{KafkaProtocol}
	if !n.Broker {
		s.overrule(keyHandlers, "this node is no broker")
		s.overrule(keyHandlerDir, "this node is no broker")
		return
	}
	if names := members(strings.ToLower(s.text(keyHandlers))); len(names) > 0 {
		n.Protocols = names
	}
	for _, name := range n.Protocols {
		if parts := handlerKey.FindStringSubmatch(handlerPrefix + name + ".key"); parts == nil || parts[1] != name {
			s.note(s.invalid(keyHandlers, name, "names of at most 32 letters, digits and dashes, with commas between them"))
		}
	}
	if !slices.Contains(n.Protocols, KafkaProtocol) {
		s.warnf("%s leaves out kafka, so this broker does not serve Kafka's clients, nor the balsa commands that are such clients", s.name(keyHandlers))
	}
	if dir := s.text(keyHandlerDir); dir != "" {
		var err error
		if n.ProtocolDir, err = filepath.Abs(dir); err != nil {
			s.note(s.errorf(keyHandlerDir, "%w", err))
		}
	}
	s.handlers = n.Protocols
	protocols, _ := s.protocolMap()
	for _, name := range listenerNamesIn(s.mqttListeners()) {
		if name = strings.ToUpper(name); protocols[name] == "SSL" { // so that its keys are checked, and count as used
			scope{s, name}.readGuard(listenerUse{protocol: "SSL", bound: true}, nil)
		}
	}
}

// mqttListeners is "" on a node that has none. It needs readHandlers.
func (s *settings) mqttListeners() string {
	if !slices.Contains(s.handlers, MQTTProtocol) {
		return ""
	}
	return cmp.Or(s.text(handlerPrefix+MQTTProtocol+".listeners"), DefaultMQTTListeners)
}

// FileShares returns how the node divides the files that it may have open.
func (n *Node) FileShares() vfs.Shares {
	return vfs.ShareFiles(slices.Contains(n.Protocols, MQTTProtocol))
}

// HandlerSettings returns the settings of one protocol's handler, without their prefix.
func (n *Node) HandlerSettings(protocol string) map[string]string {
	own := map[string]string{}
	for key, value := range n.Settings {
		if parts := handlerKey.FindStringSubmatch(key); parts != nil && parts[1] == protocol {
			own[parts[2]] = value
		}
	}
	return own
}

// whyNotForHandler is whyIgnored for a handler's key.
func (s *settings) whyNotForHandler(key string) (why reason, ignored bool) {
	if name := handlerKey.FindStringSubmatch(key)[1]; slices.Contains(s.handlers, name) {
		return reason{}, false
	}
	return noHandler, true
}
