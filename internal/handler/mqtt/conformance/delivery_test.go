package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Sections 4.3 to 4.6: the exchanges of each QoS, resending and order.

// resent checks that these messages come again, in order, marked and under their old ids. Then it acknowledges them.
func (s *scene) resent(c *mq.Client, messages ...mq.Packet) {
	s.Helper()
	for _, want := range messages {
		got := c.Expect(mq.PUBLISH)
		s.Equal([]any{want.Topic, want.Payload, want.QoS, want.ID, want.Retain, true}, []any{got.Topic, got.Payload, got.QoS, got.ID, got.Retain, got.Dup},
			"topic, payload, QoS, id, RETAIN and DUP")
	}
	for _, p := range messages {
		c.Acknowledge(p)
	}
}

func TestAcknowledgedIDBeginsANewMessage(t *testing.T) {
	check(t, spec{
		v311: "MQTT-2.3.1-6 MQTT-4.3.2-2 MQTT-4.3.3-2",
		v5:   "MQTT-2.2.1-5 MQTT-4.3.2-4 MQTT-4.3.2-5 MQTT-4.3.3-8 MQTT-4.3.3-11 MQTT-4.3.3-12",
	}, func(s *scene) {
		watcher := s.watcher()
		for _, c := range []*mq.Client{s.publisher(), s.connect(s.lasting())} {
			for qos := byte(1); qos <= 2; qos++ {
				p := s.message(qos, 0xFFFF, "same")
				c.PublishWith(p)
				c.PublishWith(p)
				p.Dup = true
				c.PublishWith(p)
				s.only(watcher, "same", "same", "same")
			}
		}
	})
}

func TestRepeatedQoS2MessageIsDeliveredOnce(t *testing.T) {
	check(t, spec{v311: "MQTT-4.3.3-2", v5: "MQTT-4.3.3-10"}, func(s *scene) {
		watcher, o := s.watcher(), s.lasting()
		c := s.connect(o)
		for i, between := range []func(){
			func() {},
			func() { c.Expect(mq.PUBREC) },
			func() { c.Close(); c = s.resume(o) },
			func() { c.Expect(mq.PUBREC); c.Close(); c = s.resume(o) },
		} {
			p := s.message(2, uint16(i+1), fmt.Sprint(i))
			c.Send(p)
			between()
			p.Dup = true
			c.PublishWith(p)
			if i == 0 {
				s.Equal(p.ID, c.Expect(mq.PUBREC).ID)
			}
			s.only(watcher, p.Payload)
		}
	})
}

func TestReleaseIsAnsweredOnALaterConnection(t *testing.T) {
	check(t, spec{v311: "MQTT-4.3.3-2", v5: "MQTT-4.3.3-11 MQTT-4.3.3-12 MQTT-3.7.2-1"}, func(s *scene) {
		watcher, o := s.watcher(), s.lasting()
		c, release := s.connect(o), mq.Packet{Type: mq.PUBREL, ID: 7}
		c.Request(s.message(2, 7, "first"), mq.PUBREC)
		c.Close()
		c = s.resume(o)
		s.Zero(c.Request(release, mq.PUBCOMP).Code)
		// So does a client repeat itself that has missed the PUBCOMP.
		c.Close()
		c = s.resume(o)
		c.Request(release, mq.PUBCOMP)
		c.PublishWith(s.message(2, 7, "second"))
		s.only(watcher, "first", "second")
	})
}

func TestRefusedIDBeginsANewMessage(t *testing.T) {
	check(t, spec{v5: "MQTT-4.3.3-9"}, func(s *scene) {
		watcher, c := s.watcher(), s.connect(s.lasting())
		s.oneOf([]byte{0x87}, c.TryPublish(mq.Packet{Topic: locked + s.prefix, QoS: 2, ID: 7}).Code)
		c.PublishWith(s.message(2, 7, "m"))
		s.only(watcher, "m")
	})
}

func TestUnacknowledgedMessagesAreResentOnReturn(t *testing.T) {
	check(t, spec{
		v311: "MQTT-2.3.1-1 MQTT-2.3.1-4 MQTT-3.3.1-1 MQTT-4.3.2-1 MQTT-4.3.3-1 MQTT-4.4.0-1 MQTT-4.6.0-1",
		v5:   "MQTT-2.2.1-4 MQTT-3.3.1-1 MQTT-4.3.2-1 MQTT-4.3.2-2 MQTT-4.3.2-3 MQTT-4.3.3-1 MQTT-4.3.3-2 MQTT-4.3.3-3 MQTT-4.4.0-1",
	}, func(s *scene) {
		for _, leave := range []func(*mq.Client){(*mq.Client).Disconnect, (*mq.Client).Close} {
			o := s.lasting()
			c := s.subscribed(o, 2)
			var open []mq.Packet
			for i, qos := range []byte{1, 2, 2, 1, 1, 2} {
				s.publish(qos, fmt.Sprint(i))
				p := c.Expect(mq.PUBLISH)
				s.Equal([]any{fmt.Sprint(i), qos, false}, []any{p.Payload, p.QoS, p.Dup}, "payload, QoS and DUP")
				open = append(open, p)
			}
			// Nothing comes again while the connection lasts.
			s.only(c)
			c.Ping()
			leave(c)
			s.publish(1, "new")
			c = s.resume(o)
			s.resent(c, open...)
			s.only(c, "new")
			c.Disconnect()
			s.only(s.resume(o))
		}
	})
}

func TestUnacknowledgedRetainedMessageIsResent(t *testing.T) {
	check(t, spec{v311: "MQTT-4.4.0-1", v5: "MQTT-4.4.0-1"}, func(s *scene) {
		s.retain("a", "one", 1)
		s.retain("b", "two", 2)
		o := s.lasting()
		c := s.subscribed(o, 2)
		first, second := c.Expect(mq.PUBLISH), c.Expect(mq.PUBLISH)
		c.Close()
		s.retain("a", "changed", 1)
		c = s.resume(o)
		s.resent(c, first, second)
		s.only(c, "changed")
	})
}

func TestReleaseIsResentInPlaceOfItsMessage(t *testing.T) {
	check(t, spec{
		v311: "MQTT-2.3.1-6 MQTT-3.6.1-1 MQTT-4.3.3-1 MQTT-4.4.0-1",
		v5:   "MQTT-2.2.1-5 MQTT-3.6.1-1 MQTT-3.6.2-1 MQTT-4.3.3-4 MQTT-4.3.3-5 MQTT-4.3.3-6 MQTT-4.4.0-1",
	}, func(s *scene) {
		o := s.lasting()
		c := s.subscribed(o, 2)
		s.publish(2, "m")
		id := c.Expect(mq.PUBLISH).ID
		s.Zero(c.Request(mq.Packet{Type: mq.PUBREC, ID: id}, mq.PUBREL).Code)
		for range 2 {
			c.Close()
			c = s.resume(o)
			got := c.Next()
			s.Equal([]any{mq.PUBREL, id}, []any{got.Type, got.ID})
		}
		c.Send(mq.Packet{Type: mq.PUBCOMP, ID: id})
		c.Disconnect()
		s.idle(s.resume(o))
	})
}

// idle checks that the server has nothing of any type for a client.
func (s *scene) idle(c *mq.Client) {
	s.Helper()
	s.only(c)
	c.Send(mq.Packet{Type: mq.PINGREQ})
	s.Equal(mq.PINGRESP, c.Next().Type)
}

func TestMessageThatTheClientRefusesIsNotResent(t *testing.T) {
	check(t, spec{v5: "MQTT-4.4.0-2 MQTT-4.3.3-4"}, func(s *scene) {
		o := s.lasting(mq.Number(mq.ReceiveMaximum, 1))
		c := s.subscribed(o, 2)
		for qos, answer := range map[byte]mq.Type{1: mq.PUBACK, 2: mq.PUBREC} {
			s.publish(qos, "m")
			c.Send(mq.Packet{Type: answer, ID: c.Expect(mq.PUBLISH).ID, Code: 0x80})
		}
		s.idle(c)
		c.Disconnect()
		s.idle(s.resume(o))
	})
}

func TestExpiryDoesNotStopAQoS2Exchange(t *testing.T) {
	check(t, spec{v5: "MQTT-4.3.3-7 MQTT-4.3.3-13"}, func(s *scene) {
		// A busy machine may let a message expire before it is sent, so each try has longer than the last.
		for expiry := uint32(1); ; expiry *= 2 {
			s.Less(expiry, uint32(patience.Seconds()), "no message came before it had expired")
			o, short := s.lasting(), mq.Number(mq.MessageExpiry, expiry)
			c, publisher := s.subscribed(o, 2), s.publisher()
			held := publisher.Request(mq.Packet{Type: mq.PUBLISH, Topic: s.unique(), QoS: 2, Props: mq.Props{short}}, mq.PUBREC)
			publisher.PublishWith(s.message(2, 0, "short", short))
			s.publish(2, "long")
			first := c.Expect(mq.PUBLISH)
			if first.Payload != "short" {
				continue
			}
			second := c.Expect(mq.PUBLISH)
			c.Close()
			time.Sleep(time.Duration(expiry-1)*time.Second + pastExpiry)
			s.Zero(publisher.Request(mq.Packet{Type: mq.PUBREL, ID: held.ID}, mq.PUBCOMP).Code)
			s.resent(s.resume(o), first, second)
			return
		}
	})
}

func TestMessagesAndAcknowledgementsKeepTheirOrder(t *testing.T) {
	check(t, spec{
		v311: "MQTT-4.6.0-2 MQTT-4.6.0-3 MQTT-4.6.0-4 MQTT-4.6.0-5 MQTT-4.6.0-6",
		v5:   "MQTT-4.6.0-5 MQTT-4.6.0-6",
	}, func(s *scene) {
		watcher, c := s.watcher(), s.publisher()
		// The ids fall, so that their order is not that of the messages.
		ids := []uint16{90, 80, 70, 60, 50, 40, 30, 20, 10}
		inOrder := func(c *mq.Client, t mq.Type, ids []uint16) {
			s.Helper()
			for _, id := range ids {
				s.Equal(id, c.Expect(t).ID, "the id of the next %v", t)
			}
		}
		all := func(t mq.Type, ids []uint16) (packets []mq.Packet) {
			for _, id := range ids {
				packets = append(packets, mq.Packet{Type: t, ID: id})
			}
			return packets
		}
		for qos := range byte(3) {
			var messages []mq.Packet
			for _, id := range ids {
				messages = append(messages, s.message(qos, id, fmt.Sprint(qos, id)))
			}
			c.Send(messages...)
			switch qos {
			case 1:
				inOrder(c, mq.PUBACK, ids)
			case 2:
				inOrder(c, mq.PUBREC, ids)
				c.Send(all(mq.PUBREL, ids)...)
			}
			var got []mq.Packet
			var delivered []uint16
			for i := range messages {
				got = append(got, watcher.Expect(mq.PUBLISH))
				delivered = append(delivered, got[i].ID)
			}
			s.Equal(payloadsOf(messages), payloadsOf(got))
			switch qos {
			case 1:
				watcher.Send(all(mq.PUBACK, delivered)...)
			case 2:
				watcher.Send(all(mq.PUBREC, delivered)...)
				inOrder(watcher, mq.PUBREL, delivered)
			}
		}
	})
}

func TestOrderHoldsFromWaitingMessagesToLiveOnes(t *testing.T) {
	check(t, spec{v311: "MQTT-4.6.0-6", v5: "MQTT-4.6.0-5"}, func(s *scene) {
		o := s.lasting()
		s.subscribed(o, 1).Disconnect()
		var payloads []string
		for i := range 60 {
			payloads = append(payloads, fmt.Sprint(i))
		}
		var c *mq.Client
		for batch := range slices.Chunk(payloads, 15) {
			for _, payload := range batch {
				s.publisher().Send(s.message(1, s.publisher().NextID(), payload))
			}
			if batch[0] == "30" {
				c = s.resume(o)
			}
			for range batch {
				s.publisher().Expect(mq.PUBACK)
			}
		}
		s.only(c, payloads...)
	})
}
