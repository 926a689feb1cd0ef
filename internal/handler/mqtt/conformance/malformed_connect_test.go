package conformance

import (
	"slices"
	"testing"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Section 3.1: a CONNECT that breaks the rules.

// owner is the client id that a bad CONNECT lays claim to.
func (s *scene) owner() mq.Options { return mq.Options{Version: s.version, ClientID: s.prefix} }

func connecting(change func(*mq.Options)) func(*scene) []byte {
	return func(s *scene) []byte {
		o := s.withWill(s.owner())
		change(&o)
		return o.Encode()
	}
}

func connectingWith(props ...mq.Prop) func(*scene) []byte {
	return connecting(func(o *mq.Options) { o.Props = props })
}

// connectFlags is a CONNECT with these flags beside that for a clean start, and these fields after its client id.
func connectFlags(flags byte, fields ...string) func(*scene) []byte {
	return func(s *scene) []byte {
		body := s.owner().Encode()[2:]
		body[7] |= flags
		for _, field := range fields {
			body = append(body, mq.String(field)...)
		}
		return mq.Frame(0x10, body)
	}
}

var badConnects = []badPacket{
	{"flags of the header", spec{v311: "MQTT-2.2.2-2", v5: "MQTT-2.1.3-1"}, malformed, flagged(0x11, connectFlags(0))},
	{"reserved flag", spec{v311: "MQTT-3.1.2-3 MQTT-3.1.4-1 MQTT-3.2.2-6", v5: "MQTT-3.1.2-3 MQTT-3.1.4-1"}, malformed, connectFlags(0x01)},
	{"will that is missing", spec{v311: "MQTT-3.1.2-9", v5: "MQTT-3.1.2-9"}, malformed, connectFlags(0x04)},
	{"will without its flag", spec{v311: "MQTT-3.1.2-11", v5: "MQTT-3.1.4-1"}, malformed, connectFlags(0, "topic", "payload")},
	{"QoS of no will", spec{v311: "MQTT-3.1.2-11 MQTT-3.1.2-13", v5: "MQTT-3.1.2-11"}, either, connectFlags(0x08)},
	{"retain of no will", spec{v311: "MQTT-3.1.2-11 MQTT-3.1.2-15", v5: "MQTT-3.1.2-13"}, either, connectFlags(0x20)},
	{"will at QoS 3", spec{v311: "MQTT-3.1.2-14", v5: "MQTT-3.1.2-12"}, malformed, connecting(func(o *mq.Options) { o.Will.QoS = 3 })},
	{"user without its flag", spec{v311: "MQTT-3.1.2-18", v5: "MQTT-3.1.2-16"}, malformed, connectFlags(0, user)},
	{"user that is missing", spec{v311: "MQTT-3.1.2-19", v5: "MQTT-3.1.2-17"}, malformed, connectFlags(0x80)},
	{"password without its flag", spec{v311: "MQTT-3.1.2-20", v5: "MQTT-3.1.2-18"}, malformed, connectFlags(0x80, user, password)},
	{"password that is missing", spec{v311: "MQTT-3.1.2-21", v5: "MQTT-3.1.2-19"}, malformed, connectFlags(0xC0, user)},
	{"password of no user", spec{v311: "MQTT-3.1.2-22"}, nil, connectFlags(0x40, password)},
	{"no client id", spec{v311: "MQTT-3.1.3-3", v5: "MQTT-3.1.3-3"}, malformed, func(s *scene) []byte {
		good := mq.Options{Version: s.version}.Encode()
		return mq.Frame(0x10, good[2:len(good)-2])
	}},
	{"client id that is not UTF-8", spec{v311: "MQTT-3.1.3-4", v5: "MQTT-3.1.3-4"}, []byte{0x81, 0x85}, connecting(func(o *mq.Options) { o.ClientID += "\xff" })},
	{"client id with a null", spec{v311: "MQTT-1.5.3-2", v5: "MQTT-1.5.4-2"}, []byte{0x81, 0x85}, connecting(func(o *mq.Options) { o.ClientID += "\x00" })},
	{"user that is not UTF-8", spec{v311: "MQTT-3.1.3-11", v5: "MQTT-3.1.3-12"}, malformed, connectFlags(0x80, "\xff")},
	{"will topic that is not UTF-8", spec{v311: "MQTT-3.1.3-10", v5: "MQTT-3.1.3-11"}, malformed, connecting(func(o *mq.Options) { o.Will.Topic += "\xff" })},
	{"will topic with a wildcard", spec{v311: "MQTT-4.7.1-1", v5: "MQTT-4.7.0-1"}, badTopic, connecting(func(o *mq.Options) { o.Will.Topic += "/#" })},
	{"empty will topic", spec{v311: "MQTT-4.7.3-1", v5: "MQTT-4.7.3-1"}, badTopic, connecting(func(o *mq.Options) { o.Will.Topic = "" })},
	{"will with an alias", spec{v5: "§2.2.2.2"}, malformed, connecting(func(o *mq.Options) { o.Will.Props = mq.Props{mq.Number(mq.TopicAlias, 1)} })},
	{"property of another packet", spec{v5: "§2.2.2.2"}, malformed, connectingWith(mq.Number(mq.WillDelay, 1))},
	{"repeated property", spec{v5: "§3.1.2.11.2"}, protocolError, connectingWith(mq.Number(mq.SessionExpiry, 1), mq.Number(mq.SessionExpiry, 1))},
	{"receive maximum zero", spec{v5: "§3.1.2.11.3"}, protocolError, connectingWith(mq.Number(mq.ReceiveMaximum, 0))},
	{"maximum packet size zero", spec{v5: "§3.1.2.11.4"}, protocolError, connectingWith(mq.Number(mq.MaximumPacketSize, 0))},
	{"response information 2", spec{v5: "§3.1.2.11.6"}, protocolError, connectingWith(mq.Number(mq.RequestResponseInfo, 2))},
	{"problem information 2", spec{v5: "§3.1.2.11.7"}, protocolError, connectingWith(mq.Number(mq.RequestProblemInfo, 2))},
	{"authentication data with no method", spec{v5: "§3.1.2.11.10"}, protocolError, connectingWith(mq.Text(mq.AuthData, "a"))},
}

// A bad CONNECT gets its reason under MQTT 5, and no answer under 3.1.1. Its will and what follows it are not published,
// and the client whose id it has stays connected.
func TestBadConnect(t *testing.T) {
	t.Parallel()
	for _, bad := range badConnects {
		t.Run(bad.name, func(t *testing.T) {
			check(t, bad.covers, func(s *scene) {
				owner, c := s.subscribed(s.owner(), 1), s.dial()
				c.Write(slices.Concat(bad.bytes(s), s.message(1, 9, "behind").Encode(s.version)))
				answer, answered := c.Read()
				s.False(answered && (!s.v5() || answer.Code == 0), "the server sent %v", answer)
				s.Empty(c.Drain())
				if s.v5() {
					s.oneOf(bad.codes, answer.Code)
				}
				s.only(owner)
			})
		})
	}
}
