package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/mqtt/hub"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
)

const (
	connectWait = 10 * time.Second
	// clusterWait bounds the wait for a leader or a coordinator.
	clusterWait = records.WriteTimeout
	// A client must take each piece within writeWait, or within farewellWait once its connection is ending.
	pieceBytes   = 64 << 10
	writeWait    = time.Minute
	farewellWait = time.Second
	// lastPacketsWait is how long a connection whose session another wants still reads.
	lastPacketsWait = 50 * time.Millisecond
)

// errGoodbye ends a connection whose client has sent DISCONNECT.
var errGoodbye = errors.New("the client has disconnected")

// connection is one client's.
type connection struct {
	server *server
	conn   net.Conn
	lease  uint64
	// node ends with the broker, and ctx, for a cause, with the connection.
	node, ctx context.Context
	cancel    context.CancelCauseFunc
	released  chan struct{}
	evicted   atomic.Bool

	// These are the reader's, and the others may read them once the session has begun.
	caller      protocol.Caller
	in          input
	reader      packet.Reader
	framed      bool
	mostBytes   int // of a packet to the client
	window      int
	keepAlive   time.Duration
	member      *hub.Member
	durable     bool
	filterCount int
	filterBytes int

	// These are the reader's alone. heard says that a packet has come since the deadline was set.
	heard, accepted bool
	farewell        farewell
	inbound         inbound

	writing sync.Mutex
	// broken says that a write has failed, perhaps within a packet.
	broken bool

	tasks  tasks
	saving sync.Mutex
	// mu is taken after saving, and before the hub's.
	mu       sync.Mutex
	state    state
	outbound outbound
}

// farewell is what the coordinator is told at the end.
type farewell struct {
	// claimed says that it may have given this connection the session.
	claimed, cancelWill bool
	expirySeconds       uint32
}

func newConnection(node context.Context, s *server, conn protocol.Conn) *connection {
	c := &connection{
		server: s, conn: conn.Conn, lease: max(rand.Uint64(), 1), node: node, released: make(chan struct{}), mostBytes: math.MaxInt32,
		caller: protocol.Caller{Principal: conn.Principal, Address: conn.RemoteAddr().String(), Listener: conn.Listener},
	}
	c.ctx, c.cancel = context.WithCancelCause(node)
	c.in, c.reader = input{from: c.conn, beforeRead: c.beforeRead}, packet.Reader{From: &c.in, MaxBytes: s.maxPacketBytes}
	return c
}

// stop ends the connection, from any goroutine. The first cause counts.
func (c *connection) stop(cause error) {
	c.cancel(cause)
	_ = c.conn.SetReadDeadline(time.Now())
	_ = c.conn.SetWriteDeadline(time.Now().Add(farewellWait))
}

func (c *connection) run() {
	defer close(c.released)
	err := c.open()
	if err == nil {
		c.server.metrics.connected.Inc()
		defer c.server.metrics.connected.Dec()
	}
	for err == nil {
		var p packet.Packet
		if p, err = c.reader.Read(); err == nil {
			c.heard = true
			err = c.handle(p)
		}
	}
	c.close(err)
}

// beforeRead finishes what has been read so far, and sets how long the next packet may take.
func (c *connection) beforeRead() error {
	if err := c.flush(); err != nil {
		return err
	}
	if c.heard {
		var deadline time.Time
		if c.heard = false; c.keepAlive > 0 {
			deadline = time.Now().Add(c.keepAlive * 3 / 2)
		}
		_ = c.conn.SetReadDeadline(deadline)
	}
	// These come after that, which may have undone their deadlines.
	if c.evicted.Load() {
		_ = c.conn.SetReadDeadline(time.Now().Add(lastPacketsWait))
	}
	return context.Cause(c.ctx)
}

func (c *connection) handle(p packet.Packet) error {
	switch p := p.(type) {
	case *packet.Publish:
		return c.receive(p)
	case packet.Ack:
		if p.Type == packet.TypePubrel {
			c.release(p.ID)
			return nil
		}
		return c.acknowledged(p)
	}
	if err := c.flush(); err != nil {
		return err
	}
	switch p := p.(type) {
	case *packet.Subscribe:
		return aside(func() error { return c.subscribe(p) })
	case *packet.Unsubscribe:
		return aside(func() error { return c.unsubscribe(p) })
	case *packet.Disconnect:
		if expiry := p.SessionExpirySeconds; expiry != nil && *expiry > 0 && !c.durable && c.server.maxSessionExpiry > 0 {
			return packet.Errorf(packet.ProtocolError, "a DISCONNECT cannot give an expiry to a session that had none")
		} else if expiry != nil {
			c.farewell.expirySeconds = min(*expiry, c.server.maxSessionExpiry)
		}
		c.farewell.cancelWill = p.Reason == packet.Success
		return errGoodbye
	}
	return c.reply(packet.Ping{})
}

// close tells the client why, and the coordinator what has become of the session.
func (c *connection) close(err error) {
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
	case c.evicted.Load():
		err = errTakenOver
	case c.accepted:
		err = packet.Errorf(packet.KeepAliveOver, "nothing has come for one and a half times the keep alive of %s", c.keepAlive)
	default:
		err = packet.Errorf(packet.KeepAliveOver, "no CONNECT has come in %s", connectWait)
	}
	_ = c.flush() // of what came before a bad packet
	c.stop(err)
	c.tasks.end()
	if refusal, ours := errors.AsType[*packet.Error](context.Cause(c.ctx)); ours {
		c.explain(refusal)
	}
	if c.framed {
		_ = c.writeRaw(closingFrame())
	}
	_ = c.conn.Close()
	c.releaseSession()
}

func (c *connection) explain(refusal *packet.Error) {
	s, text := c.server, strings.ReplaceAll(strings.ToValidUTF8(fmt.Sprintf("%.500s", refusal.Text), "?"), "\x00", "?")
	s.metrics.disconnection.WithLabelValues(fmt.Sprintf("%#02x", byte(refusal.Reason))).Inc()
	if slices.Contains([]packet.Reason{packet.ShuttingDown, packet.TakenOver, packet.KeepAliveOver, packet.BadLogin}, refusal.Reason) {
		s.logger.Debug("closing a connection", "client", c.caller.Address, "client_id", c.caller.ClientID, "because", text)
	} else {
		s.logger.Log(c.node, s.warnings.Level(), "closing a connection", "client", c.caller.Address, "client_id", c.caller.ClientID, "because", text)
	}
	for _, text := range []string{text, ""} { // the client may have no room for words
		var last outgoing = &packet.Disconnect{Reason: refusal.Reason, Text: text}
		switch reason := refusal.Reason; {
		case c.accepted:
		case c.reader.Version == 0 && reason != packet.UnsupportedVersion: // it may not speak MQTT at all
			return
		case reason == packet.Busy || reason == packet.ShuttingDown || reason == packet.TakenOver:
			last = &packet.Connack{Reason: packet.Unavailable, Text: text}
		default:
			last = &packet.Connack{Reason: reason, Text: text}
		}
		if bytes := last.Append(nil, c.reader.Version); len(bytes) <= c.mostBytes {
			_ = c.write(bytes)
			return
		}
	}
}

// outgoing is a packet that a server sends.
type outgoing interface {
	Append(to []byte, v packet.Version) []byte
}

// reply sends a packet that cannot be left out.
func (c *connection) reply(p outgoing) error {
	bytes := p.Append(nil, c.reader.Version)
	if len(bytes) > c.mostBytes {
		return packet.Errorf(packet.TooLarge, "an answer has %d bytes, and the client takes %d", len(bytes), c.mostBytes)
	}
	return c.write(bytes)
}

// write sends whole packets.
func (c *connection) write(packets []byte) error {
	if c.framed && len(packets) > 0 {
		packets = appendFrame(make([]byte, 0, len(packets)+ws.MaxHeaderSize), ws.OpBinary, packets)
	}
	return c.writeRaw(packets)
}

// writeRaw leaves it to the reader to find that the client has gone, after the last packets that it has sent.
func (c *connection) writeRaw(bytes []byte) error {
	if len(bytes) == 0 {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	for piece := range slices.Chunk(bytes, pieceBytes) {
		if c.broken {
			return nil
		}
		if _ = c.conn.SetWriteDeadline(time.Now().Add(writeWait)); c.ctx.Err() != nil {
			_ = c.conn.SetWriteDeadline(time.Now().Add(farewellWait))
		}
		if _, err := c.conn.Write(piece); errors.Is(err, os.ErrDeadlineExceeded) {
			c.broken = true
			return packet.Errorf(packet.OverQuota, "the client does not take what is sent to it")
		} else if err != nil {
			c.broken = true
		}
	}
	return nil
}

// throttle counts some bytes against one of the client's quotas, and waits for as long as it is over that.
func (c *connection) throttle(key string, bytes int) error {
	service := c.server.service
	if account := service.Quota(c.caller, key); account.Limited() {
		if wait := service.Spend(account, float64(bytes)); wait > 0 {
			return notify.Sleep(c.ctx, wait, nil)
		}
	}
	return nil
}

// unavailable ends a connection for which the cluster has failed to do something, unless it has ended for another cause.
func (c *connection) unavailable(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or[error](context.Cause(c.ctx), packet.Errorf(packet.Busy, "%v", err))
}
