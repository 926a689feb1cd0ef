package conformance

import (
	"testing"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Section 3.3.1: retained messages.

func (s *scene) retain(name, payload string, qos byte) {
	s.Helper()
	s.publisher().PublishWith(mq.Packet{Topic: s.topic(name), Payload: payload, QoS: qos, Retain: true})
}

func TestNewSubscriptionGetsTheLastRetainedOfEachTopic(t *testing.T) {
	check(t, spec{
		v311: "MQTT-3.3.1-5 MQTT-3.3.1-6 MQTT-3.3.1-8 MQTT-3.3.1-12 MQTT-3.1.2-7",
		v5:   "MQTT-3.3.1-5 MQTT-3.3.1-8 MQTT-3.3.1-9",
	}, func(s *scene) {
		s.retain("a", "replaced", 2)
		s.retain("a", "one", 1)
		s.retain("b/c", "two", 2)
		s.publish(1, "not retained", "")
		s.publisher().Publish(s.topic("d"), "not retained", 1)
		s.publisher().Disconnect()

		type seen struct {
			topic, payload string
			qos            byte
			retain         bool
		}
		var got []seen
		for _, p := range s.retained() {
			got = append(got, seen{p.Topic, p.Payload, p.QoS, p.Retain})
		}
		s.ElementsMatch([]seen{{s.topic("a"), "one", 1, true}, {s.topic("b/c"), "two", 2, true}}, got)
	})
}

func TestRetainedMessageHasTheLowerQoS(t *testing.T) {
	check(t, spec{v311: "MQTT-3.8.4-6", v5: "MQTT-3.8.4-8"}, func(s *scene) {
		s.retain("a", "m", 1)
		for qos := range byte(3) {
			s.Equal(min(qos, 1), s.only(s.subscribed(s.brief(), qos), "m")[0].QoS)
		}
	})
}

func TestRetainedMessageOfQoS0ReplacesTheOldOne(t *testing.T) {
	check(t, spec{v311: "MQTT-3.3.1-7", v5: "MQTT-3.3.1-5"}, func(s *scene) {
		s.retain("a", "old", 1)
		s.retain("a", "new", 0)
		s.eventually("only the new one is retained", func() bool {
			got := s.retained()
			return len(got) == 1 && got[0].Retain && got[0].Payload == "new" && got[0].QoS == 0
		})
	})
}

func TestEmptyRetainedMessageIsDeliveredAndDeletes(t *testing.T) {
	check(t, spec{v311: "MQTT-3.3.1-10 MQTT-3.3.1-11", v5: "MQTT-3.3.1-6 MQTT-3.3.1-7"}, func(s *scene) {
		watcher := s.watcher()
		s.retain("a", "m", 1)
		s.retain("a", "", 1)
		s.retain("never", "", 1)
		s.only(watcher, "m", "", "")
		s.Empty(s.retained())
	})
}

func TestStandingSubscriptionSeesNoRetainFlag(t *testing.T) {
	check(t, spec{v311: "MQTT-3.3.1-9", v5: "MQTT-3.3.1-12"}, func(s *scene) {
		watcher, away := s.watcher(), s.lasting()
		s.subscribed(away, 1).Disconnect()
		s.retain("a", "m", 1)
		for _, c := range []*mq.Client{watcher, s.resume(away)} {
			s.False(s.only(c, "m")[0].Retain)
		}
	})
}

func TestRetainAsPublished(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.1-13"}, func(s *scene) {
		c := s.connect(s.brief())
		c.SubscribeWith(mq.Filter{Filter: s.topic("a"), QoS: 1, RetainAsPublished: true})
		s.retain("a", "retained", 1)
		s.publish(1, "plain")
		got := s.only(c, "retained", "plain")
		s.True(got[0].Retain)
		s.False(got[1].Retain)
	})
}

func TestSubscribingAgainSendsTheRetainedAgain(t *testing.T) {
	check(t, spec{v311: "MQTT-3.8.4-3", v5: "MQTT-3.8.4-4 MQTT-3.3.1-9"}, func(s *scene) {
		s.retain("a", "m", 1)
		c := s.connect(s.brief())
		for range 2 {
			c.Subscribe(s.topic("a"), 1)
			s.True(s.only(c, "m")[0].Retain)
		}
	})
}

// The appendix of 5.0 has the two cases of MQTT-3.3.1-10 the wrong way round. This follows section 3.3.1.3, which counts.
func TestRetainHandling(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.1-10 MQTT-3.3.1-11"}, func(s *scene) {
		s.retain("a", "m", 1)
		c := s.connect(s.brief())
		subscribe := func(handling byte, want ...string) {
			s.Helper()
			c.SubscribeWith(mq.Filter{Filter: s.topic("a"), QoS: 1, RetainHandling: handling})
			s.only(c, want...)
		}
		subscribe(2)
		subscribe(1)
		c.Unsubscribe(s.topic("a"))
		subscribe(1, "m")
		subscribe(1)
		subscribe(2)
	})
}
