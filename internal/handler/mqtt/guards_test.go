package mqtt_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/handler/mqtt"
	"github.com/balsa/balsa/internal/mqtt/mqtttest"
	"github.com/balsa/balsa/internal/security/certstest"
)

func (f fleet) addUsers(names ...string) {
	var users []kadm.UpsertSCRAM
	for _, name := range names {
		users = append(users, kadm.UpsertSCRAM{User: name, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "secret"})
	}
	_, err := f.admin().AlterUserSCRAMs(f.t.Context(), nil, users)
	require.NoError(f.t, err)
	require.NoError(f.t, f.Settle())
}

func as(user, id string) options { return options{ClientID: id, User: user, Password: "secret"} }

func subscribe(c *mqtttest.Client, filters ...string) []byte {
	p := packet{Type: mqtttest.SUBSCRIBE}
	for _, filter := range filters {
		p.Filters = append(p.Filters, mqtttest.Filter{Filter: filter, QoS: 1})
	}
	return c.Request(p, mqtttest.SUBACK).Codes
}

func TestUsersAndTheirRights(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, ".routes=vault/#:vault", ".allow.anonymous=false",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS;User:root")
	assert.EqualValues(t, 0x87, f.hello(2, as("root", "")), "before there are users")
	f.addUsers("root", "alice", "bob")
	rights := kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("mqtt").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite)
	_, err := f.admin().CreateACLs(t.Context(), rights)
	require.NoError(t, err)

	assert.EqualValues(t, 0x87, f.hello(2, options{}))
	assert.EqualValues(t, 0x86, f.hello(2, options{User: "alice", Password: "wrong"}))
	assert.EqualValues(t, 4, f.hello(2, options{Version: mqtttest.V311, User: "nobody"}))
	o := as("alice", "phone")
	o.Will = &packet{Topic: "vault/gone"}
	assert.EqualValues(t, 0x87, f.hello(2, o))
	o.Will.Topic = "gone"
	root, alice, bob := f.connect(2, as("root", "")), f.connect(2, o), f.connect(2, as("bob", "tablet"))
	assert.EqualValues(t, 0x87, f.hello(2, as("bob", "phone")), "another's client id")
	assert.Equal(t, []byte{0x87}, subscribe(bob, "#"))
	f.connect(2, as("root", "tablet"))
	assert.EqualValues(t, 0x8e, bob.ExpectClose().Code)

	root.PublishWith(packet{Topic: "vault/key", Payload: "retained", QoS: 1, Retain: true})
	assert.Equal(t, []byte{1, 0x87}, subscribe(alice, "#", "vault/+"))
	root.Publish("vault/key", "live", 1)
	root.Publish("hall", "for all", 1)
	alice.ExpectMessage("hall", "for all")
	f.awaitMetric(2, 2, "dropped_messages_total", "denied")
	assert.EqualValues(t, 0x87, alice.TryPublish(packet{Topic: "vault/key", QoS: 1, Retain: true}).Code)

	_, err = f.admin().DeleteACLs(t.Context(), rights)
	require.NoError(t, err)
	assert.EqualValues(t, 0x87, alice.TryPublish(packet{Topic: "hall", QoS: 2}).Code)
	root.Publish("hall", "no longer", 1)
	f.awaitMetric(2, 3, "dropped_messages_total", "denied")
	root.Subscribe("gone", 1)
	alice.Close()
	f.connect(2, as("root", "phone")).Publish("gone", "and no will before this", 1)
	root.ExpectMessage("gone", "and no will before this")
}

func TestQuotasHoldBackOnlyTheirClient(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	_, err := f.admin().AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("greedy")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1000}, {Key: "consumer_byte_rate", Value: 1000}},
	}})
	require.NoError(t, err)
	large := strings.Repeat("x", 500_000) // which takes minutes
	greedy, other := f.connect(2, options{ClientID: "greedy"}), f.connect(2, options{})
	greedy.Subscribe("down", 0)
	other.Subscribe("#", 0)
	greedy.Send(publish(1, "up", large, 1))
	for range 20 {
		other.Publish("down", large, 1)
		other.ExpectMessage("down", large)
	}
	f.connect(2, options{ClientID: "greedy"})
	assert.EqualValues(t, 0x8e, greedy.ExpectClose().Code, "and nothing before that")
}

func TestLimits(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, ".max.subscriptions=6", ".max.packet.bytes=70000", ".max.retained.bytes=2000", ".max.session.expiry.seconds=5")
	device := f.connect(2, lasting("d"))
	assert.EqualValues(t, 5, device.Connack.Props.NumberOr(mqtttest.SessionExpiry, 0))
	for i, want := range []byte{1, 1, 1, 1, 0x97} {
		assert.Equal(t, []byte{want}, subscribe(device, fmt.Sprint(i, strings.Repeat("x", 60_000))))
	}
	assert.Equal(t, []byte{1, 1, 0x97, 1}, subscribe(device, "a", "b", "c", "a"))
	device.Unsubscribe("a")
	assert.Equal(t, []byte{1}, subscribe(device, "c"))

	retain := func(topic string, bytes int) byte {
		return device.TryPublish(packet{Topic: topic, Payload: strings.Repeat("x", bytes), QoS: 1, Retain: true}).Code
	}
	assert.Zero(t, retain("r/1", 1000))
	f.awaitMetric(2, 1, "retained_messages")
	assert.Equal(t, []byte{0x97, 0, 0}, []byte{retain("r/2", 1000), retain("r/1", 1000), retain("r/1", 0)})
	f.awaitMetric(2, 0, "retained_bytes")
	assert.Zero(t, retain("r/2", 1000))
	assert.EqualValues(t, 0x87, retain("$SYS/broker/uptime", 1))

	assert.EqualValues(t, 0x85, f.hello(2, options{ClientID: strings.Repeat("x", 1025)}))
	device.Send(publish(0, "t", "before", 0), publish(0, "t", strings.Repeat("x", 70_000), 0))
	assert.EqualValues(t, 0x95, device.ExpectClose().Code)
	f.awaitMetric(2, 1, "closed_connections_total", "0x95")
	require.NoError(t, f.kafka().ProduceSync(t.Context(), &kgo.Record{Topic: "mqtt", Value: []byte("end")}).FirstErr())
	assert.Contains(t, valuesOf(f.stored("mqtt")), "before")
}

func TestWillsCannotRetainWithoutEnd(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, ".max.retained.bytes=100000")
	witness := f.connect(2, options{})
	witness.Subscribe("#", 0)
	var devices []*mqtttest.Client
	for i := range 10 {
		devices = append(devices, f.connect(2, options{Will: &packet{Topic: fmt.Sprint(i), Payload: strings.Repeat("x", 60_000), Retain: true}}))
	}
	for _, device := range devices {
		device.Close()
		witness.Receive()
	}
	witness.Subscribe("none", 0) // which waits for the retained messages to be read
	f.awaitMetric(2, 4, "retained_messages")
}

func TestWhichPagesMayOpenAWebSocket(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, ".websocket.origins=https://app.example")
	for origin, want := range map[string]int{"http://127.0.0.1:8080": 101, "https://app.example": 101, "https://other.example": 403, "null": 403} {
		conn, err := net.Dial("tcp", f.addresses[2])
		require.NoError(t, err)
		_, err = fmt.Fprintf(conn, "GET /mqtt HTTP/1.1\r\nHost: %s\r\nOrigin: %s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"+
			"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: mqttv3.1, mqtt\r\n\r\n", f.addresses[2], origin)
		require.NoError(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		assert.Equal(t, want, response.StatusCode, origin)
		require.NoError(t, response.Body.Close())
		require.NoError(t, conn.Close())
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		"port=1883":                        "no setting balsa.protocol.mqtt.port; its keys are listeners, topic",
		"listeners=127.0.0.1:1883":         "want NAME://HOST:PORT",
		"listeners=,":                      "at least one",
		"listeners=MQTTS://127.0.0.1:8883": "without which it has no TLS",
		"topic=a/b":                        "may have only ASCII letters",
		"routes=a/#":                       "FILTER:TOPIC",
		"routes=a/#/b:t":                   "# must be its last level",
		"routes=a:__consumer_offsets":      "does not begin with __",
		"allow.anonymous=yes":              "true or false",
		"websocket.origins=app.example":    "origins such as",
		"max.inflight.messages=0":          `max.inflight.messages has "0": want a whole number from 1 to 10000`,
	} {
		key, value, _ := strings.Cut(setting, "=")
		_, err := balsatest.Start(balsatest.Config{Settings: map[string]string{"balsa.protocols": "kafka,mqtt", mqtt.SettingsPrefix + key: value}})
		assert.ErrorContains(t, err, want)
	}
}

func TestACertificateNamesItsDevice(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "ca")
	f := newFleet(t, 1, ".allow.anonymous=false", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MQTT:SSL",
		"ssl.keystore.location="+authority.Issue("node").KeyStore(), "ssl.truststore.location="+authority.TrustStore(), "ssl.client.auth=requested",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS")
	_, err := f.admin().CreateACLs(t.Context(),
		kadm.NewACLs().Allow("User:CN=meter").AllowHosts("*").Topics("mqtt").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpWrite))
	require.NoError(t, err)
	dial := func(own ...certstest.Holder) *mqtttest.Client {
		conn, err := tls.Dial("tcp", f.addresses[2], authority.ClientConfig(own...))
		require.NoError(t, err)
		return mqtttest.New(t, conn)
	}
	assert.EqualValues(t, 0x87, dial().Hello(options{}).Code)
	reading := packet{Topic: "power", QoS: 1}
	assert.Zero(t, dial(authority.Issue("meter")).Connect(options{}).TryPublish(reading).Code)
	assert.EqualValues(t, 0x87, dial(authority.Issue("lamp")).Connect(options{}).TryPublish(reading).Code)
}
