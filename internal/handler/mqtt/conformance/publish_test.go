package conformance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Section 3.3: messages and their properties.

// message returns a PUBLISH to the scene's topic a.
func (s *scene) message(qos byte, id uint16, payload string, props ...mq.Prop) mq.Packet {
	return mq.Packet{Type: mq.PUBLISH, Topic: s.topic("a"), QoS: qos, ID: id, Payload: payload, Props: props}
}

// forwarded has all that a server passes on as it is. Some names are those of balsa's own headers.
var forwarded = mq.Props{
	mq.Number(mq.PayloadFormat, 1), mq.Text(mq.ContentType, "\ufefftext/é"), mq.Text(mq.ResponseTopic, "reply/é"),
	mq.Text(mq.CorrelationData, "\x00\xff\xfe"), mq.User("z", "1"), mq.User("a", "2"), mq.User("z", "1"), mq.User("z", ""),
	mq.User("", "é"), mq.User("mqtt.qos", "0"), mq.User("mqtt.mqtt.retain", "1"),
}

func (s *scene) hasForwarded(p mq.Packet) {
	s.Helper()
	s.ElementsMatch(forwarded, p.Props)
	s.Equal(forwarded.All(mq.UserProperty), p.Props.All(mq.UserProperty))
}

func TestMessagesArriveWholeAtEveryLength(t *testing.T) {
	check(t, spec{
		v311: "MQTT-2.2.2-1 MQTT-2.3.1-5 MQTT-3.3.2-1 MQTT-3.3.4-1 MQTT-4.3.1-1",
		v5:   "MQTT-1.5.5-1 MQTT-2.1.3-1 MQTT-2.2.1-2 MQTT-2.2.2-1 MQTT-3.3.2-1 MQTT-3.3.4-1 MQTT-4.3.1-1",
	}, func(s *scene) {
		watcher := s.watcher()
		for qos := range byte(3) {
			header := len(s.message(qos, 1, "").Encode(s.version)) - 2
			// The packet's length takes another byte at 128 and at 16,384.
			for _, length := range []int{header, 127, 128, 16383, 16384} {
				payload := strings.Repeat("\x00\xff", length)[:length-header]
				s.publish(qos, payload)
				got := watcher.ExpectMessage(s.topic("a"), payload)
				s.Equal(s.message(qos, got.ID, payload).Encode(s.version), got.Bytes)
			}
		}
		s.publisher().Send(mq.Packet{Type: mq.PINGREQ})
		s.Equal(mq.PINGRESP, s.publisher().Next().Type, "nothing else was due to the publisher")
	})
}

func TestDupIsNotPassedOn(t *testing.T) {
	check(t, spec{v311: "MQTT-3.3.1-2 MQTT-3.3.1-3", v5: "MQTT-3.3.1-2 MQTT-3.3.1-3"}, func(s *scene) {
		watchers := []*mq.Client{s.watcher(), s.subscribed(s.brief(), 0)}
		for qos := byte(1); qos <= 2; qos++ {
			s.publisher().PublishWith(mq.Packet{Topic: s.topic("a"), Payload: "m", QoS: qos, Dup: true})
			for _, c := range watchers {
				s.False(c.ExpectMessage(s.topic("a"), "m").Dup)
			}
		}
	})
}

func TestPropertiesArePassedOn(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.2-4 MQTT-3.3.2-15 MQTT-3.3.2-16 MQTT-3.3.2-17 MQTT-3.3.2-18 MQTT-3.3.2-20"}, func(s *scene) {
		live, away := s.watcher(), s.lasting()
		old := s.subscribed(mq.Options{Version: mq.V311, ClientID: s.unique()}, 1)
		s.subscribed(away, 1).Disconnect()
		p := s.message(1, 0, "é", forwarded...)
		p.Retain = true
		s.publisher().PublishWith(p)
		for _, c := range []*mq.Client{live, s.resume(away), s.watcher()} {
			got := c.ExpectMessage(p.Topic, p.Payload)
			s.hasForwarded(got)
			s.Equal(p.QoS, got.QoS)
		}
		old.ExpectMessage(p.Topic, p.Payload)
	})
}

func TestEmptyPropertiesArePassedOn(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.2-16 MQTT-3.3.2-20"}, func(s *scene) {
		watcher, empty := s.watcher(), mq.Props{mq.Text(mq.ContentType, ""), mq.Text(mq.CorrelationData, "")}
		s.publisher().PublishWith(s.message(1, 0, "m", empty...))
		s.ElementsMatch(empty, watcher.Receive().Props)
	})
}

func TestWaitingMessagesExpire(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.2-5 MQTT-3.3.2-6"}, func(s *scene) {
		const long = 1000
		away := s.lasting()
		s.subscribed(away, 1).Disconnect()
		began := time.Now()
		for _, expiry := range []uint32{1, long} {
			s.publisher().PublishWith(mq.Packet{
				Topic: s.topic(fmt.Sprint(expiry)), Payload: fmt.Sprint(expiry), QoS: 1, Retain: true,
				Props: mq.Props{mq.Number(mq.MessageExpiry, expiry)},
			})
		}
		time.Sleep(pastExpiry)
		// One finds them in its session, the other retained.
		for _, c := range []*mq.Client{s.resume(away), s.watcher()} {
			waited := long - float64(s.only(c, fmt.Sprint(long))[0].Props.NumberOr(mq.MessageExpiry, 0))
			s.GreaterOrEqual(waited, 2.0)
			s.LessOrEqual(waited, time.Since(began).Seconds()+1)
		}
	})
}

func aliased(topic string, alias uint32, payload string) mq.Packet {
	return mq.Packet{Type: mq.PUBLISH, Topic: topic, Payload: payload, QoS: 1, Props: mq.Props{mq.Number(mq.TopicAlias, alias)}}
}

func TestEveryAliasThatIsOfferedWorks(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.2-12 MQTT-3.1.2-27"}, func(s *scene) {
		watcher, c := s.watcher(), s.publisher()
		most := c.Connack.Props.NumberOr(mq.TopicAliasMaximum, 0)
		s.NotZero(most)
		// The second round gives each alias a new meaning.
		for _, round := range []string{"first", "second"} {
			for _, defines := range []bool{true, false} {
				for alias := uint32(1); alias <= most; alias++ {
					topic := s.topic(fmt.Sprint(round, alias))
					p := aliased("", alias, round)
					if defines {
						p.Topic = topic
					}
					c.PublishWith(p)
					s.Empty(watcher.ExpectMessage(topic, round).Props)
				}
			}
		}
	})
}

func TestServerKeepsToTheClientsAliasMaximum(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.2-26 MQTT-3.3.2-11 MQTT-3.3.2-8"}, func(s *scene) {
		c := s.subscribed(s.brief(mq.Number(mq.TopicAliasMaximum, 1)), 1)
		for _, name := range []string{"a", "b", "c", "a"} {
			s.publisher().PublishWith(aliased(s.topic(name), 3, name))
			s.LessOrEqual(c.Receive().Props.NumberOr(mq.TopicAlias, 0), uint32(1))
		}
	})
}

func TestAliasesEndWithTheirConnection(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.2-7"}, func(s *scene) {
		watcher, o := s.watcher(), s.lasting()
		c := s.connect(o)
		c.PublishWith(aliased(s.topic("a"), 1, "first"))
		c.Disconnect()
		c = s.resume(o)
		p := aliased("", 1, "second")
		p.ID = 1
		c.Send(p)
		s.closed(c, 0x82)
		s.only(watcher, "first")
	})
}

func TestAliasOverTheServersMaximumIsAnError(t *testing.T) {
	check(t, spec{v5: "MQTT-3.3.2-9 MQTT-3.2.2-17"}, func(s *scene) {
		c := s.publisher()
		p := aliased(s.topic("a"), c.Connack.Props.NumberOr(mq.TopicAliasMaximum, 0)+1, "m")
		p.ID = 1
		c.Send(p)
		s.closed(c, 0x94)
	})
}

func TestForbiddenMessageIsNotPassedOffAsDelivered(t *testing.T) {
	check(t, spec{v311: "MQTT-3.3.5-2", v5: "MQTT-3.4.2-1 MQTT-3.5.2-1"}, func(s *scene) {
		for qos, answer := range map[byte]mq.Type{1: mq.PUBACK, 2: mq.PUBREC} {
			c := s.connect(s.brief())
			c.Send(mq.Packet{Type: mq.PUBLISH, Topic: locked + s.prefix, QoS: qos, ID: 1})
			got, open := c.Read()
			switch {
			case s.v5():
				s.Equal(answer, got.Type)
				s.oneOf([]byte{0x87}, got.Code)
				c.Ping()
			case *onMosquitto:
				// 3.1.1 lets a server choose between acknowledging and closing.
				s.Equal(answer, got.Type)
			default:
				s.False(open, "the server sent %v", got)
			}
		}
	})
}
