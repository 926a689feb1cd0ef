package mqtttest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Connect dials, and connects. The server must accept.
func Connect(tb testing.TB, address string, o Options) *Client {
	tb.Helper()
	return Dial(tb, address).Connect(o)
}

// Connect is Hello where the server must accept. It returns c.
func (c *Client) Connect(o Options) *Client {
	c.tb.Helper()
	require.Zero(c.tb, c.Hello(o).Code, "the server refused: %v", c.Connack)
	return c
}

// Hello sends a CONNECT, and returns the CONNACK whatever that says.
func (c *Client) Hello(o Options) Packet {
	c.tb.Helper()
	c.Version, c.name, c.rules.asked = o.version(), o.ClientID, o.Props
	c.Write(o.Encode())
	c.Connack = c.Next()
	return c.Connack
}

// Request sends a packet, under the next id unless it has one, and returns the answer, which must have that id.
func (c *Client) Request(p Packet, answer Type) Packet {
	c.tb.Helper()
	if p.ID == 0 {
		p.ID = c.NextID()
	}
	c.Send(p)
	got := c.Expect(answer)
	require.Equal(c.tb, p.ID, got.ID, "the packet id of %v", got)
	return got
}

// Subscribe subscribes to a filter. The server must grant the QoS.
func (c *Client) Subscribe(filter string, qos byte) {
	c.tb.Helper()
	c.SubscribeWith(Filter{Filter: filter, QoS: qos})
}

// SubscribeWith is Subscribe with options and properties.
func (c *Client) SubscribeWith(f Filter, props ...Prop) {
	c.tb.Helper()
	got := c.Request(Packet{Type: SUBSCRIBE, Filters: []Filter{f}, Props: props}, SUBACK)
	require.Equal(c.tb, []byte{f.QoS}, got.Codes, "subscribing to %.80q: %v", f.Filter, got)
}

// Unsubscribe unsubscribes, and returns the codes, which only MQTT 5 has.
func (c *Client) Unsubscribe(filters ...string) []byte {
	c.tb.Helper()
	p := Packet{Type: UNSUBSCRIBE}
	for _, f := range filters {
		p.Filters = append(p.Filters, Filter{Filter: f})
	}
	return c.Request(p, UNSUBACK).Codes
}

// Publish publishes a message, with all the exchange that its QoS has. The server must accept it.
func (c *Client) Publish(topic, payload string, qos byte) {
	c.tb.Helper()
	c.PublishWith(Packet{Topic: topic, Payload: payload, QoS: qos})
}

// PublishWith is Publish with flags and properties. The packet needs no Type.
func (c *Client) PublishWith(p Packet) {
	c.tb.Helper()
	got := c.TryPublish(p)
	require.Less(c.tb, got.Code, byte(0x80), "publishing to %.80q: %v", p.Topic, got)
}

// TryPublish is PublishWith where MQTT 5 may refuse. It returns the last acknowledgement, of which QoS 0 has none.
func (c *Client) TryPublish(p Packet) Packet {
	c.tb.Helper()
	p.Type = PUBLISH
	switch p.QoS {
	case 0:
		c.Send(p)
		return Packet{}
	case 1:
		return c.Request(p, PUBACK)
	}
	got := c.Request(p, PUBREC)
	if got.Code >= 0x80 {
		return got
	}
	return c.Request(Packet{Type: PUBREL, ID: got.ID}, PUBCOMP)
}

// Acknowledge acknowledges a message, with all the exchange that its QoS has.
func (c *Client) Acknowledge(message Packet) {
	c.tb.Helper()
	switch message.QoS {
	case 1:
		c.Send(Packet{Type: PUBACK, ID: message.ID})
	case 2:
		c.Request(Packet{Type: PUBREC, ID: message.ID}, PUBREL)
		c.Send(Packet{Type: PUBCOMP, ID: message.ID})
	}
}

// Receive returns the next message, and acknowledges it. Expect(PUBLISH) is the way not to.
func (c *Client) Receive() Packet {
	c.tb.Helper()
	p := c.Expect(PUBLISH)
	c.Acknowledge(p)
	return p
}

// ExpectMessage is Receive where the message must be this one.
func (c *Client) ExpectMessage(topic, payload string) Packet {
	c.tb.Helper()
	p := c.Receive()
	require.Equal(c.tb, [2]string{topic, payload}, [2]string{p.Topic, p.Payload}, "the next message's topic and payload")
	return p
}

// Ping sends a PINGREQ, and waits for the answer.
func (c *Client) Ping() {
	c.tb.Helper()
	c.Send(Packet{Type: PINGREQ})
	c.Expect(PINGRESP)
}

// Disconnect sends a DISCONNECT, and waits until the server has closed. It drops what is unread.
func (c *Client) Disconnect() {
	c.tb.Helper()
	c.Send(Packet{Type: DISCONNECT})
	c.Drain()
	c.Close()
}
