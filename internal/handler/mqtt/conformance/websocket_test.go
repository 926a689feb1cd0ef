package conformance

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Chapter 6: WebSocket.

// webSocket writes a binary frame for each Write, and fails its test if the server sends data in any other.
type webSocket struct {
	net.Conn
	s        *scene
	protocol string
	unread   bytes.Buffer
}

func (s *scene) webSocket(protocols ...string) (*webSocket, *mq.Client) {
	s.Helper()
	socket := s.socket(server.websocket)
	dialer := ws.Dialer{Protocols: protocols, NetDial: func(context.Context, string, string) (net.Conn, error) { return socket, nil }}
	conn, early, handshake, err := dialer.Dial(s.Context(), fmt.Sprintf("ws://%v/mqtt", socket.RemoteAddr()))
	s.NoError(err)
	s.Nil(early, "the server spoke before the client")
	w := &webSocket{Conn: conn, s: s, protocol: handshake.Protocol}
	c := mq.New(s.T, w)
	c.Version = s.version
	return w, c
}

func (w *webSocket) send(op ws.OpCode, last bool, payload []byte) error {
	frame, err := ws.CompileFrame(ws.MaskFrame(ws.NewFrame(op, last, payload)))
	if err == nil {
		_, err = w.Conn.Write(frame)
	}
	return err
}

func (w *webSocket) Write(b []byte) (int, error) { return len(b), w.send(ws.OpBinary, true, b) }

func (w *webSocket) Read(b []byte) (int, error) {
	for w.unread.Len() == 0 {
		header, err := ws.ReadHeader(w.Conn)
		if err != nil {
			return 0, err
		}
		w.s.False(header.Masked, "a server does not mask")
		switch header.OpCode {
		case ws.OpBinary, ws.OpContinuation:
			w.s.Less(header.Length, int64(1<<20), "no test asks for so much")
			_, err = io.CopyN(&w.unread, w.Conn, header.Length)
		case ws.OpClose:
			return 0, io.EOF
		case ws.OpPing, ws.OpPong:
			_, err = io.CopyN(io.Discard, w.Conn, header.Length)
		default:
			w.s.Fatalf("the server sent a frame of type %d", header.OpCode)
		}
		if err != nil {
			return 0, err
		}
	}
	return w.unread.Read(b)
}

func TestWebSocketCarriesMessagesInBinaryFrames(t *testing.T) {
	check(t, spec{v311: "MQTT-6.0.0-1 MQTT-6.0.0-4", v5: "MQTT-6.0.0-1 MQTT-6.0.0-4"}, func(s *scene) {
		w, c := s.webSocket("chat", "mqtt")
		s.Equal("mqtt", w.protocol)
		c.Connect(s.brief()).Subscribe(s.topic("a"), 2)
		// A frame has three ways to give its length.
		for _, length := range []int{1, 200, 70000} {
			payload := strings.Repeat("\xff", length)
			c.Publish(s.topic("a"), payload, 2)
			c.ExpectMessage(s.topic("a"), payload)
		}
	})
}

func TestWebSocketFramesNeedNotMatchPackets(t *testing.T) {
	check(t, spec{v311: "MQTT-6.0.0-2", v5: "MQTT-6.0.0-2"}, func(s *scene) {
		watcher := s.watcher()
		for _, size := range []int{1, 7, 1000} {
			for _, fragments := range []bool{false, true} {
				w, c := s.webSocket("mqtt")
				stream := slices.Concat(s.brief().Encode(), s.message(1, 1, "a").Encode(s.version), s.message(1, 2, "b").Encode(s.version))
				op := ws.OpBinary
				for part := range slices.Chunk(stream, size) {
					s.NoError(w.send(op, !fragments, part))
					if fragments {
						op = ws.OpContinuation
					}
				}
				s.NoError(w.send(op, true, mq.Packet{Type: mq.PINGREQ}.Encode(s.version)))
				for _, t := range []mq.Type{mq.CONNACK, mq.PUBACK, mq.PUBACK, mq.PINGRESP} {
					c.Expect(t)
				}
				s.only(watcher, "a", "b")
			}
		}
	})
}

func TestWebSocketTextFrameEndsTheConnection(t *testing.T) {
	check(t, spec{v311: "MQTT-6.0.0-1", v5: "MQTT-6.0.0-1"}, func(s *scene) {
		watcher := s.watcher()
		w, c := s.webSocket("mqtt")
		c.Connect(s.brief())
		// This is a good packet and good UTF-8, so only the frame's type is wrong.
		s.NoError(w.send(ws.OpText, true, s.message(1, 1, "text").Encode(s.version)))
		c.ExpectClose()
		s.only(watcher)
	})
}
