package node

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/worker/instance"
	"github.com/balsa/balsa/proto/metadatapb"
)

// proxyWait bounds the wait for a proxy's first message, and for this broker to learn of the assignment in it.
const proxyWait = 2 * time.Second

var errSuperseded = errors.New("the instance no longer has its assignment")

// proxyDesk serves Kafka's protocol to nodes that act for a user. A node is trusted to say for whom, and is then held to that user's rights.
type proxyDesk struct {
	node *Node
	// local brings this node's own connections, which must not depend on what it advertises.
	local chan net.Conn
}

// run serves the local ones, until ctx ends.
func (d proxyDesk) run(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		select {
		case conn := <-d.local:
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				d.serve(ctx, conn)
			})
		case <-ctx.Done():
			return
		}
	}
}

// dial is a worker.Dialer.
func (d proxyDesk) dial(ctx context.Context, address string, proxy *nodepb.Proxy) (conn net.Conn, err error) {
	if n := d.node; n.broker == nil || address != n.config.InterBrokerAddress() {
		if conn, err = n.transport.Dial(ctx, transport.Peer{ID: transport.AnyID, Address: address}, nodepb.Channel_CHANNEL_PROXY); err != nil {
			return nil, err
		}
	} else {
		var far net.Conn
		conn, far = net.Pipe()
		select {
		case d.local <- far:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	_ = conn.SetDeadline(time.Now().Add(proxyWait))
	if err := errors.Join(transport.WriteHello(conn, proxy), conn.SetDeadline(time.Time{})); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (d proxyDesk) serve(ctx context.Context, conn net.Conn) {
	n, proxy := d.node, new(nodepb.Proxy)
	_ = conn.SetDeadline(time.Now().Add(proxyWait))
	if transport.ReadHello(conn, proxy) != nil || conn.SetDeadline(time.Time{}) != nil {
		return
	}
	if a := proxy.Assignment; a != nil {
		held := &assignedConn{Conn: conn, image: n.cache.Image, assignment: image.Assignment{
			Function: a.Function, Instance: a.Instance, Worker: a.Worker, Run: metadatapb.UUIDFrom(a.Run),
		}}
		late := time.After(proxyWait)
		for img, changed := n.cache.Watch(); !held.current(img); img, changed = n.cache.Watch() {
			select {
			case <-changed:
			case <-late:
				return
			case <-ctx.Done():
				return
			}
		}
		conn = held
	}
	n.frontend.Route(n.config.InterBrokerListener)(ctx, handler.ProxyConn{Conn: conn, Principal: proxy.Principal, Address: proxy.Address})
}

// assignedConn is an instance's. It lets no request through once the instance has a successor, and so fences one whose worker is cut off.
type assignedConn struct {
	net.Conn
	image      func() *image.MetadataImage
	assignment image.Assignment
	// orphaned is when the instance was first seen to have neither its assignment nor a successor. It may then still drain.
	orphaned time.Time
}

func (c *assignedConn) current(img *image.MetadataImage) bool {
	now, _ := img.Functions().Assignment(c.assignment.Function, c.assignment.Instance)
	return now == c.assignment
}

// Read looks at the image after the bytes have come, so that no request is older than its check.
func (c *assignedConn) Read(into []byte) (int, error) {
	size, err := c.Conn.Read(into)
	img := c.image()
	if c.current(img) {
		return size, err
	}
	for range img.Functions().AssignmentsOf(c.assignment.Function) {
		return 0, errSuperseded
	}
	if c.orphaned.IsZero() {
		c.orphaned = time.Now()
	} else if time.Since(c.orphaned) > 2*instance.DrainTimeout {
		return 0, errSuperseded
	}
	return size, err
}

// SyscallConn implements [syscall.Conn], for writing only.
func (c *assignedConn) SyscallConn() (syscall.RawConn, error) {
	return transport.Conn{Conn: c.Conn}.SyscallConn()
}
