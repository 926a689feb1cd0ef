package conformance

import (
	"testing"
	"time"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Sections 3.1 and 3.14: wills.

func (s *scene) withWill(o mq.Options, props ...mq.Prop) mq.Options {
	o.Will = &mq.Packet{Topic: s.topic("will"), Payload: "will of " + o.ClientID, QoS: 1, Props: props}
	return o
}

// noWill ends a client's session, which would set free any will that is left, and checks that none comes.
// A will that does come, from that last connection, shows that the server has dealt with the earlier ones.
func (s *scene) noWill(watcher *mq.Client, o mq.Options) {
	s.Helper()
	last := s.withWill(mq.Options{Version: s.version, ClientID: o.ClientID})
	last.Will.Payload = "last"
	s.connect(last).Close()
	watcher.ExpectMessage(last.Will.Topic, "last")
	s.only(watcher)
}

func TestWillIsPublishedOnceWhenTheConnectionBreaks(t *testing.T) {
	check(t, spec{
		v311: "MQTT-3.1.2-8 MQTT-3.1.2-9 MQTT-3.1.2-10 MQTT-3.1.2-12 MQTT-3.1.2-14 MQTT-3.1.2-16",
		v5:   "MQTT-3.1.2-7 MQTT-3.1.2-8 MQTT-3.1.2-9 MQTT-3.1.2-10 MQTT-3.1.2-12 MQTT-3.1.2-14",
	}, func(s *scene) {
		watcher := s.watcher()
		for qos := range byte(3) {
			o := s.withWill(s.lasting())
			o.Will.QoS = qos
			c := s.connect(o)
			s.only(watcher)
			c.Close()
			s.Equal(qos, watcher.ExpectMessage(o.Will.Topic, o.Will.Payload).QoS)

			o.Will = nil
			s.resume(o).Close()
			s.noWill(watcher, o)
		}
		s.Empty(s.retained())
	})
}

func TestWillIsPublishedHoweverElseTheConnectionEnds(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-8", v5: "MQTT-3.1.2-8"}, func(s *scene) {
		ends := []func(*mq.Client, mq.Options){
			func(c *mq.Client, _ mq.Options) { c.Write([]byte{0, 0}) },
			func(_ *mq.Client, o mq.Options) { s.connect(mq.Options{Version: s.version, ClientID: o.ClientID}) },
		}
		if s.v5() {
			ends = append(ends, func(c *mq.Client, _ mq.Options) { c.Send(mq.Packet{Type: mq.DISCONNECT, Code: 0x04}) })
		}
		watcher := s.watcher()
		for _, end := range ends {
			o := s.withWill(s.brief())
			end(s.connect(o), o)
			watcher.ExpectMessage(o.Will.Topic, o.Will.Payload)
		}
		s.only(watcher)
	})
}

func TestWillIsPublishedWhenItsSessionIsTakenOver(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-8", v5: "MQTT-3.1.2-8 MQTT-3.1.4-3"}, func(s *scene) {
		watcher, o := s.watcher(), s.lasting()
		first := s.withWill(o)
		s.connect(first)
		s.resume(o)
		watcher.ExpectMessage(first.Will.Topic, first.Will.Payload)
		s.noWill(watcher, o)
	})
}

func TestWillIsPublishedAfterAnErrorOfTheClients(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.2-8"}, func(s *scene) {
		watcher, o := s.watcher(), s.withWill(s.brief())
		s.connect(o).Send(mq.Packet{Type: mq.DISCONNECT, Code: 0x80})
		watcher.ExpectMessage(o.Will.Topic, o.Will.Payload)
	})
}

func TestDisconnectDiscardsTheWill(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-10 MQTT-3.14.4-3", v5: "MQTT-3.1.2-10 MQTT-3.14.4-3"}, func(s *scene) {
		watcher := s.watcher()
		for _, o := range []mq.Options{s.brief(), s.lasting()} {
			s.connect(s.withWill(o)).Disconnect()
			s.noWill(watcher, o)
		}
	})
}

func TestWillMayBeRetained(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-17", v5: "MQTT-3.1.2-15"}, func(s *scene) {
		watcher, o := s.watcher(), s.withWill(s.brief())
		o.Will.Retain = true
		s.connect(o).Close()
		s.False(watcher.ExpectMessage(o.Will.Topic, o.Will.Payload).Retain)
		s.eventually("the will is retained", func() bool {
			got := s.retained()
			return len(got) == 1 && got[0].Retain && got[0].Payload == o.Will.Payload
		})
	})
}

func TestWillKeepsItsProperties(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.3-10"}, func(s *scene) {
		watcher, o := s.watcher(), s.withWill(s.brief(), forwarded...)
		s.connect(o).Close()
		s.hasForwarded(watcher.ExpectMessage(o.Will.Topic, o.Will.Payload))
	})
}

func TestWillWaitsForItsDelay(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.2-8"}, func(s *scene) {
		watcher, o := s.watcher(), s.withWill(s.lasting(), mq.Number(mq.WillDelay, 2))
		c := s.connect(o)
		left := time.Now()
		c.Close()
		watcher.ExpectMessage(o.Will.Topic, o.Will.Payload)
		s.GreaterOrEqual(time.Since(left), time.Second, "even in whole seconds that is too soon")
		s.resume(o)
	})
}

func TestWillWaitsNoLongerThanItsSession(t *testing.T) {
	t.Parallel()
	for name, expiry := range map[string]uint32{"none": 0, "a second": 1, "cut short": 3600} {
		t.Run(name, func(t *testing.T) {
			check(t, spec{v5: "MQTT-3.1.2-8"}, func(s *scene) {
				watcher, o := s.watcher(), s.withWill(s.brief(), mq.Number(mq.WillDelay, 3600))
				o.Expiry = expiry
				c := s.connect(o)
				c.Send(mq.Packet{Type: mq.DISCONNECT, Code: 0x04})
				c.Drain()
				if expiry > 1 {
					s.only(watcher)
					s.connect(mq.Options{ClientID: o.ClientID})
				}
				watcher.ExpectMessage(o.Will.Topic, o.Will.Payload)
			})
		})
	}
}

func TestReturnWithinTheDelayCancelsTheWill(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.3-9 MQTT-3.1.2-8"}, func(s *scene) {
		// A return that a busy machine has made too late proves nothing, and is tried again with more time.
		for delay := 2 * time.Second; ; delay *= 2 {
			s.Less(delay, patience, "the client never got back in time")
			watcher, o := s.connect(s.brief()), s.lasting()
			first := s.withWill(o, mq.Number(mq.WillDelay, uint32(delay.Seconds())))
			first.Will.Topic = s.unique()
			watcher.Subscribe(first.Will.Topic, 1)
			c := s.connect(first)
			left := time.Now()
			c.Send(mq.Packet{Type: mq.DISCONNECT, Code: 0x04})
			c.Drain()
			s.resume(o)
			if time.Since(left) < delay-time.Second {
				time.Sleep(delay + time.Second)
				watcher.Subscribe(s.topic("#"), 1)
				s.noWill(watcher, o)
				return
			}
		}
	})
}

func TestTakeoverCancelsADelayedWill(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.3-9"}, func(s *scene) {
		watcher, o := s.watcher(), s.lasting()
		s.connect(s.withWill(o, mq.Number(mq.WillDelay, 1800)))
		s.resume(o).Disconnect()
		s.noWill(watcher, o)
	})
}
