package conformance

import (
	"fmt"
	"testing"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Sections 3.8 to 3.11: subscribing and unsubscribing.

func TestSubscribeAnswersEachFilterInOrder(t *testing.T) {
	check(t, spec{
		v311: "MQTT-2.3.1-7 MQTT-3.8.4-1 MQTT-3.8.4-2 MQTT-3.8.4-4 MQTT-3.8.4-5 MQTT-3.9.3-1 MQTT-3.9.3-2",
		v5:   "MQTT-2.2.1-6 MQTT-3.8.4-1 MQTT-3.8.4-2 MQTT-3.8.4-5 MQTT-3.8.4-6 MQTT-3.8.4-7 MQTT-3.9.3-1 MQTT-3.9.3-2",
	}, func(s *scene) {
		c := s.connect(s.brief())
		// The last filter replaces the first.
		got := c.Request(mq.Packet{Type: mq.SUBSCRIBE, ID: 0xFEDC, Filters: []mq.Filter{
			{Filter: s.topic("1"), QoS: 2}, {Filter: s.topic("0")}, {Filter: s.topic("2"), QoS: 2}, {Filter: s.topic("1"), QoS: 1},
		}}, mq.SUBACK)
		s.Equal([]byte{2, 0, 2, 1}, got.Codes)
		for qos := range byte(3) {
			s.publisher().Publish(s.topic(fmt.Sprint(qos)), "m", 2)
			s.Equal(qos, s.only(c, "m")[0].QoS)
		}
	})
}

func TestRefusedFilterLeavesTheOthers(t *testing.T) {
	check(t, spec{v311: "MQTT-3.8.4-5 MQTT-3.9.3-1 MQTT-3.9.3-2", v5: "MQTT-3.8.4-7 MQTT-3.9.3-1 MQTT-3.9.3-2"}, func(s *scene) {
		c := s.connect(s.brief())
		got := c.Request(mq.Packet{Type: mq.SUBSCRIBE, Filters: []mq.Filter{
			{Filter: s.topic("b")}, {Filter: locked + s.prefix, QoS: 2}, {Filter: s.topic("a"), QoS: 1},
		}}, mq.SUBACK)
		s.Equal([]byte{0, s.code(0x80, 0x87), 1}, got.Codes)
		s.publish(1, "m")
		s.only(c, "m")
	})
}

func TestMessageHasTheLowerQoS(t *testing.T) {
	check(t, spec{v311: "MQTT-3.8.4-6", v5: "MQTT-3.8.4-8"}, func(s *scene) {
		for granted := range byte(3) {
			c := s.subscribed(s.brief(), granted)
			for qos := range byte(3) {
				s.publish(qos, "m")
				s.Equal(min(qos, granted), c.Receive().QoS, "published at %d and granted %d", qos, granted)
			}
		}
	})
}

func TestReplacingASubscriptionLosesNothing(t *testing.T) {
	check(t, spec{v311: "MQTT-3.8.4-3", v5: "MQTT-3.8.4-3 MQTT-3.8.4-4"}, func(s *scene) {
		c, publisher := s.watcher(), s.publisher()
		var sent []string
		for id := uint16(1); id <= 15; id++ {
			sent = append(sent, fmt.Sprint(id))
			publisher.Send(s.message(1, id, fmt.Sprint(id)))
			c.Subscribe(s.topic("#"), 1)
		}
		for range sent {
			publisher.Expect(mq.PUBACK)
		}
		s.only(c, sent...)
		s.publish(2, "m")
		s.EqualValues(1, s.only(c, "m")[0].QoS)
	})
}

// A server may send a message once, or once for each filter.
func TestOverlappingFiltersGiveTheHighestQoSAndAllIdentifiers(t *testing.T) {
	check(t, spec{v311: "MQTT-3.3.5-1", v5: "MQTT-3.3.4-2 MQTT-3.3.4-3 MQTT-3.3.4-4"}, func(s *scene) {
		c := s.connect(s.brief())
		low, high := mq.Number(mq.SubscriptionID, 1), mq.Number(mq.SubscriptionID, 1<<28-1)
		c.SubscribeWith(mq.Filter{Filter: s.topic("a")}, low)
		c.SubscribeWith(mq.Filter{Filter: s.topic("+"), QoS: 2}, high)
		c.SubscribeWith(mq.Filter{Filter: s.topic("#"), QoS: 1})
		c.SubscribeWith(mq.Filter{Filter: s.topic("b")}, mq.Number(mq.SubscriptionID, 2))
		s.publish(2, "m")
		var highest byte
		var ids mq.Props
		for _, p := range s.rest(c) {
			highest, ids = max(highest, p.QoS), append(ids, p.Props...)
		}
		s.EqualValues(2, highest)
		if s.v5() {
			s.ElementsMatch(mq.Props{low, high}, ids)
		}
	})
}

func TestIdentifierBelongsToItsSubscription(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.4-3 MQTT-3.8.4-3"}, func(s *scene) {
		o, id := s.lasting(), mq.Props{mq.Number(mq.SubscriptionID, 300)}
		s.retain("a", "retained", 1)
		c := s.connect(o)
		c.SubscribeWith(mq.Filter{Filter: s.topic("a"), QoS: 1}, id...)
		s.Equal(id, s.only(c, "retained")[0].Props)
		c.Disconnect()
		s.publish(1, "waiting")
		c = s.resume(o)
		s.Equal(id, s.only(c, "waiting")[0].Props)
		c.SubscribeWith(mq.Filter{Filter: s.topic("a"), QoS: 1, RetainHandling: 2})
		s.publish(1, "live")
		s.Empty(s.only(c, "live")[0].Props)
	})
}

func TestNoLocalGoesByTheClientID(t *testing.T) {
	check(t, spec{v5: "MQTT-3.8.3-3"}, func(s *scene) {
		watcher, o := s.watcher(), s.lasting()
		c := s.connect(o)
		c.SubscribeWith(mq.Filter{Filter: s.topic("a"), QoS: 1, NoLocal: true})
		c.Publish(s.topic("a"), "own", 1)
		c.Disconnect()
		c = s.resume(o)
		c.Publish(s.topic("a"), "own again", 1)
		s.publish(1, "other")
		s.only(c, "other")
		s.only(watcher, "own", "own again", "other")
	})
}

func TestSharedSubscriptionIsRefusedAsAnnounced(t *testing.T) {
	check(t, spec{v5: "§3.2.2.3.13"}, func(s *scene) {
		c := s.publisher()
		s.Zero(c.Connack.Props.NumberOr(mq.SharedAvailable, 1))
		c.Send(mq.Packet{Type: mq.SUBSCRIBE, ID: 1, Filters: []mq.Filter{{Filter: "$share/group/" + s.topic("a")}}})
		// That section has it in a DISCONNECT, and section 3.9.3 in a SUBACK.
		if got := c.Next(); got.Type == mq.SUBACK {
			s.Equal([]byte{0x9E}, got.Codes)
		} else {
			s.oneOf([]byte{0x9E}, got.Code)
			s.Empty(c.Drain())
		}
	})
}

func TestUnsubscribeRemovesOnlyTheSameFilter(t *testing.T) {
	check(t, spec{
		v311: "MQTT-2.3.1-7 MQTT-3.10.4-1 MQTT-3.10.4-2 MQTT-3.10.4-4 MQTT-3.10.4-5 MQTT-3.10.4-6",
		v5:   "MQTT-2.2.1-6 MQTT-3.10.4-1 MQTT-3.10.4-2 MQTT-3.10.4-4 MQTT-3.10.4-5 MQTT-3.10.4-6 MQTT-3.11.3-1 MQTT-3.11.3-2",
	}, func(s *scene) {
		o := s.lasting()
		c := s.connect(o)
		unsubscribe := func(want []byte, filters ...string) {
			s.Helper()
			if got := c.Unsubscribe(filters...); s.v5() {
				s.Equal(want, got)
			}
		}
		left := func(want ...string) {
			s.Helper()
			for _, name := range []string{"a", "b/c", "d"} {
				s.publisher().Publish(s.topic(name), name, 1)
			}
			s.only(c, want...)
		}
		for _, name := range []string{"a", "b/+", "d"} {
			c.Subscribe(s.topic(name), 1)
		}
		unsubscribe([]byte{0x11, 0x11, 0x11}, s.topic("#"), s.topic("A"), s.topic("b/c"))
		left("a", "b/c", "d")
		unsubscribe([]byte{0, 0x11, 0, 0x11}, s.topic("a"), s.topic("e"), s.topic("b/+"), s.topic("a"))
		left("d")
		c.Disconnect()
		c = s.resume(o)
		left("d")
	})
}

func TestUnsubscribeLetsDeliveriesFinish(t *testing.T) {
	check(t, spec{v311: "MQTT-3.10.4-3", v5: "MQTT-3.10.4-3"}, func(s *scene) {
		o := s.lasting()
		c := s.subscribed(o, 2)
		s.publish(2, "finished here", "finished later")
		s.publish(1, "one")
		first, second, third := c.Expect(mq.PUBLISH), c.Expect(mq.PUBLISH), c.Expect(mq.PUBLISH)
		c.Unsubscribe(s.topic("#"))
		c.Acknowledge(first)
		c.Disconnect()
		c = s.resume(o)
		s.resent(c, second, third)
		s.only(c)
	})
}
