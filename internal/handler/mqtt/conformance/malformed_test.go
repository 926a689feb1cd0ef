package conformance

import (
	"slices"
	"testing"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Section 4.13 of 5.0, and 4.8 of 3.1.1: packets that break the rules.

// The reason codes that a bad packet may get. Where the specification names neither kind of error, or both, either will do.
var (
	malformed     = []byte{0x81}
	protocolError = []byte{0x82}
	either        = []byte{0x81, 0x82}
	badTopic      = []byte{0x81, 0x82, 0x90}
	badFilter     = []byte{0x81, 0x82, 0x8F}
)

type badPacket struct {
	name   string
	covers spec
	codes  []byte
	bytes  func(s *scene) []byte
}

func raw(bytes string) func(*scene) []byte { return func(*scene) []byte { return []byte(bytes) } }

func encoded(p mq.Packet) func(*scene) []byte {
	return func(s *scene) []byte { return p.Encode(s.version) }
}

// flagged is a good packet with another first byte.
func flagged(first byte, good func(*scene) []byte) func(*scene) []byte {
	return func(s *scene) []byte { return append([]byte{first}, good(s)[1:]...) }
}

func publishing(change func(*mq.Packet)) func(*scene) []byte {
	return func(s *scene) []byte {
		p := s.message(1, 1, "bad")
		change(&p)
		return p.Encode(s.version)
	}
}

func publishingTo(suffix string) func(*scene) []byte {
	return publishing(func(p *mq.Packet) { p.Topic += suffix })
}

func publishingWith(props ...mq.Prop) func(*scene) []byte {
	return publishing(func(p *mq.Packet) { p.Props = props })
}

// publishingProps is a PUBLISH that ends in these bytes, from the length of its properties on.
func publishingProps(bytes string) func(*scene) []byte {
	return func(s *scene) []byte { return mq.Frame(0x30, mq.String(s.topic("a")), []byte(bytes)) }
}

func subscribing(f mq.Filter, props ...mq.Prop) func(*scene) []byte {
	return encoded(mq.Packet{Type: mq.SUBSCRIBE, ID: 1, Filters: []mq.Filter{f}, Props: props})
}

func unsubscribing(filter string) func(*scene) []byte {
	return encoded(mq.Packet{Type: mq.UNSUBSCRIBE, ID: 1, Filters: []mq.Filter{{Filter: filter}}})
}

var plain = mq.Filter{Filter: "a"}

var badPackets = []badPacket{
	{"type zero", spec{v311: "MQTT-4.8.0-1", v5: "MQTT-4.13.1-1 MQTT-4.13.2-1"}, either, raw("\x00\x00")},
	{"type fifteen", spec{v311: "MQTT-4.8.0-1"}, nil, raw("\xf0\x00")},
	{"length of five bytes", spec{v311: "§2.2.3", v5: "§1.5.5"}, malformed, raw("\x30\xff\xff\xff\xff\x01")},
	{"padded length", spec{v5: "MQTT-1.5.5-1"}, malformed, raw("\xc0\x80\x00")},
	{"second CONNECT", spec{v311: "MQTT-3.1.0-2", v5: "MQTT-3.1.0-2 MQTT-3.2.0-2"}, protocolError, func(s *scene) []byte { return s.brief().Encode() }},
	{"CONNACK", spec{v311: "MQTT-4.8.0-1", v5: "MQTT-4.13.1-1"}, protocolError, func(s *scene) []byte {
		return mq.Frame(0x20, []byte{0, 0}, mq.Props{}.Encode(s.version))
	}},
	{"SUBACK", spec{v311: "MQTT-4.8.0-1", v5: "MQTT-4.13.1-1"}, protocolError, raw("\x90\x04\x00\x01\x00\x00")},
	{"PINGRESP", spec{v311: "MQTT-4.8.0-1", v5: "MQTT-4.13.1-1"}, protocolError, raw("\xd0\x00")},
	{"PINGREQ with a body", spec{v311: "§3.12", v5: "§3.12"}, malformed, raw("\xc0\x01\x00")},
	{"AUTH", spec{v5: "MQTT-4.12.0-7"}, protocolError, encoded(mq.Packet{Type: mq.AUTH, Code: 0x19, Props: mq.Props{mq.Text(mq.AuthMethod, "a")}})},

	{"flags of PUBACK", spec{v311: "MQTT-2.2.2-2", v5: "MQTT-2.1.3-1"}, malformed, raw("\x41\x02\x00\x01")},
	{"flags of PUBREC", spec{v311: "MQTT-2.2.2-2", v5: "MQTT-2.1.3-1"}, malformed, raw("\x52\x02\x00\x01")},
	{"flags of PUBREL", spec{v311: "MQTT-3.6.1-1", v5: "MQTT-3.6.1-1"}, malformed, raw("\x60\x02\x00\x01")},
	{"flags of PUBCOMP", spec{v311: "MQTT-2.2.2-2", v5: "MQTT-2.1.3-1"}, malformed, raw("\x78\x02\x00\x01")},
	{"flags of SUBSCRIBE", spec{v311: "MQTT-3.8.1-1", v5: "MQTT-3.8.1-1"}, malformed, flagged(0x80, subscribing(plain))},
	{"flags of UNSUBSCRIBE", spec{v311: "MQTT-3.10.1-1", v5: "MQTT-3.10.1-1"}, malformed, flagged(0xA3, unsubscribing("a"))},
	{"flags of PINGREQ", spec{v311: "MQTT-2.2.2-2", v5: "MQTT-2.1.3-1"}, malformed, raw("\xc4\x00")},
	{"flags of DISCONNECT", spec{v311: "MQTT-3.14.1-1", v5: "MQTT-3.14.1-1"}, malformed, raw("\xe1\x00")},
	{"flags of AUTH", spec{v5: "MQTT-3.15.1-1"}, malformed, raw("\xf1\x00")},

	{"QoS 3", spec{v311: "MQTT-3.3.1-4", v5: "MQTT-3.3.1-4"}, malformed, publishing(func(p *mq.Packet) { p.QoS = 3 })},
	{"DUP at QoS 0", spec{v311: "MQTT-3.3.1-2", v5: "MQTT-3.3.1-2"}, either, publishing(func(p *mq.Packet) { p.QoS, p.Dup = 0, true })},
	{"PUBLISH with id zero", spec{v311: "MQTT-2.3.1-1", v5: "MQTT-2.2.1-3"}, either, publishing(func(p *mq.Packet) { p.ID = 0 })},
	{"PUBLISH with no id", spec{v311: "MQTT-2.3.1-1", v5: "MQTT-2.2.1-3"}, malformed, raw("\x32\x03\x00\x01a")},
	{"topic past the end", spec{v311: "MQTT-3.3.2-1", v5: "MQTT-3.3.2-1"}, malformed, raw("\x30\x03\x00\x09a")},
	{"empty topic", spec{v311: "MQTT-4.7.3-1", v5: "MQTT-4.7.3-1"}, protocolError, publishing(func(p *mq.Packet) { p.Topic = "" })},
	{"topic with a plus", spec{v311: "MQTT-3.3.2-2 MQTT-4.7.1-1", v5: "MQTT-3.3.2-2 MQTT-4.7.0-1"}, badTopic, publishingTo("/+")},
	{"topic with a hash", spec{v311: "MQTT-3.3.2-2 MQTT-4.7.1-1", v5: "MQTT-3.3.2-2 MQTT-4.7.0-1"}, badTopic, publishingTo("#")},
	{"topic with a null", spec{v311: "MQTT-1.5.3-2 MQTT-4.7.3-2", v5: "MQTT-1.5.4-2 MQTT-4.7.3-2"}, malformed, publishingTo("\x00")},
	{"topic with a surrogate", spec{v311: "MQTT-1.5.3-1", v5: "MQTT-1.5.4-1"}, malformed, publishingTo("\xed\xa0\x80")},
	{"topic with a padded character", spec{v311: "MQTT-1.5.3-1", v5: "MQTT-1.5.4-1"}, malformed, publishingTo("\xc0\xaf")},
	{"topic with half a character", spec{v311: "MQTT-1.5.3-1", v5: "MQTT-1.5.4-1"}, malformed, publishingTo("\xe2\x82")},

	{"no length of properties", spec{v5: "MQTT-2.2.2-1"}, malformed, publishingProps("")},
	{"properties past the end", spec{v5: "§2.2.2"}, malformed, publishingProps("\x09\x01\x00")},
	{"property past its block", spec{v5: "§2.2.2"}, malformed, publishingProps("\x02\x02\x00\x00\x00\x09")},
	{"padded length of properties", spec{v5: "MQTT-1.5.5-1"}, malformed, publishingProps("\x80\x00")},
	{"unknown property", spec{v5: "§2.2.2.2"}, malformed, publishingProps("\x02\x7f\x00")},
	{"property of another packet", spec{v5: "§2.2.2.2"}, malformed, publishingWith(mq.Number(mq.SessionExpiry, 1))},
	{"repeated property", spec{v5: "§3.3.2.3.9"}, protocolError, publishingWith(mq.Text(mq.ContentType, "a"), mq.Text(mq.ContentType, "a"))},
	{"bad name of a user property", spec{v5: "MQTT-1.5.7-1"}, malformed, publishingWith(mq.User("\xff", "a"))},
	{"bad value of a user property", spec{v5: "MQTT-1.5.7-1"}, malformed, publishingWith(mq.User("a", "\x00"))},
	{"bad content type", spec{v5: "MQTT-3.3.2-19"}, malformed, publishingWith(mq.Text(mq.ContentType, "\xff"))},
	{"bad response topic", spec{v5: "MQTT-3.3.2-13"}, malformed, publishingWith(mq.Text(mq.ResponseTopic, "\xff"))},
	{"wildcard in the response topic", spec{v5: "MQTT-3.3.2-14"}, badTopic, publishingWith(mq.Text(mq.ResponseTopic, "a/#"))},
	{"alias zero", spec{v5: "MQTT-3.3.2-8"}, []byte{0x94}, publishingWith(mq.Number(mq.TopicAlias, 0))},
	{"PUBLISH with a subscription identifier", spec{v5: "MQTT-3.3.4-6"}, either, publishingWith(mq.Number(mq.SubscriptionID, 1))},

	{"short PUBACK", spec{v311: "§3.4.1", v5: "§3.4.1"}, malformed, raw("\x40\x01\x00")},
	{"long PUBREL", spec{v311: "§3.6.1", v5: "§3.6.1"}, malformed, raw("\x62\x05\x00\x01\x00\x00\x00")},
	{"code of PUBACK", spec{v5: "MQTT-3.4.2-1"}, either, encoded(mq.Packet{Type: mq.PUBACK, ID: 1, Code: 0x92})},
	{"code of PUBREC", spec{v5: "MQTT-3.5.2-1"}, either, encoded(mq.Packet{Type: mq.PUBREC, ID: 1, Code: 0x01})},
	{"code of PUBREL", spec{v5: "MQTT-3.6.2-1"}, either, encoded(mq.Packet{Type: mq.PUBREL, ID: 1, Code: 0x80})},
	{"code of PUBCOMP", spec{v5: "MQTT-3.7.2-1"}, either, encoded(mq.Packet{Type: mq.PUBCOMP, ID: 1, Code: 0x10})},
	{"code of DISCONNECT", spec{v5: "MQTT-3.14.2-1"}, either, encoded(mq.Packet{Type: mq.DISCONNECT, Code: 0x01})},

	{"SUBSCRIBE with id zero", spec{v311: "MQTT-2.3.1-1", v5: "MQTT-2.2.1-3"}, either, encoded(mq.Packet{Type: mq.SUBSCRIBE, Filters: []mq.Filter{plain}})},
	{"SUBSCRIBE to nothing", spec{v311: "MQTT-3.8.3-3", v5: "MQTT-3.8.3-2"}, protocolError, encoded(mq.Packet{Type: mq.SUBSCRIBE, ID: 1})},
	{"SUBSCRIBE with no options", spec{v311: "§3.8.3", v5: "§3.8.3"}, malformed, flagged(0x82, unsubscribing("a"))},
	{"SUBSCRIBE at QoS 3", spec{v311: "MQTT-3.8.3-4", v5: "§3.8.3.1"}, protocolError, subscribing(mq.Filter{Filter: "a", QoS: 3})},
	{"options of MQTT 5", spec{v311: "MQTT-3.8.3-4"}, nil, subscribing(mq.Filter{Filter: "a", NoLocal: true})},
	{"reserved options", spec{v311: "MQTT-3.8.3-4", v5: "MQTT-3.8.3-5"}, malformed, subscribing(mq.Filter{Filter: "a", RetainHandling: 4})},
	{"retain handling 3", spec{v5: "§3.8.3.1"}, protocolError, subscribing(mq.Filter{Filter: "a", RetainHandling: 3})},
	{"subscription identifier zero", spec{v5: "§3.8.2.1.2"}, protocolError, subscribing(plain, mq.Number(mq.SubscriptionID, 0))},
	{"two subscription identifiers", spec{v5: "§3.8.2.1.2"}, protocolError, subscribing(plain, mq.Number(mq.SubscriptionID, 1), mq.Number(mq.SubscriptionID, 2))},
	{"shared and not local", spec{v5: "MQTT-3.8.3-4"}, []byte{0x82, 0x9E}, subscribing(mq.Filter{Filter: "$share/g/a", NoLocal: true})},
	{"filter that is not UTF-8", spec{v311: "MQTT-3.8.3-1", v5: "MQTT-3.8.3-1"}, malformed, subscribing(mq.Filter{Filter: "\xff"})},
	{"filter with a null", spec{v311: "MQTT-4.7.3-2", v5: "MQTT-4.7.3-2"}, malformed, subscribing(mq.Filter{Filter: "a\x00"})},
	{"empty filter", spec{v311: "MQTT-4.7.3-1", v5: "MQTT-4.7.3-1"}, badFilter, subscribing(mq.Filter{})},
	{"hash before the end", spec{v311: "MQTT-4.7.1-2", v5: "MQTT-4.7.1-1"}, badFilter, subscribing(mq.Filter{Filter: "a/#/b"})},
	{"hash within a level", spec{v311: "MQTT-4.7.1-2", v5: "MQTT-4.7.1-1"}, badFilter, subscribing(mq.Filter{Filter: "a#"})},
	{"plus within a level", spec{v311: "MQTT-4.7.1-3", v5: "MQTT-4.7.1-2"}, badFilter, subscribing(mq.Filter{Filter: "a/+b"})},

	{"UNSUBSCRIBE with id zero", spec{v311: "MQTT-2.3.1-1", v5: "MQTT-2.2.1-3"}, either, encoded(mq.Packet{Type: mq.UNSUBSCRIBE, Filters: []mq.Filter{plain}})},
	{"UNSUBSCRIBE from nothing", spec{v311: "MQTT-3.10.3-2", v5: "MQTT-3.10.3-2"}, protocolError, encoded(mq.Packet{Type: mq.UNSUBSCRIBE, ID: 1})},
	{"UNSUBSCRIBE that is not UTF-8", spec{v311: "MQTT-3.10.3-1", v5: "MQTT-3.10.3-1"}, malformed, unsubscribing("\xff")},
	{"UNSUBSCRIBE from an empty filter", spec{v311: "MQTT-4.7.3-1", v5: "MQTT-4.7.3-1"}, badFilter, unsubscribing("")},
}

// A bad packet ends its connection, as a failure would, and does no more: neither it nor what follows has an effect,
// its session lasts, and other clients are served.
func TestBadPacket(t *testing.T) {
	t.Parallel()
	for _, bad := range badPackets {
		t.Run(bad.name, func(t *testing.T) {
			check(t, bad.covers, func(s *scene) {
				bystander, o := s.watcher(), s.lasting()
				first := s.withWill(o)
				c := s.connect(first)
				c.Write(slices.Concat(bad.bytes(s), s.message(1, 9, "behind").Encode(s.version)))
				s.closed(c, bad.codes...)
				bystander.ExpectMessage(first.Will.Topic, first.Will.Payload)
				s.resume(o)
				s.only(bystander)
			})
		})
	}
}

func TestDisconnectCannotMakeABriefSessionLast(t *testing.T) {
	check(t, spec{v5: "§3.14.2.2.2"}, func(s *scene) {
		o := s.brief()
		c := s.connect(o)
		c.Send(mq.Packet{Type: mq.DISCONNECT, Props: mq.Props{mq.Number(mq.SessionExpiry, 3600)}})
		s.closed(c, protocolError...)
		o.Resume = true
		s.False(s.connect(o).Connack.SessionPresent)
	})
}

func TestPacketCutShortIsNotPublished(t *testing.T) {
	check(t, spec{v311: "§2.2.3", v5: "§2.1.4"}, func(s *scene) {
		watcher, o := s.watcher(), s.withWill(s.brief())
		c, whole := s.connect(o), s.message(0, 0, "cut short").Encode(s.version)
		c.Write(whole[:len(whole)-1])
		s.only(watcher)
		c.Close()
		watcher.ExpectMessage(o.Will.Topic, o.Will.Payload)
		s.only(watcher)
	})
}
