package packet

import (
	"math"
	"slices"
	"strings"

	"github.com/balsa/balsa/internal/mqtt/topics"
)

// The reasons that a client may give.
var (
	publishReasons    = []Reason{0x00, 0x10, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99}
	releaseReasons    = []Reason{0x00, 0x92}
	disconnectReasons = []Reason{0x00, 0x04, 0x80, 0x81, 0x82, 0x83, 0x90, 0x93, 0x94, 0x95, 0x96, 0x97, 0x98, 0x99}
)

// maxFilters bounds those of one packet.
const maxFilters = 1000

func (f *fields) packet(kind Type, flags byte) Packet {
	switch kind {
	case TypeConnect:
		return f.connect()
	case TypePublish:
		return f.publish(flags)
	case TypePuback, TypePubrec:
		return Ack{kind, f.id(), f.ending(publishReasons, nil)}
	case TypePubrel, TypePubcomp:
		return Ack{kind, f.id(), f.ending(releaseReasons, nil)}
	case TypeSubscribe:
		return f.subscribe()
	case TypeUnsubscribe:
		return f.unsubscribe()
	case TypePingreq:
		return Ping{}
	case TypeDisconnect:
		d := new(Disconnect)
		d.Reason = f.ending(disconnectReasons, &d.SessionExpirySeconds)
		return d
	case TypeAuth:
		f.refuse(true, ProtocolError, "no authentication method has been agreed on")
	default:
		f.refuse(true, ProtocolError, "only a server sends that")
	}
	return nil
}

// ending is a reason and properties, both of which may be left out. Only a DISCONNECT has somewhere to put an expiry.
func (f *fields) ending(allowed []Reason, expiry **uint32) Reason {
	if f.version < V5 || len(f.rest) == 0 {
		return Success
	}
	reason := Reason(f.u8())
	if f.refuse(!slices.Contains(allowed, reason), ProtocolError, "its reason code is none that a client may give here"); len(f.rest) == 0 {
		return reason
	}
	f.properties(func(id property) bool {
		switch {
		case id == reasonString:
			f.text()
		case id == sessionExpiry && expiry != nil:
			*expiry = new(f.u32())
		default:
			return false
		}
		return true
	})
	return reason
}

func (f *fields) connect() *Connect {
	name, level := f.text(), Version(f.u8())
	f.refuse(name != "MQTT" && name != "MQIsdp", ProtocolError, "its protocol is not MQTT")
	if f.refuse(name != "MQTT" || level != V3 && level != V5, UnsupportedVersion, "its version is neither 3.1.1 nor 5"); f.fault != nil {
		return nil
	}
	f.version = level
	flags := f.u8()
	hasWill, willQoS, willRetain, hasPassword, hasUser := flags&4 != 0, flags>>3&3, flags&32 != 0, flags&64 != 0, flags&128 != 0
	f.refuse(flags&1 != 0 || willQoS == 3, Malformed, "its reserved flag is set, or its will has QoS 3")
	f.refuse(!hasWill && (willQoS > 0 || willRetain), Malformed, "it has a will's flags, and no will")
	f.refuse(level == V3 && hasPassword && !hasUser, Malformed, "it has a password, and no user")
	c := &Connect{CleanStart: flags&2 != 0, KeepAliveSeconds: f.u16(), ReceiveMaximum: math.MaxUint16, MaximumPacketBytes: math.MaxUint32}
	if f.connectProperties(c); level == V3 && !c.CleanStart {
		c.SessionExpirySeconds = Never
	}
	if c.ClientID = f.text(); hasWill {
		c.Will = &Message{QoS: willQoS, Retain: willRetain}
		c.Will.User = f.properties(func(id property) bool {
			if id == willDelay {
				c.WillDelaySeconds = f.u32()
			}
			return id == willDelay || f.messageProperty(id, c.Will)
		})
		c.Will.Topic, c.Will.Payload = f.checked(f.text(), topics.CheckName, BadTopicName, "its will's topic"), f.bytes()
	}
	if hasUser {
		c.User = new(f.text())
	}
	if hasPassword {
		c.Password = f.bytes()
	}
	f.refuse(level == V3 && c.ClientID == "" && !c.CleanStart && len(f.rest) == 0, BadClientID, "a session that is to last needs a client id")
	return c
}

func (f *fields) connectProperties(c *Connect) {
	hasAuthData := false
	f.properties(func(id property) bool {
		switch id {
		case sessionExpiry:
			c.SessionExpirySeconds = f.u32()
		case receiveMaximum:
			c.ReceiveMaximum = f.u16()
		case maximumPacketSize:
			c.MaximumPacketBytes = f.u32()
		case aliasMaximum:
			c.AliasMaximum = f.u16()
		case requestResponseInfo, requestProblems: // a server is free to give neither, and only a CONNACK or a DISCONNECT has a reason in words
			f.truth()
		case authMethod:
			c.AuthMethod = new(f.text())
		case authData:
			hasAuthData = f.bytes() != nil
		default:
			return false
		}
		return true
	})
	f.refuse(c.ReceiveMaximum == 0 || c.MaximumPacketBytes == 0, ProtocolError, "its receive maximum or its maximum packet size is 0")
	f.refuse(hasAuthData && c.AuthMethod == nil, ProtocolError, "it has authentication data, and no method")
}

func (f *fields) checked(text string, check func(string) error, reason Reason, what string) string {
	if err := check(text); err != nil {
		f.refuse(true, reason, what+" is not valid: "+err.Error())
	}
	return text
}

func (f *fields) messageProperty(id property, m *Message) bool {
	switch id {
	case payloadFormat:
		m.IsText = f.truth()
	case messageExpiry:
		m.ExpirySeconds = new(f.u32())
	case contentType:
		m.ContentType = new(f.text())
	case responseTopic:
		m.ResponseTopic = f.checked(f.text(), topics.CheckName, ProtocolError, "its response topic")
	case correlationData:
		m.Correlation = f.bytes()
	default:
		return false
	}
	return true
}

func (f *fields) publish(flags byte) *Publish {
	p := &Publish{Message: Message{QoS: flags >> 1 & 3, Retain: flags&1 != 0}, Duplicate: flags&8 != 0}
	f.refuse(p.QoS == 3, Malformed, "it has QoS 3")
	f.refuse(p.QoS == 0 && p.Duplicate, Malformed, "it is a duplicate, with QoS 0")
	if p.Topic = f.text(); p.QoS > 0 {
		p.ID = f.id()
	}
	p.User = f.properties(func(id property) bool {
		if f.refuse(id == subscriptionID, ProtocolError, "only a server's has a subscription identifier"); id == topicAlias {
			p.Alias = f.u16()
			f.refuse(p.Alias == 0, BadTopicAlias, "its topic alias is 0")
		}
		return id == topicAlias || f.messageProperty(id, &p.Message)
	})
	if f.refuse(p.Topic == "" && p.Alias == 0, ProtocolError, "it has neither a topic nor an alias"); p.Topic != "" {
		f.checked(p.Topic, topics.CheckName, BadTopicName, "its topic")
	}
	p.Payload = f.take(len(f.rest))
	return p
}

// filters reads them to the end of the packet, each with a function that takes what follows it.
func (f *fields) filters(each func(text string)) {
	f.refuse(len(f.rest) == 0, ProtocolError, "it has no filter")
	for count := 1; len(f.rest) > 0; count++ {
		each(f.checked(f.text(), topics.CheckFilter, Malformed, "a filter"))
		f.refuse(count > maxFilters, TooLarge, "it has too many filters")
	}
}

func (f *fields) subscribe() *Subscribe {
	s := &Subscribe{ID: f.id()}
	f.properties(func(id property) bool {
		if id == subscriptionID {
			s.SubscriptionID = f.varint()
			f.refuse(s.SubscriptionID == 0, ProtocolError, "its subscription identifier is 0")
		}
		return id == subscriptionID
	})
	f.filters(func(text string) {
		options := f.u8()
		filter := Filter{text, options & 3, options&4 != 0, options&8 != 0, RetainHandling(options >> 4 & 3)}
		f.refuse(options >= 64 || f.version == V3 && options > 2, Malformed, "a filter's options have reserved bits")
		f.refuse(filter.QoS == 3 || filter.RetainHandling > NotAtAll, ProtocolError, "a filter's QoS or retain handling is 3")
		f.refuse(filter.NoLocal && strings.HasPrefix(text, "$share/"), ProtocolError, "a shared subscription has no local set")
		s.Filters = append(s.Filters, filter)
	})
	return s
}

func (f *fields) unsubscribe() *Unsubscribe {
	u := &Unsubscribe{ID: f.id()}
	f.properties(func(property) bool { return false })
	f.filters(func(text string) { u.Filters = append(u.Filters, text) })
	return u
}
