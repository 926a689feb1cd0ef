package conformance

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// spec names what a test covers in each version. TestCoverage finds these in the source, so each is one literal.
type spec struct{ v311, v5 string }

// scene is one test in one version, with client ids and topics of its own.
type scene struct {
	*testing.T
	*require.Assertions
	version mq.Version
	// prefix begins its client ids, and is the first level of its topics.
	prefix string
	// turn counts its connections, and names the names that it has made up.
	turn, names int
	sender      *mq.Client
}

var scenes atomic.Int32

// check runs a test, in parallel, for each version that it has something to say about.
func check(t *testing.T, covers spec, test func(s *scene)) {
	t.Parallel()
	for version, statements := range map[mq.Version]string{mq.V311: covers.v311, mq.V5: covers.v5} {
		if statements == "" {
			continue
		}
		t.Run(version.String(), func(t *testing.T) {
			t.Parallel()
			t.Log(statements)
			if why, differs := forMosquitto(mosquittoDiffers, t.Name()); differs {
				t.Skip("Mosquitto", why)
			}
			n := int(scenes.Add(1))
			test(&scene{T: t, Assertions: require.New(t), version: version, prefix: fmt.Sprintf("t%dx", n), turn: n})
		})
	}
}

func (s *scene) v5() bool { return s.version == mq.V5 }

// code chooses by the version.
func (s *scene) code(old, current byte) byte {
	if s.v5() {
		return current
	}
	return old
}

func (s *scene) topic(name string) string { return s.prefix + "/" + name }

func (s *scene) unique() string {
	s.names++
	return fmt.Sprint(s.prefix, s.names)
}

// brief returns the options of a new client whose session ends with its connection.
func (s *scene) brief(props ...mq.Prop) mq.Options {
	return mq.Options{Version: s.version, ClientID: s.unique(), Props: props}
}

// lasting returns the options of a new client whose session outlasts the test.
func (s *scene) lasting(props ...mq.Prop) mq.Options {
	o := s.brief(props...)
	o.Resume, o.Expiry = true, 3600
	return o
}

// socket connects to the next of some addresses.
func (s *scene) socket(addresses []string) net.Conn {
	s.turn++
	conn, err := net.DialTimeout("tcp", addresses[s.turn%len(addresses)], patience)
	s.NoError(err)
	s.NoError(conn.SetDeadline(time.Now().Add(patience)))
	s.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s *scene) dial() *mq.Client {
	c := mq.New(s.T, s.socket(server.tcp))
	c.Version = s.version
	return c
}

func (s *scene) connect(o mq.Options) *mq.Client {
	s.Helper()
	return s.dial().Connect(o)
}

// resume connects to a session that must be there.
func (s *scene) resume(o mq.Options) *mq.Client {
	s.Helper()
	c := s.connect(o)
	s.True(c.Connack.SessionPresent, "the session is gone")
	return c
}

// subscribed connects a client that subscribes to all of the scene's topics.
func (s *scene) subscribed(o mq.Options, qos byte) *mq.Client {
	s.Helper()
	c := s.connect(o)
	c.Subscribe(s.topic("#"), qos)
	return c
}

// watcher is a client that gets all of the scene's messages at their own QoS.
func (s *scene) watcher() *mq.Client {
	s.Helper()
	return s.subscribed(s.brief(), 2)
}

// publisher is the scene's client for publishing.
func (s *scene) publisher() *mq.Client {
	s.Helper()
	if s.sender == nil {
		s.sender = s.connect(s.brief())
	}
	return s.sender
}

// publish publishes each payload to the scene's topic a.
func (s *scene) publish(qos byte, payloads ...string) {
	s.Helper()
	for _, payload := range payloads {
		s.publisher().Publish(s.topic("a"), payload, qos)
	}
}

// rest returns, and acknowledges, all that c is still due of the messages that the server has accepted.
// It knows the end by a message that c sends itself.
func (s *scene) rest(c *mq.Client) (messages []mq.Packet) {
	s.Helper()
	marker := s.unique()
	c.Subscribe(marker, 1)
	c.Publish(marker, "", 1)
	for deadline := time.Now().Add(patience); ; {
		p := c.Receive()
		if p.Topic == marker {
			return messages
		}
		s.True(time.Now().Before(deadline), "the messages have no end")
		messages = append(messages, p)
	}
}

// only checks that the rest of c's messages have these payloads, and returns them.
func (s *scene) only(c *mq.Client, payloads ...string) []mq.Packet {
	s.Helper()
	messages := s.rest(c)
	s.Equal(payloads, payloadsOf(messages))
	return messages
}

func payloadsOf(messages []mq.Packet) (payloads []string) {
	for _, p := range messages {
		payloads = append(payloads, p.Payload)
	}
	return payloads
}

// retained returns what a new subscription to all of the scene's topics gets.
func (s *scene) retained() []mq.Packet {
	s.Helper()
	c := s.watcher()
	defer c.Close()
	return s.rest(c)
}

// eventually asks until the answer is yes. It is for what the server does with no acknowledgement, and each try is an exchange.
func (s *scene) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); {
		s.True(time.Now().Before(deadline), "still waiting until %s", what)
	}
}

// refused checks that a CONNECT gets this code, and that the connection ends.
func (s *scene) refused(o mq.Options, codes ...byte) {
	s.Helper()
	c := s.dial()
	s.oneOf(codes, c.Hello(o).Code)
	s.Empty(c.Drain())
}

// closed checks that the server ends a connection, under MQTT 5 with one of these codes.
func (s *scene) closed(c *mq.Client, codes ...byte) {
	s.Helper()
	if last := c.ExpectClose(); s.v5() {
		s.oneOf(codes, last.Code)
	}
}

// oneOf checks a reason code, of which zero stands for none.
func (s *scene) oneOf(codes []byte, got byte) {
	s.Helper()
	if code, differs := forMosquitto(mosquittoCodes, s.Name()); differs {
		codes = []byte{code}
	}
	s.Contains(codes, got, "the reason code is %#02x, and should be one of [% #x]", got, codes)
}
