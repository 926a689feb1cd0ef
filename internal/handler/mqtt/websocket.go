package mqtt

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/balsa/balsa/internal/mqtt/packet"
)

const maxHandshakeBytes = 16 << 10

// upgrade answers the HTTP request that a connection has begun with, and has it read and write frames from then on.
func (c *connection) upgrade() error {
	var host, origin string
	var named bool
	refuse := func(status int, why string) error {
		return ws.RejectConnectionError(ws.RejectionStatus(status), ws.RejectionReason(why))
	}
	upgrader := ws.Upgrader{
		Protocol: func(offered []byte) bool {
			named = string(offered) == "mqtt"
			return named
		},
		OnHost: func(value []byte) error {
			host = string(value)
			return nil
		},
		OnHeader: func(key, value []byte) error {
			if strings.EqualFold(string(key), "Origin") {
				origin = string(value)
			}
			return nil
		},
		OnBeforeUpgrade: func() (ws.HandshakeHeader, error) {
			if !named {
				return nil, refuse(http.StatusBadRequest, "this port serves MQTT, so a WebSocket must offer the subprotocol mqtt")
			} else if !c.server.admitsOrigin(origin, host) {
				return nil, refuse(http.StatusForbidden, "the page's origin is not in "+SettingsPrefix+"websocket.origins")
			}
			return nil, nil
		},
	}
	// A client waits for the answer, so the upgrader's own buffer takes nothing of the first frame.
	first := bytes.NewReader(c.in.rest)
	if _, err := upgrader.Upgrade(struct {
		io.Reader
		io.Writer
	}{io.LimitReader(io.MultiReader(first, c.conn), maxHandshakeBytes), c.conn}); err != nil {
		return packet.Errorf(packet.ProtocolError, "the WebSocket handshake has failed: %v", err)
	}
	frames := &frameReader{connection: c}
	frames.frames = wsutil.Reader{Source: bufio.NewReaderSize(c.conn, leastBufferBytes), State: ws.StateServerSide, OnIntermediate: frames.control}
	c.in.from, c.in.rest, c.framed = frames, nil, true
	return nil
}

// admitsOrigin turns away the pages of other hosts. It cannot tell one whose name has been pointed at the broker.
func (s *server) admitsOrigin(origin, host string) bool {
	page, err := url.Parse(origin)
	return origin == "" || err == nil && strings.EqualFold(page.Hostname(), (&url.URL{Host: host}).Hostname()) ||
		slices.ContainsFunc(s.origins, func(o string) bool { return o == "*" || strings.EqualFold(o, origin) })
}

// frameReader yields the bytes of binary messages, whose bounds mean nothing to MQTT.
type frameReader struct {
	connection *connection
	frames     wsutil.Reader
	inMessage  bool
}

func (r *frameReader) Read(into []byte) (n int, err error) {
	for n == 0 && err == nil {
		if r.inMessage {
			if n, err = r.frames.Read(into); errors.Is(err, io.EOF) {
				r.inMessage, err = false, nil
			}
			continue
		}
		var header ws.Header
		switch header, err = r.frames.NextFrame(); {
		case err != nil:
		case header.OpCode.IsControl():
			err = r.control(header, &r.frames)
		case header.OpCode != ws.OpBinary:
			err = packet.Errorf(packet.ProtocolError, "a WebSocket's frames must be binary")
		default:
			r.inMessage = true
		}
	}
	if breach, is := errors.AsType[ws.ProtocolError](err); is {
		err = packet.Errorf(packet.ProtocolError, "a WebSocket's frame is refused: %v", breach)
	}
	return n, err
}

func (r *frameReader) control(header ws.Header, body io.Reader) error {
	payload, err := io.ReadAll(body) // of 125 bytes at most
	switch {
	case err != nil:
		return err
	case header.OpCode == ws.OpPing:
		return r.connection.writeRaw(appendFrame(nil, ws.OpPong, payload))
	case header.OpCode == ws.OpClose:
		return fmt.Errorf("the WebSocket is closed: %w", io.ErrClosedPipe)
	}
	return nil
}

func appendFrame(to []byte, op ws.OpCode, payload []byte) []byte {
	frame := bytes.NewBuffer(to)
	_ = ws.WriteFrame(frame, ws.NewFrame(op, true, payload)) // a buffer takes anything
	return frame.Bytes()
}

func closingFrame() []byte {
	return appendFrame(nil, ws.OpClose, ws.NewCloseFrameBody(ws.StatusNormalClosure, ""))
}
