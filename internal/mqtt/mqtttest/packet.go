package mqtttest

import (
	"fmt"
	"strings"
)

// Version is the protocol level of a CONNECT.
type Version byte

// The versions of MQTT.
const (
	V311 Version = 4
	V5   Version = 5
)

func (v Version) String() string {
	switch v {
	case V311:
		return "3.1.1"
	case V5:
		return "5.0"
	}
	return fmt.Sprintf("level %d", byte(v))
}

// Type is the upper half of a packet's first byte.
type Type byte

// The types of packet.
const (
	CONNECT Type = iota + 1
	CONNACK
	PUBLISH
	PUBACK
	PUBREC
	PUBREL
	PUBCOMP
	SUBSCRIBE
	SUBACK
	UNSUBSCRIBE
	UNSUBACK
	PINGREQ
	PINGRESP
	DISCONNECT
	AUTH
)

var typeNames = strings.Fields(`reserved CONNECT CONNACK PUBLISH PUBACK PUBREC PUBREL PUBCOMP
	SUBSCRIBE SUBACK UNSUBSCRIBE UNSUBACK PINGREQ PINGRESP DISCONNECT AUTH`)

func (t Type) String() string { return typeNames[t&15] }

// flags returns the lower half of the first byte, which is fixed for all types but PUBLISH.
func (t Type) flags() byte {
	if t == PUBREL || t == SUBSCRIBE || t == UNSUBSCRIBE {
		return 2
	}
	return 0
}

// Packet is any packet but CONNECT, for which there is Options. Each type uses the fields that it has on the wire.
type Packet struct {
	Type Type
	ID   uint16
	// Code is the reason code, or a 3.1.1 CONNACK's return code.
	Code byte
	// Props are left out when a packet is encoded for 3.1.1.
	Props Props

	Topic, Payload string
	QoS            byte
	Retain, Dup    bool

	SessionPresent bool
	// Filters are those of a SUBSCRIBE or UNSUBSCRIBE, and Codes the answers to them.
	Filters []Filter
	Codes   []byte

	// Bytes is a received packet as it was on the wire.
	Bytes []byte
}

func (p Packet) String() string {
	if p.Type == PUBLISH {
		return fmt.Sprintf("PUBLISH %.80q %.80q [%s]", p.Topic, p.Payload, hex(p.Bytes))
	}
	reason, _ := p.Props.Get(ReasonString)
	return strings.TrimSpace(fmt.Sprintf("%v [%s] %s", p.Type, hex(p.Bytes), reason.Text))
}

// hex shows the start of some bytes.
func hex(b []byte) string {
	const shown = 64
	if len(b) > shown {
		return fmt.Sprintf("% x … of %d bytes", b[:shown], len(b))
	}
	return fmt.Sprintf("% x", b)
}

// Filter is a topic filter with its subscription options.
type Filter struct {
	Filter                     string
	QoS, RetainHandling        byte
	NoLocal, RetainAsPublished bool
}

// Options are the contents of a CONNECT.
type Options struct {
	// Version is V5 if it is zero.
	Version  Version
	ClientID string
	// Resume clears the flag for a clean session or start.
	Resume bool
	// Expiry is the session's, in seconds. Under MQTT 5 a session ends with its connection if this is zero.
	Expiry    uint32
	KeepAlive uint16
	// User and Password are sent unless they are empty.
	User, Password string
	// Will has a Topic, and may have a Payload, QoS, Retain and Props.
	Will  *Packet
	Props Props
}

func (o Options) version() Version {
	if o.Version == 0 {
		return V5
	}
	return o.Version
}
