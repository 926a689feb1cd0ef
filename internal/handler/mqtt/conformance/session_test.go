package conformance

import (
	"testing"
	"time"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Sections 3.1, 3.14 and 4.1: how long a session lasts, and what it holds.

// pastExpiry is a wait after which an interval of one second is over, even for a server that counts whole seconds.
const pastExpiry = 2500 * time.Millisecond

func TestSessionKeepsSubscriptionsAndMessages(t *testing.T) {
	check(t, spec{
		v311: "MQTT-3.1.2-4 MQTT-3.1.2-5 MQTT-3.1.3-2 MQTT-3.2.2-2 MQTT-3.2.2-3 MQTT-4.1.0-1 MQTT-4.5.0-1",
		v5:   "MQTT-3.1.2-5 MQTT-3.1.2-6 MQTT-3.1.2-23 MQTT-3.1.3-2 MQTT-3.2.2-3 MQTT-4.5.0-1",
	}, func(s *scene) {
		o := s.lasting()
		c := s.subscribed(o, 2)
		s.False(c.Connack.SessionPresent)
		c.Disconnect()
		s.publish(1, "one")
		s.publish(2, "two")

		stranger := s.connect(s.lasting())
		s.False(stranger.Connack.SessionPresent)
		s.only(stranger)

		c = s.resume(o)
		s.publish(1, "live")
		s.only(c, "one", "two", "live")
		c.Disconnect()
		s.only(s.resume(o))
	})
}

func TestSessionOutlastsABrokenConnection(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-4 MQTT-3.1.2-5", v5: "MQTT-3.1.2-23"}, func(s *scene) {
		o := s.lasting()
		s.subscribed(o, 1).Close()
		s.publish(1, "m")
		s.only(s.resume(o), "m")
	})
}

func TestCleanStartDiscardsTheSession(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-6 MQTT-3.1.4-3 MQTT-3.2.2-1", v5: "MQTT-3.1.2-4 MQTT-3.1.4-4 MQTT-3.2.2-2"}, func(s *scene) {
		o := s.lasting()
		c := s.subscribed(o, 1)
		s.publish(1, "in flight")
		c.Expect(mq.PUBLISH)
		c.Disconnect()
		s.publish(1, "waiting")

		o.Resume = false
		c = s.connect(o)
		s.False(c.Connack.SessionPresent)
		s.publish(1, "live")
		s.only(c)
	})
}

func TestBriefSessionEndsWithItsConnection(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-6", v5: "MQTT-4.1.0-2"}, func(s *scene) {
		for _, leave := range []func(*mq.Client){(*mq.Client).Disconnect, (*mq.Client).Close} {
			o := s.brief()
			leave(s.subscribed(o, 1))
			s.publish(1, "m")
			o.Resume = true
			c := s.connect(o)
			s.False(c.Connack.SessionPresent)
			s.only(c)
		}
	})
}

func TestSessionExpiresOnlyOnceItsClientIsAway(t *testing.T) {
	check(t, spec{v311: "MQTT-4.1.0-2", v5: "MQTT-4.1.0-1 MQTT-4.1.0-2"}, func(s *scene) {
		stays, leaves := s.lasting(), s.lasting()
		stays.Expiry, leaves.Expiry = 1, 1
		c := s.subscribed(stays, 1)
		s.subscribed(leaves, 1).Disconnect()
		time.Sleep(pastExpiry)
		s.publish(1, "m")
		s.only(c, "m")

		// 3.1.1 has no expiry.
		c = s.connect(leaves)
		s.Equal(!s.v5(), c.Connack.SessionPresent)
		s.Equal(s.v5(), len(s.rest(c)) == 0)
	})
}

func TestDisconnectChangesTheExpiry(t *testing.T) {
	check(t, spec{v5: "MQTT-4.1.0-2 MQTT-3.1.2-23"}, func(s *scene) {
		leave := func(o mq.Options, expiry uint32) {
			c := s.subscribed(o, 1)
			c.Send(mq.Packet{Type: mq.DISCONNECT, Props: mq.Props{mq.Number(mq.SessionExpiry, expiry)}})
			s.Empty(c.Drain())
		}
		shortened, lengthened := s.lasting(), s.lasting()
		lengthened.Expiry = 1
		leave(shortened, 0)
		leave(lengthened, 3600)
		s.False(s.connect(shortened).Connack.SessionPresent)
		time.Sleep(pastExpiry)
		s.resume(lengthened)
	})
}

func TestSecondConnectionTakesTheSessionOver(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.4-2", v5: "MQTT-3.1.4-3 MQTT-3.14.2-1 MQTT-3.14.2-2 MQTT-3.14.4-1 MQTT-3.14.4-2"}, func(s *scene) {
		o := s.lasting()
		first := s.subscribed(o, 1)
		second := s.resume(o)
		s.closed(first, 0x8E)
		s.publish(1, "m")
		s.only(second, "m")

		o.Resume = false
		third := s.connect(o)
		s.closed(second, 0x8E)
		s.publish(1, "m")
		s.only(third)
	})
}
