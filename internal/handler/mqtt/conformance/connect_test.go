package conformance

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Sections 3.1, 3.2 and 3.12: connecting, and staying connected.

func TestPlainConnectIsAccepted(t *testing.T) {
	check(t, spec{
		v311: "MQTT-3.1.4-4 MQTT-3.2.0-1 MQTT-3.2.2-1 MQTT-3.12.4-1 MQTT-7.0.0-2 MQTT-7.1.1-1",
		v5:   "MQTT-3.1.4-5 MQTT-3.2.0-1 MQTT-3.2.2-1 MQTT-3.2.2-2 MQTT-3.2.2-8 MQTT-3.12.4-1 MQTT-3.1.2-28 MQTT-4.12.0-6 MQTT-4.2.0-1",
	}, func(s *scene) {
		c := s.connect(s.brief())
		s.False(c.Connack.SessionPresent)
		s.Empty(c.Connack.Props.All(mq.ResponseInfo))
		s.Empty(c.Connack.Props.All(mq.AuthMethod))
		c.Ping()
	})
}

func TestPacketsBehindConnectAreAnsweredAfterIt(t *testing.T) {
	check(t, spec{v311: "MQTT-3.2.0-1", v5: "MQTT-3.2.0-1"}, func(s *scene) {
		c := s.dial()
		subscribe := mq.Packet{Type: mq.SUBSCRIBE, ID: 1, Filters: []mq.Filter{{Filter: s.topic("a")}}}
		c.Write(slices.Concat(s.brief().Encode(), subscribe.Encode(s.version), s.message(1, 2, "early").Encode(s.version)))
		s.Equal(mq.CONNACK, c.Next().Type)
		c.Expect(mq.SUBACK)
		c.Expect(mq.PUBACK)
		c.ExpectMessage(s.topic("a"), "early")
	})
}

func TestPacketsMayComeByteByByte(t *testing.T) {
	check(t, spec{v311: "MQTT-7.1.1-1", v5: "MQTT-4.2.0-1"}, func(s *scene) {
		watcher, c, payload := s.watcher(), s.dial(), strings.Repeat("x", 130)
		for _, b := range slices.Concat(s.brief().Encode(), s.message(1, 1, payload).Encode(s.version)) {
			c.Write([]byte{b})
		}
		c.Expect(mq.PUBACK)
		s.only(watcher, payload)
	})
}

func TestFirstPacketMustBeConnect(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.0-1", v5: "MQTT-3.1.0-1 MQTT-3.14.0-1"}, func(s *scene) {
		watcher := s.watcher()
		for _, p := range []mq.Packet{{Type: mq.PINGREQ}, s.message(1, 1, "early"), {Type: mq.DISCONNECT}} {
			c := s.dial()
			c.Send(p)
			s.Empty(c.Drain())
		}
		s.only(watcher)
	})
}

// answer returns all that the server says before it closes, for a CONNECT that leaves the answer's version open.
func (s *scene) answer(connect []byte) []byte {
	s.Helper()
	conn := s.socket(server.tcp)
	_, err := conn.Write(connect)
	s.NoError(err)
	got, err := io.ReadAll(io.LimitReader(conn, 1024))
	s.NotErrorIs(err, os.ErrDeadlineExceeded, "the connection is still open after [% x]", got)
	return got
}

const wrongLevel = "\x20\x02\x00\x01"

// refusesVersion reports whether an answer is a CONNACK, of either version, that refuses the client's.
func refusesVersion(answer []byte) bool {
	return string(answer) == wrongLevel || len(answer) > 4 && answer[0] == 0x20 && string(answer[2:4]) == "\x00\x84"
}

func TestUnknownProtocolNameIsNotServed(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-1", v5: "MQTT-3.1.2-1"}, func(s *scene) {
		got := s.answer(bytes.Replace(s.brief().Encode(), []byte("MQTT"), []byte("MQTX"), 1))
		s.True(len(got) == 0 || refusesVersion(got), "the answer is [% x]", got)
	})
}

func TestUnknownProtocolLevelIsRefused(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-2 MQTT-3.2.2-5", v5: "MQTT-3.1.2-2"}, func(s *scene) {
		connect := s.brief().Encode()
		connect[8] = s.code(2, 6)
		got := s.answer(connect)
		s.True(string(got) == wrongLevel || s.v5() && refusesVersion(got), "the answer is [% x]", got)
	})
}

func TestClientIDsThatEveryServerTakes(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.3-5", v5: "MQTT-3.1.3-5"}, func(s *scene) {
		const allowed = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
		// The shortest id has no room for the prefix, so each version has its own.
		ids := []string{s.version.String()[:1]}
		for part := range slices.Chunk([]byte(allowed), 23-len(s.prefix)) {
			ids = append(ids, s.prefix+string(part))
		}
		for _, id := range ids {
			s.connect(mq.Options{Version: s.version, ClientID: id}).Ping()
		}
	})
}

func TestEmptyClientIDsAreNotTheSameClient(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.3-6", v5: "MQTT-3.1.3-6"}, func(s *scene) {
		o := mq.Options{Version: s.version}
		first, second := s.subscribed(o, 1), s.connect(o)
		s.publish(1, "m")
		s.only(first, "m")
		s.only(second)
	})
}

func TestAssignedClientIDNamesTheSession(t *testing.T) {
	check(t, spec{v5: "MQTT-3.1.3-7 MQTT-3.2.2-16"}, func(s *scene) {
		o := mq.Options{Resume: true, Expiry: 3600}
		c := s.subscribed(o, 1)
		id, _ := c.Connack.Props.Get(mq.AssignedClientID)
		other, _ := s.connect(o).Connack.Props.Get(mq.AssignedClientID)
		s.NotEmpty(id.Text)
		s.NotEmpty(other.Text)
		s.NotEqual(id, other)
		c.Disconnect()
		s.publish(1, "m")
		o.ClientID = id.Text
		s.only(s.resume(o), "m")
	})
}

func TestEmptyClientIDNeedsCleanSession(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.3-7 MQTT-3.1.3-8 MQTT-3.1.3-9 MQTT-3.2.2-5"}, func(s *scene) {
		s.refused(mq.Options{Version: s.version, Resume: true}, 2)
	})
}

func TestOverlongClientIDIsRefused(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.3-9", v5: "MQTT-3.1.3-8"}, func(s *scene) {
		s.refused(mq.Options{Version: s.version, ClientID: s.prefix + strings.Repeat("x", 1024)}, s.code(2, 0x85))
	})
}

func TestConnectWithEveryField(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.3-1 MQTT-3.1.3-3", v5: "MQTT-3.1.3-1 MQTT-3.1.3-3"}, func(s *scene) {
		watcher, o := s.watcher(), s.withWill(s.brief(mq.User("k", "v")))
		o.User, o.Password = user, password
		s.connect(o).Close()
		watcher.ExpectMessage(o.Will.Topic, o.Will.Payload)
	})
}

func TestRefusedConnectHasNoEffect(t *testing.T) {
	check(t, spec{
		v311: "MQTT-3.1.4-5 MQTT-3.2.2-4 MQTT-3.2.2-5",
		v5:   "MQTT-3.1.4-2 MQTT-3.1.4-6 MQTT-3.2.2-6 MQTT-3.2.2-7 MQTT-3.2.2-8 MQTT-3.14.0-1 MQTT-4.13.2-1",
	}, func(s *scene) {
		o := s.lasting()
		o.User, o.Password = user, password
		owner := s.subscribed(o, 1)

		o.Password = "wrong"
		c := s.dial()
		c.Write(slices.Concat(s.withWill(o).Encode(), s.message(1, 1, "behind").Encode(s.version)))
		connack := c.Next()
		s.oneOf([]byte{s.code(4, 0x86), s.code(5, 0x87)}, connack.Code)
		s.False(connack.SessionPresent)
		s.Empty(c.Drain())
		s.only(owner)
	})
}

func TestUnknownAuthenticationMethodIsRefused(t *testing.T) {
	check(t, spec{v5: "MQTT-4.12.0-1 MQTT-4.12.0-4"}, func(s *scene) {
		s.refused(s.brief(mq.Text(mq.AuthMethod, "unheard-of")), 0x8C, 0x87)
	})
}

func TestConnackAdmitsWhatIsServed(t *testing.T) {
	check(t, spec{v5: "MQTT-3.2.2-9"}, func(s *scene) {
		c := s.watcher()
		s.EqualValues(2, c.Connack.Props.NumberOr(mq.MaximumQoS, 2))
		for _, feature := range []mq.PropID{mq.RetainAvailable, mq.WildcardsAvailable, mq.IDsAvailable} {
			s.EqualValues(1, c.Connack.Props.NumberOr(feature, 1), "property %#02x", feature)
		}
		s.publish(2, "m")
		s.EqualValues(2, c.Receive().QoS)
	})
}

func TestSilentClientIsDropped(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-24 MQTT-3.1.2-8", v5: "MQTT-3.1.2-22 MQTT-3.2.2-22"}, func(s *scene) {
		watcher, o := s.watcher(), s.withWill(s.brief())
		o.KeepAlive = 1
		began := time.Now()
		c := s.connect(o)
		s.Empty(c.Connack.Props.All(mq.ServerKeepAlive))
		s.closed(c, 0x8D)
		s.GreaterOrEqual(time.Since(began), time.Second)
		watcher.ExpectMessage(o.Will.Topic, o.Will.Payload)
		// This one has been silent for longer, but has no keep alive.
		watcher.Ping()
	})
}

func TestPacketsKeepAClientAlive(t *testing.T) {
	check(t, spec{v311: "MQTT-3.1.2-24", v5: "MQTT-3.1.2-22"}, func(s *scene) {
		o := s.brief()
		o.KeepAlive = 1
		// heard is no later than the last packet that the server is known to have had.
		heard := time.Now()
		c := s.connect(o)
		for range 20 {
			time.Sleep(100 * time.Millisecond)
			sent := time.Now()
			c.Send(mq.Packet{Type: mq.PINGREQ})
			if p, _ := c.Read(); p.Type != mq.PINGRESP {
				s.GreaterOrEqual(time.Since(heard), time.Second, "only a stall of the machine excuses the end of the connection")
				return
			}
			heard = sent
		}
	})
}
