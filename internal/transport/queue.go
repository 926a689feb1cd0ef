package transport

import (
	"context"
	"net"
	"sync"
)

// Queue is a [net.Listener] for libraries that insist on accepting by themselves. Its connections
// are those that a [Listener] has accepted and sorted.
type Queue struct {
	addr   queueAddr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewQueue returns a queue whose Addr reads as name.
func NewQueue(name string) *Queue {
	return &Queue{addr: queueAddr(name), conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Serve hands a connection to Accept, and waits until its taker closes it, the queue is closed or
// ctx ends.
func (q *Queue) Serve(ctx context.Context, conn net.Conn) {
	ctx, release := context.WithCancel(ctx)
	defer release()
	select {
	case q.conns <- &lentConn{Conn: conn, release: release}:
	case <-q.closed:
	case <-ctx.Done():
	}
	select {
	case <-q.closed:
	case <-ctx.Done():
	}
}

// Accept implements [net.Listener].
func (q *Queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener].
func (q *Queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

// Addr implements [net.Listener].
func (q *Queue) Addr() net.Addr { return q.addr }

type queueAddr string

func (queueAddr) Network() string  { return "balsa" }
func (a queueAddr) String() string { return string(a) }

type lentConn struct {
	net.Conn
	release func()
}

func (c *lentConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
