// Package mqtttest is a raw client of MQTT 3.1.1 and 5, for tests. It shares no code with the broker, can send
// any bytes, and fails the test if the server sends what the specification forbids.
//
//	c := mqtttest.Connect(t, address, mqtttest.Options{ClientID: "lamp", Resume: true, Expiry: 60})
//	c.Subscribe("home/#", 1)
//	c.Publish("home/lamp", "on", 1)
//	c.ExpectMessage("home/lamp", "on")
//
// A client has no goroutine, and so reads and acknowledges only when it is told to. It belongs to the goroutine
// of its test. Every wait fails the test after a minute.
package mqtttest

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	patience = time.Minute
	// maxHeld bounds the packets that are set aside during the wait for another.
	maxHeld = 1 << 17
	// traced is how many of its last packets a client shows when its test fails.
	traced = 12
)

// Client is one connection.
type Client struct {
	// Version decides how packets are written and read. Connect and Hello set it.
	Version Version
	// Connack is the server's answer to Connect or Hello.
	Connack Packet

	tb     testing.TB
	name   string
	conn   net.Conn
	reader *bufio.Reader
	rules  conversation
	lastID uint16
	held   []Packet
	trace  []string
}

// New returns a client that has sent nothing on conn yet, and closes that when the test ends.
func New(tb testing.TB, conn net.Conn) *Client {
	c := &Client{Version: V5, tb: tb, conn: conn, reader: bufio.NewReader(conn), rules: conversation{inflight: map[uint16]bool{}}}
	tb.Cleanup(func() {
		c.Close()
		if tb.Failed() {
			tb.Logf("the last packets of client %.40q at %v:\n%s", c.name, conn.RemoteAddr(), strings.Join(c.trace, "\n"))
		}
	})
	return c
}

// Dial returns a client that has sent nothing on its TCP connection yet.
func Dial(tb testing.TB, address string) *Client {
	tb.Helper()
	conn, err := net.DialTimeout("tcp", address, patience)
	require.NoError(tb, err)
	return New(tb, conn)
}

// Close closes the connection without a DISCONNECT, as a failure would.
func (c *Client) Close() { _ = c.conn.Close() }

// Write sends any bytes. That the server has closed is no failure: the next read tells of it, after the server's last words.
func (c *Client) Write(b []byte) {
	c.tb.Helper()
	c.note("> [" + hex(b) + "]")
	_ = c.conn.SetWriteDeadline(time.Now().Add(patience))
	if _, err := c.conn.Write(b); err != nil {
		require.NotErrorIs(c.tb, err, os.ErrDeadlineExceeded, "the server does not read")
		c.note("> " + err.Error())
	}
}

// Send writes packets, as they are, in one piece.
func (c *Client) Send(packets ...Packet) {
	c.tb.Helper()
	var b []byte
	for _, p := range packets {
		c.rules.sent(p)
		b = append(b, p.Encode(c.Version)...)
	}
	c.Write(b)
}

// NextID returns the next packet id in turn.
func (c *Client) NextID() uint16 {
	c.lastID = max(c.lastID+1, 1)
	return c.lastID
}

// Read returns the next packet, or false if the connection has ended.
func (c *Client) Read() (Packet, bool) {
	c.tb.Helper()
	if len(c.held) > 0 {
		p := c.held[0]
		c.held = c.held[1:]
		return p, true
	}
	return c.read(time.Now().Add(patience), "a packet or the connection's end")
}

// Next returns the next packet, which must come.
func (c *Client) Next() Packet {
	c.tb.Helper()
	p, ok := c.Read()
	require.True(c.tb, ok, "the server closed the connection")
	return p
}

// Expect returns the next packet of a type. Those of other types are kept, in order, for later calls.
func (c *Client) Expect(t Type) Packet {
	c.tb.Helper()
	if i := slices.IndexFunc(c.held, func(p Packet) bool { return p.Type == t }); i >= 0 {
		p := c.held[i]
		c.held = slices.Delete(c.held, i, i+1)
		return p
	}
	for deadline := time.Now().Add(patience); ; {
		p, ok := c.read(deadline, t.String())
		require.True(c.tb, ok, "the server closed the connection instead of sending %v", t)
		if p.Type == t {
			return p
		}
		require.NotEqual(c.tb, DISCONNECT, p.Type, "the server sent %v instead of %v", p, t)
		require.Less(c.tb, len(c.held), maxHeld, "too many other packets came before %v", t)
		c.held = append(c.held, p)
	}
}

// Drain returns all packets until the server closes the connection.
func (c *Client) Drain() []Packet {
	c.tb.Helper()
	for deadline := time.Now().Add(patience); ; {
		p, ok := c.read(deadline, "the connection's end")
		if !ok {
			all := c.held
			c.held = nil
			return all
		}
		require.Less(c.tb, len(c.held), maxHeld, "too many packets came before the connection's end")
		c.held = append(c.held, p)
	}
}

// ExpectClose waits for the server to close the connection, with no packet unread but a DISCONNECT.
// It returns that, or the zero Packet.
func (c *Client) ExpectClose() (disconnect Packet) {
	c.tb.Helper()
	for p, ok := c.Read(); ok; p, ok = c.Read() {
		require.Equal(c.tb, DISCONNECT, p.Type, "the server sent %v instead of closing", p)
		disconnect = p
	}
	return disconnect
}

func (c *Client) read(deadline time.Time, awaited string) (Packet, bool) {
	c.tb.Helper()
	_ = c.conn.SetReadDeadline(deadline)
	p, err := readPacket(c.reader, c.Version)
	switch {
	case errors.Is(err, errWire), errors.Is(err, os.ErrDeadlineExceeded):
		c.tb.Fatalf("waiting for %s: %v", awaited, err)
	case err != nil:
		c.note(fmt.Sprint("< ", err))
		return Packet{}, false
	}
	c.note(fmt.Sprint("< ", p))
	require.NoError(c.tb, c.rules.received(p), "the server must not send %v", p)
	return p, true
}

func (c *Client) note(line string) {
	c.trace = append(c.trace[max(0, len(c.trace)+1-traced):], line)
}
