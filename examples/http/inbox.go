package main

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/balsa/balsa/broker/protocol"
)

// inbox is a [net.Listener] whose connections are those that the broker has accepted.
type inbox struct {
	conns chan net.Conn
	// closed ends with Close, and impatient with dropSilent.
	closed, impatient context.Context
	stop, dropSilent  context.CancelFunc
}

func newInbox() *inbox {
	in := &inbox{conns: make(chan net.Conn)}
	in.closed, in.stop = context.WithCancel(context.Background())
	in.impatient, in.dropSilent = context.WithCancel(context.Background())
	return in
}

// lend gives the server a connection, and returns when that is done with it.
func (in *inbox) lend(ctx context.Context, conn protocol.Conn) {
	ctx, giveBack := context.WithCancel(ctx)
	defer giveBack()
	lent := &lentConn{Conn: conn, giveBack: giveBack}
	// Shutdown would wait five seconds for a client that has not said a word.
	defer context.AfterFunc(in.impatient, func() {
		if !lent.spoken.Load() {
			_ = lent.Close()
		}
	})()
	select {
	case in.conns <- lent:
		<-ctx.Done()
	case <-in.closed.Done():
	case <-ctx.Done():
	}
}

func (in *inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-in.conns:
		return conn, nil
	case <-in.closed.Done():
		return nil, net.ErrClosed
	}
}

func (in *inbox) Close() error {
	in.stop()
	return nil
}

func (*inbox) Addr() net.Addr { return new(net.TCPAddr) }

type lentConn struct {
	protocol.Conn
	giveBack func()
	spoken   atomic.Bool
}

func (c *lentConn) Read(p []byte) (int, error) {
	defer c.spoken.Store(true)
	return c.Conn.Read(p)
}

func (c *lentConn) Close() error {
	defer c.giveBack()
	return c.Conn.Close()
}

type connKey struct{}

// withConn and connOf bring a connection to its requests.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn.(*lentConn).Conn)
}

func connOf(ctx context.Context) protocol.Conn { return ctx.Value(connKey{}).(protocol.Conn) }
