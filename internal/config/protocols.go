package config

import (
	"slices"
	"strings"
)

const plaintext = "PLAINTEXT"

var securityProtocols = []string{plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}

// readProtocols finds the protocol of each listener in use: those that the node binds, and the one on which it dials
// controllers.
func (s *settings) readProtocols(n *Node, protocols map[string]string, bound endpoints, controllerNames []string) error {
	var inUse []string
	for _, e := range bound {
		inUse = append(inUse, e.name)
	}
	if len(controllerNames) > 0 {
		inUse, n.Security.ControllerListener = append(inUse, controllerNames[0]), controllerNames[0]
	}
	if n.HTTPListener != "" && protocols[HTTPListenerName] != "" {
		inUse = append(inUse, HTTPListenerName)
	}
	if n.ConsoleListener != "" && protocols[ConsoleListenerName] != "" {
		inUse = append(inUse, ConsoleListenerName)
	}

	for _, name := range inUse {
		key, protocol := keyProtocolMap, protocols[name]
		switch {
		case len(protocols) > 0: // only the map decides
		case slices.Contains(securityProtocols, name):
			key, protocol = keyListeners, name
		case slices.Contains(controllerNames, name):
			protocol = plaintext
		}
		if protocol == "" {
			return s.errorf(key, "it gives listener %s no protocol: add %[1]s:PLAINTEXT", name)
		}
		s.protocols[name] = protocol
	}
	return nil
}

func (s *settings) protocolMap() (map[string]string, error) {
	protocols := map[string]string{}
	for _, member := range s.list(keyProtocolMap) {
		name, protocol, _ := strings.Cut(strings.ToUpper(member), ":")
		name, protocol = strings.TrimSpace(name), strings.TrimSpace(protocol)
		if name == "" || !slices.Contains(securityProtocols, protocol) {
			return nil, s.invalid(keyProtocolMap, member,
				"NAME:PROTOCOL, with one of "+strings.Join(securityProtocols, ", "))
		}
		if earlier, repeated := protocols[name]; repeated && earlier != protocol {
			return nil, s.errorf(keyProtocolMap, "it gives %s both %s and %s: want one", name, earlier, protocol)
		}
		protocols[name] = protocol
	}
	return protocols, nil
}
