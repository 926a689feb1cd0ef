package kafka

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/buffer"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/socket"
)

const (
	// firstReadBytes is the most that is allocated for a frame on the word of its size alone, unless the client has
	// sent a larger one before. That is believed up to maxTrustedBytes.
	firstReadBytes  = 4 << 10
	maxTrustedBytes = 4 << 20
	// A frame, in either direction, has transferGrace to get across, and more if it is large. A client
	// that stalls therefore holds its memory for only so long.
	transferGrace         = 30 * time.Second
	slowestBytesPerSecond = 256 << 10
)

// connection is one client's connection.
type connection struct {
	*server
	conn         protocol.Conn
	reader       *bufio.Reader
	prompt       socket.Prompt // may be nil
	address      string
	onController bool
	pipeline     pipeline
	login        login
	// throttle is how long to wait before the next request is read.
	throttle time.Duration
	// largest is the size of the largest frame that has arrived whole.
	largest int
}

func newConnection(s *server, conn protocol.Conn) *connection {
	c := &connection{
		server: s, conn: conn, reader: bufio.NewReaderSize(conn, firstReadBytes), address: conn.RemoteAddr().String(),
		prompt: socket.PromptOf(conn.Conn),
		onController: slices.ContainsFunc(s.node.Listeners, func(l config.Listener) bool {
			return l.Controller && l.Name == conn.Listener
		}),
		login: login{guard: s.node.Security.Guards[conn.Listener], due: time.Now().Add(s.node.Security.HandshakeTimeout)},
	}
	if proxy, proxied := conn.Conn.(handler.ProxyConn); proxied {
		c.conn.Principal, c.address, c.login.guard = proxy.Principal, proxy.Address, nil
	}
	return c
}

func (c *connection) serve(ctx context.Context) {
	// A drain interrupts reading, and nothing else. An error means that the connection is closed already.
	stop := context.AfterFunc(c.draining, func() { _ = c.conn.SetReadDeadline(time.Now()) })
	defer stop()
	defer c.pipeline.close()
	for {
		if err := contain(func() error { return c.serveOne(ctx) }); err != nil {
			c.report(ctx, err)
			return
		}
	}
}

// contain keeps a bug from costing more than a connection.
func contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = badFrame(panicked, "a bug in balsa: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

func (c *connection) serveOne(ctx context.Context) error {
	if err := c.sitOut(ctx); err != nil {
		return err
	}
	call, postponed := c.newCall(), false
	defer func() {
		if !postponed {
			call.claim.shrinkTo(0)
		}
	}()

	borrowed, err := c.readFrame(ctx, &call.claim)
	if err != nil {
		return err
	}
	frame := borrowed.Bytes
	if c.login.bare {
		return c.stepBare(ctx, frame)
	}
	if err := c.login.permit(keyOf(frame)); err != nil {
		return err
	}
	key := keyOf(frame)
	if key != kmsg.Produce { // it must see what the requests before it have done
		c.pipeline.waiting.Wait()
	}
	if err := call.respond(ctx, frame); err != nil {
		return err
	}
	if key == kmsg.Produce { // which keeps nothing of its frame, and is the one that is often large
		borrowed.Free()
	}
	if !c.login.pending() {
		call.settleQuotas(len(frame))
		c.throttle = call.throttle
	}
	if call.finish != nil {
		call.claim.shrinkTo(call.itemsClaim)
		if postponed = c.pipelines(); postponed {
			c.postpone(ctx, call)
			return nil
		}
		c.finishInTurn(ctx, call)
	}
	err = c.reply(call)
	return cmp.Or(call.last, err)
}

func (c *connection) newCall() *call {
	caller := protocol.Caller{Principal: cmp.Or(c.conn.Principal, protocol.Anonymous), Address: c.address, Listener: c.conn.Listener}
	memory := c.memory
	if session := &c.login.session; session.Begun() {
		caller.Principal, caller.Delegated = session.Principal, session.Delegated
	} else if c.login.pending() {
		memory = c.loginMemory
	}
	return &call{server: c.server, onController: c.onController, claim: claim{budget: memory}, caller: caller, login: &c.login}
}

func (c *connection) reply(call *call) error {
	name := kmsg.NameForKey(call.response.Key())
	c.metrics.requests.WithLabelValues(name).Inc()
	c.metrics.requestSeconds.WithLabelValues(name).Observe(time.Since(call.began).Seconds())
	if call.silent {
		return nil
	}
	room := buffer.Get(usualReplyBytes)
	defer room.Free()
	reply, err := call.encode(room.Bytes)
	if err != nil {
		return err
	}
	call.response, call.finish = nil, nil
	call.claim.shrinkTo(int64(reply.held))
	for _, span := range reply.spans {
		c.metrics.fetchedBytes.Add(float64(span.Len()))
	}
	if err := c.conn.SetWriteDeadline(transferDeadline(reply.size)); err != nil {
		return err
	}
	return reply.send(c.conn.Conn)
}

// readFrame returns the next request, without its size.
func (c *connection) readFrame(ctx context.Context, claim *claim) (*buffer.Buffer, error) {
	var idleDeadline time.Time
	if c.node.IdleTimeout > 0 {
		idleDeadline = time.Now().Add(c.node.IdleTimeout)
	}
	if err := c.readUntil(idleDeadline); err != nil {
		return nil, err
	}
	var prefix [4]byte
	if _, err := io.ReadFull(c.reader, prefix[:]); err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix[:])))
	switch {
	case size < 0 || size < fixedHeaderBytes && !c.login.bare:
		return nil, badFrame(malformed, "a frame of %d bytes is too short to be a request", size)
	case c.login.pending() && size > int(c.node.Security.MaxLoginBytes):
		return nil, badFrame(tooLarge, "before a login, a frame of %d bytes is over sasl.server.max.receive.size, which is %d; "+
			"the client may be speaking TLS or another protocol", size, c.node.Security.MaxLoginBytes)
	case size > int(c.node.MaxRequestBytes):
		return nil, badFrame(tooLarge, "a frame of %d bytes is over socket.request.max.bytes, which is %d; "+
			"the client may be speaking TLS or another protocol", size, c.node.MaxRequestBytes)
	}

	if err := c.readUntil(transferDeadline(size)); err != nil {
		return nil, err
	}
	return c.readBody(ctx, claim, size)
}

// readBody doubles its buffer, so that is never much larger than what the client has shown that it can send.
func (c *connection) readBody(ctx context.Context, claim *claim, size int) (*buffer.Buffer, error) {
	frame := new(buffer.Buffer)
	for have := 0; have < size; have = len(frame.Bytes) {
		want := min(size, max(2*have, firstReadBytes, buffer.Capacity(min(c.largest, maxTrustedBytes))))
		if err := claim.grow(ctx, int64(buffer.Capacity(want)-cap(frame.Bytes))); err != nil {
			return nil, err
		}
		larger := buffer.Get(want)
		copy(larger.Bytes, frame.Bytes)
		frame.Free()
		frame = larger
		if _, err := io.ReadFull(c.reader, frame.Bytes[have:]); err != nil {
			return nil, fmt.Errorf("reading a frame of %d bytes: %w", size, err)
		}
	}
	c.largest = max(c.largest, size)
	return frame, nil
}

// readUntil sets the deadline for reading. It looks for a drain afterwards, since it may just have
// replaced the drain's deadline.
func (c *connection) readUntil(deadline time.Time) error {
	if c.login.pending() {
		deadline = c.login.due
	}
	if err := c.conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	return c.draining.Err()
}

func transferDeadline(bytes int) time.Time {
	return time.Now().Add(transferGrace + time.Duration(bytes/slowestBytesPerSecond)*time.Second)
}

// report says why the connection ends.
func (c *connection) report(ctx context.Context, err error) {
	level := slog.LevelDebug
	if bad, ok := errors.AsType[*badFrameError](err); ok {
		c.metrics.badFrames.WithLabelValues(string(bad.reason)).Inc()
		level = c.warnings.Level()
		if bad.reason == panicked {
			level = slog.LevelError
		}
	}
	if !errors.Is(err, io.EOF) {
		c.logger.Log(ctx, level, "closing a Kafka connection",
			"client", c.address, "listener", c.conn.Listener, "error", err)
	}
}
