package config

import (
	"fmt"
	"slices"
)

// webListenerNames are those that speak HTTP alone.
var webListenerNames = []string{HTTPListenerName, ConsoleListenerName}

// ConsoleNeedsLogin reports whether the node has a secured listener for Kafka's clients or for other nodes.
func (n *Node) ConsoleNeedsLogin() bool {
	for name := range n.Security.Guards {
		if !slices.Contains(webListenerNames, name) {
			return true
		}
	}
	return false
}

func (n *Node) consoleExposures() []string {
	switch guard := n.Security.Guards[ConsoleListenerName]; {
	case n.ConsoleListener == "", IsLoopback(n.ConsoleListener), guard.HasTLS() && guard.TLS.Identifies():
	case !n.ConsoleNeedsLogin():
		return []string{fmt.Sprintf("the console shows metadata and records at %s, beyond loopback, without authentication: "+
			"secure the node's listeners, or keep it on a trusted network", n.ConsoleListener)}
	case !guard.HasTLS():
		return []string{fmt.Sprintf("the console takes passwords at %s in the clear: add %s:SSL to %s",
			n.ConsoleListener, ConsoleListenerName, keyProtocolMap)}
	}
	return nil
}
