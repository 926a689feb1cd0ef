package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// failureMemory is how long callers share a dial that has failed, so that a thousand of them do not make a thousand dials.
const failureMemory = 20 * time.Millisecond

var errIdle = errors.New("the connection was idle")

// slot is one of the connections to a broker.
type slot struct {
	address string
	lane    int
}

// connectionPool has the connections that are open or being opened.
type connectionPool struct {
	client *Client
	lanes  atomic.Uint32

	mu          sync.Mutex
	connections map[slot]*connection
}

// nextLane is for a producer or a reader to keep, so that its requests stay in order.
func (p *connectionPool) nextLane() int {
	return int((p.lanes.Add(1) - 1) % uint32(p.client.options.ConnectionsPerBroker))
}

// get returns a connection, which may still be opening or have failed to. The caller must release it.
func (p *connectionPool) get(at slot) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.connections[at]
	if c == nil || c.ctx.Err() != nil && c.isOpen() {
		c = newConnection(p, at)
		if p.client.spawn(func() { p.keep(c) }) {
			p.connections[at] = c
		}
	}
	c.users++
	return c
}

// keep is a connection's life.
func (p *connectionPool) keep(c *connection) {
	c.run()
	if !c.isOpen() {
		_ = sleep(p.client.ctx, failureMemory, nil)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connections[c.slot] == c {
		delete(p.connections, c.slot)
	}
}

func (p *connectionPool) release(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	c.lastUse = time.Now()
}

// closeIfIdle returns how long it is until the connection can be.
func (p *connectionPool) closeIfIdle(c *connection) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	timeout := p.client.options.IdleTimeout
	if c.users > 0 {
		return timeout
	}
	left := timeout - time.Since(c.lastUse)
	if left <= 0 {
		c.fail(errIdle)
	}
	return left
}

// keepOnly closes the unused connections to other addresses, such as a broker's name in the URL if it goes by another.
func (p *connectionPool) keepOnly(addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at, c := range p.connections {
		if c.users == 0 && !slices.Contains(addresses, at.address) {
			c.fail(errIdle)
		}
	}
}

func (p *connectionPool) size() (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.connections {
		if c.ctx.Err() == nil {
			count++
		}
	}
	return count
}

// call uses an open connection, with a context that ends if that breaks.
func (p *connectionPool) call(ctx context.Context, at slot, use func(context.Context, *connection) error) error {
	c := p.get(at)
	defer p.release(c)
	ctx, cancel := within(ctx, c.ctx)
	defer cancel()
	select {
	case <-c.open:
		if err := use(ctx, c); err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
