package balsatest

import (
	"context"
	"maps"
	"net"
	"sync"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/transport"
)

// network carries the connections between a cluster's nodes, and can cut nodes off.
type network struct {
	cutOff notify.Value[map[int32]bool] // each map stays as it is

	mu     sync.Mutex // also held to change cutOff
	owners map[string]int32
	links  map[*link]struct{}
}

// link is an open connection from one node to another.
type link struct {
	net.Conn
	network  *network
	from, to int32
}

func (l *link) Close() error {
	l.network.mu.Lock()
	delete(l.network.links, l)
	l.network.mu.Unlock()
	return l.Conn.Close()
}

func (l *link) passes(cutOff map[int32]bool) bool {
	return l.from == l.to || !cutOff[l.from] && !cutOff[l.to]
}

func (n *network) assign(address string, owner int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.owners == nil {
		n.owners, n.links = map[string]int32{}, map[*link]struct{}{}
	}
	n.owners[address] = owner
}

// of returns one node's way into the network. A dial across a cut hangs, as if its packets were lost.
func (n *network) of(node int32) transport.Network {
	return transport.Network{Dial: func(ctx context.Context, address string) (net.Conn, error) {
		n.mu.Lock()
		l := &link{network: n, from: node, to: n.owners[address]}
		n.mu.Unlock()
		_, err := n.cutOff.Await(ctx, l.passes)
		if err == nil {
			l.Conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		}
		if err != nil {
			return nil, err
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.links[l] = struct{}{}
		n.breakCutLinks()
		return l, nil
	}}
}

func (n *network) cut(node int32, off bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	cutOff := map[int32]bool{}
	maps.Copy(cutOff, n.cutOff.Get())
	cutOff[node] = off
	n.cutOff.Set(cutOff)
	n.breakCutLinks()
}

// breakCutLinks needs mu.
func (n *network) breakCutLinks() {
	cutOff := n.cutOff.Get()
	for l := range n.links {
		if !l.passes(cutOff) {
			delete(n.links, l)
			_ = l.Conn.Close()
		}
	}
}
