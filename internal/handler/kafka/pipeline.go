package kafka

import (
	"context"
	"sync"
)

// maxPipelined bounds the requests of one connection whose answers are still to come.
const maxPipelined = 64

// pipeline sends, in order, the replies that must wait for something, while the connection reads on. So the
// batches that a producer has in flight are replicated, and synced, together. It has a goroutine only from the
// first such reply on. Its methods serve the connection's goroutine.
type pipeline struct {
	calls   chan *call
	waiting sync.WaitGroup
	sender  sync.WaitGroup
}

// postpone hands a call over.
func (c *connection) postpone(ctx context.Context, waiting *call) {
	p := &c.pipeline
	if p.calls == nil {
		p.calls = make(chan *call, maxPipelined)
		p.sender.Go(func() { c.sendPostponed(ctx) })
	}
	p.waiting.Add(1)
	p.calls <- waiting
}

func (c *connection) sendPostponed(ctx context.Context) {
	var err error
	for call := range c.pipeline.calls {
		if err == nil {
			if err = contain(func() error { return c.reply(ctx, call) }); err != nil {
				c.report(ctx, err)
				_ = c.conn.Close() // which ends the reading too
			}
		}
		call.claim.shrinkTo(0)
		c.pipeline.waiting.Done()
	}
}

// close waits until every reply has been sent, or cannot be.
func (p *pipeline) close() {
	if p.calls != nil {
		close(p.calls)
		p.sender.Wait()
	}
}
