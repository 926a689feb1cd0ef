package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/balsa/balsa/internal/security/certs"
)

const (
	// grpcMagic is how HTTP/2 begins. As the length of a Kafka request it would be 1.3 GB.
	grpcMagic = "PRI "
	// tlsMagic is the first byte of a handshake.
	tlsMagic = 0x16
)

// acceptedConn gives back the bytes that were read to sort a connection.
type acceptedConn struct {
	net.Conn
	first     []byte
	encrypted bool
	// principal is that of the client's certificate, or "".
	principal string
}

// PrincipalOf returns the principal of the certificate that the client of an accepted connection has shown, or "".
func PrincipalOf(conn net.Conn) string {
	if accepted, ok := conn.(*acceptedConn); ok {
		return accepted.principal
	}
	return ""
}

func (c *acceptedConn) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}

func (c *acceptedConn) peek() (string, error) {
	c.first = make([]byte, len(helloMagic))
	_, err := io.ReadFull(c.Conn, c.first)
	return string(c.first), err
}

// route serves a connection to its end. It returns an error if that should be logged.
func (l *Listener) route(ctx context.Context, raw net.Conn, routes Routes) error {
	hangUp := func() { _ = raw.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	patience := routes.IdleTimeout
	if routes.Guard.secured() {
		patience = routes.Guard.Timeout
	}
	if patience > 0 {
		_ = raw.SetDeadline(time.Now().Add(patience))
	}
	conn, shared := &acceptedConn{Conn: raw}, routes.GRPC != nil
	var first string
	var err error
	if shared || routes.Guard.TLS != nil {
		if first, err = conn.peek(); err != nil {
			return nil
		}
	}
	// A client is paced before it costs a handshake, unless only that can tell it from a node.
	paced := sync.OnceValue(func() bool { return routes.Gate == nil || routes.Gate.Pace(ctx, raw.RemoteAddr()) })
	var asNode bool
	if routes.Guard.TLS != nil && (!shared || first != helloMagic) {
		if !routes.Nodes && !paced() {
			return nil
		}
		if conn, asNode, err = routes.Guard.encrypt(conn, shared); err != nil {
			return err
		}
		if shared {
			if first, err = conn.peek(); err != nil {
				return nil
			}
		}
	}
	_ = raw.SetDeadline(time.Time{})
	switch {
	case shared && first == helloMagic:
		return l.transport.accept(ctx, conn, routes)
	case asNode || !paced():
	case shared && first == grpcMagic:
		routes.GRPC(ctx, conn)
	case routes.HTTP != nil && (first == "GET " || first == "POST"): // as Kafka's lengths, these too would be over 1 GB
		routes.HTTP(ctx, conn)
	default:
		routes.Other(ctx, conn)
	}
	return nil
}

// encrypt shakes hands with a client. One that does so as a node can be nothing else.
func (g Guard) encrypt(conn *acceptedConn, shared bool) (_ *acceptedConn, asNode bool, _ error) {
	if conn.first[0] != tlsMagic {
		return nil, false, errors.New("the client does not speak TLS")
	}
	config := g.TLS.ServerForClients()
	if shared {
		config = g.TLS.Server()
	}
	encrypted := tls.Server(conn, config)
	if err := encrypted.Handshake(); err != nil {
		return nil, false, fmt.Errorf("the TLS handshake failed: %w", err)
	}
	state := encrypted.ConnectionState()
	principal, err := g.TLS.Peer(state)
	return &acceptedConn{Conn: tlsConn{encrypted}, encrypted: true, principal: principal}, certs.IsNodeHandshake(state), err
}
