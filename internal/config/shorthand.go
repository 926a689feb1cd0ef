package config

import (
	"cmp"
	"strconv"
	"strings"
)

// Shorthand describes a node in the few terms that the commands "controller", "broker" and "dev"
// and package balsatest need.
type Shorthand struct {
	ID  int32
	Dir string
	// Quorum is written as controller.quorum.voters is.
	Quorum string
	// Controller is the HOST:PORT of the controller listener, or "" if the node is no controller.
	Controller string
	// Listen is the HOST:PORT of the clients' listener, or "" if the node is no broker. Advertise, if
	// set, is what others dial in its place.
	Listen, Advertise string
	Rack              string
}

// Settings spells the node out under Kafka's keys.
func (s Shorthand) Settings() map[string]string {
	settings := map[string]string{
		"node.id":                   strconv.Itoa(int(s.ID)),
		"log.dirs":                  s.Dir,
		"controller.quorum.voters":  s.Quorum,
		"controller.listener.names": "CONTROLLER",
	}
	var roles, listeners []string
	if s.Listen != "" {
		roles, listeners = append(roles, "broker"), append(listeners, "PLAINTEXT://"+s.Listen)
		settings["advertised.listeners"] = "PLAINTEXT://" + cmp.Or(s.Advertise, s.Listen)
	}
	if s.Controller != "" {
		roles, listeners = append(roles, "controller"), append(listeners, "CONTROLLER://"+s.Controller)
	}
	settings["process.roles"], settings["listeners"] = strings.Join(roles, ","), strings.Join(listeners, ",")
	if s.Rack != "" {
		settings["broker.rack"] = s.Rack
	}
	return settings
}

// flagOf names the flag that one of the shorthand's settings comes from, for messages.
func (s Shorthand) flagOf(key string) string {
	listen := "--quorum"
	if s.Listen != "" {
		listen = "--listen"
	}
	if key == keyAdvertised && s.Advertise != "" {
		return "--advertise"
	}
	return map[string]string{
		keyNodeID: "--id", "log.dirs": "--dir", keyVoters: "--quorum", keyListeners: listen, keyAdvertised: listen, "broker.rack": "--rack",
	}[key]
}
