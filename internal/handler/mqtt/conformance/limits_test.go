package conformance

import (
	"strings"
	"testing"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Sections 3.1.2.11 and 4.9: the limits that MQTT 5 lets each side set. The client fails a test at any packet beyond its own.

func TestServerKeepsToReceiveMaximum(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.4-9 MQTT-3.3.4-10 MQTT-4.9.0-1 MQTT-4.9.0-2 MQTT-4.9.0-3"}, func(s *scene) {
		c, witness := s.subscribed(s.brief(mq.Number(mq.ReceiveMaximum, 2)), 2), s.watcher()
		s.publish(2, "a")
		s.publish(1, "b", "c", "d", "e")
		s.only(witness, "a", "b", "c", "d", "e")
		a, b := c.Expect(mq.PUBLISH), c.Expect(mq.PUBLISH)
		// All else is served while the quota is used up, and a PUBREC gives none back.
		c.Request(mq.Packet{Type: mq.PUBREC, ID: a.ID}, mq.PUBREL)
		c.Subscribe(s.topic("other"), 1)
		c.Unsubscribe(s.topic("other"))
		c.Publish(s.unique(), "", 1)
		c.Publish(s.unique(), "", 2)
		c.Ping()
		c.Send(mq.Packet{Type: mq.PUBCOMP, ID: a.ID})
		third := c.Expect(mq.PUBLISH)
		s.Equal("c", third.Payload)
		c.Publish(s.unique(), "", 1)
		c.Acknowledge(b)
		c.Acknowledge(third)
		s.only(c, "d", "e")
	})
}

func TestReceiveMaximumHoldsForResentAndRetainedMessages(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.4-9 MQTT-4.9.0-1"}, func(s *scene) {
		o, names := s.lasting(), []string{"a", "b", "c"}
		c := s.subscribed(o, 1)
		for _, name := range names {
			s.retain(name, name, 1)
			c.Expect(mq.PUBLISH)
		}
		c.Disconnect()
		o.Props = mq.Props{mq.Number(mq.ReceiveMaximum, 1)}
		for _, c := range []*mq.Client{s.resume(o), s.subscribed(s.brief(o.Props...), 1)} {
			var got []string
			for range names {
				p := c.Expect(mq.PUBLISH)
				c.Publish(s.unique(), "", 1)
				c.Acknowledge(p)
				got = append(got, p.Payload)
			}
			s.ElementsMatch(names, got)
		}
	})
}

func TestClientOverReceiveMaximumIsDropped(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.4-7"}, func(s *scene) {
		c := s.publisher()
		most := uint16(c.Connack.Props.NumberOr(mq.ReceiveMaximum, 0))
		s.NotZero(most)
		var messages []mq.Packet
		for id := range most {
			messages = append(messages, s.message(2, id+1, ""))
		}
		c.Send(messages...)
		for range most {
			s.Less(c.Expect(mq.PUBREC).Code, byte(0x80))
		}
		c.Send(s.message(2, most+1, ""))
		s.closed(c, 0x93)
	})
}

func TestClientOverMaximumPacketSizeIsDropped(t *testing.T) {
	check(t, spec{v5: "MQTT-3.2.2-15"}, func(s *scene) {
		c := s.publisher()
		most := int(c.Connack.Props.NumberOr(mq.MaximumPacketSize, 0))
		s.NotZero(most)
		// The length takes three bytes at this size, where it takes one for the empty message.
		room := most - len(s.message(1, 1, "").Encode(s.version)) - 2
		if *onMosquitto {
			room += 3 // which leaves those three out of its count
		}
		c.Send(s.message(1, 1, strings.Repeat("x", room+1)))
		s.closed(c, 0x95)
	})
}

func TestMessageTooLargeForAClientCountsAsSent(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.2-24 MQTT-3.1.2-25"}, func(s *scene) {
		const most = 100
		watcher, o := s.watcher(), s.lasting(mq.Number(mq.MaximumPacketSize, most), mq.Number(mq.ReceiveMaximum, 1))
		s.retain("a", strings.Repeat("x", most), 1)
		watcher.Receive()
		c := s.subscribed(o, 2)
		for qos := range byte(3) {
			fits := strings.Repeat("x", most-len(s.message(qos, 1, "").Encode(s.version)))
			s.publish(qos, fits+"x", fits)
			s.Len(c.ExpectMessage(s.topic("a"), fits).Bytes, most)
			s.only(watcher, fits+"x", fits)
		}
		c.Disconnect()
		o.Props = nil
		s.idle(s.resume(o))
	})
}

// provoke draws from the server each acknowledgement that it might want to explain.
func (s *scene) provoke(c *mq.Client) []mq.Packet {
	s.Helper()
	forbidden := []mq.Filter{{Filter: locked + s.prefix}}
	c.Subscribe(s.topic("a"), 2)
	s.publish(2, "m")
	return []mq.Packet{
		c.Request(mq.Packet{Type: mq.PUBREC, ID: c.Expect(mq.PUBLISH).ID}, mq.PUBREL),
		c.TryPublish(mq.Packet{Topic: locked + s.prefix, QoS: 1}),
		c.TryPublish(mq.Packet{Topic: locked + s.prefix, QoS: 2}),
		c.Request(mq.Packet{Type: mq.PUBREL}, mq.PUBCOMP),
		c.Request(mq.Packet{Type: mq.SUBSCRIBE, Filters: forbidden}, mq.SUBACK),
		c.Request(mq.Packet{Type: mq.UNSUBSCRIBE, Filters: forbidden}, mq.UNSUBACK),
	}
}

func TestNoExplanationsForAClientThatDeclinesThem(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.2-29"}, func(s *scene) {
		for _, p := range s.provoke(s.connect(s.brief(mq.Number(mq.RequestProblemInfo, 0)))) {
			s.Empty(p.Props, "%v", p)
		}
	})
}

func TestExplanationsGiveWayToMaximumPacketSize(t *testing.T) {
	check(t, spec{
		v5: "MQTT-3.4.2-2 MQTT-3.4.2-3 MQTT-3.5.2-2 MQTT-3.5.2-3 MQTT-3.6.2-2 MQTT-3.6.2-3 MQTT-3.7.2-2 MQTT-3.7.2-3 MQTT-3.9.2-1 MQTT-3.9.2-2 MQTT-3.11.2-1 MQTT-3.11.2-2 MQTT-3.14.2-3 MQTT-3.14.2-4",
	}, func(s *scene) {
		// This is as small as a client can go and still be accepted, and get a message.
		most := max(len(s.publisher().Connack.Bytes), len(s.message(2, 1, "m").Encode(s.version)))
		c := s.connect(s.brief(mq.Number(mq.MaximumPacketSize, uint32(most))))
		for _, p := range s.provoke(c) {
			s.LessOrEqual(len(p.Bytes), most, "%v", p)
		}
		c.Send(mq.Packet{Type: mq.SUBSCRIBE, ID: 1, Filters: []mq.Filter{{Filter: "\xff"}}})
		s.closed(c, 0x81)
	})
}

func TestRefusalGivesWayToMaximumPacketSize(t *testing.T) {
	check(t, spec{v5: "MQTT-3.2.2-19 MQTT-3.2.2-20"}, func(s *scene) {
		o := s.brief(mq.Number(mq.MaximumPacketSize, 8))
		o.User, o.Password = user, "wrong"
		s.refused(o, 0x86, 0x87)
	})
}
