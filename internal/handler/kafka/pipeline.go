package kafka

import (
	"context"
	"sync"
	"sync/atomic"
)

// maxPipelined bounds the requests of one connection whose answers are still to come.
const maxPipelined = 64

// A client that has waited for so many answers in a row before it sent more is taken to go on that way.
const patientAfter = 16

// pipeline sends, in order, the replies that must wait for something, while the connection reads on. So the
// batches that a producer has in flight are replicated, and synced, together. It has a goroutine only from the
// first such reply on. Its methods serve the connection's goroutine.
type pipeline struct {
	calls   chan *call
	waiting sync.WaitGroup
	sender  sync.WaitGroup
	// unanswered counts the calls whose replies have not been begun.
	unanswered atomic.Int32
	// patience is how many calls in a row have been alone, up to patientAfter.
	patience int
}

// pipelines reports whether the call in hand should be postponed. For a client that sends one request at a time, that would
// only wake another goroutine.
func (c *connection) pipelines() bool {
	p := &c.pipeline
	if p.patience = min(p.patience+1, patientAfter); c.prompt == nil || p.unanswered.Load() > 0 || c.reader.Buffered() > 0 {
		p.patience = 0
	}
	return p.patience < patientAfter
}

// finishInTurn waits for a call that is not postponed, and notes if the client has sent more meanwhile.
func (c *connection) finishInTurn(ctx context.Context, call *call) {
	call.finish(ctx)
	if c.prompt.Readable() {
		c.pipeline.patience = 0
	}
	c.pipeline.waiting.Wait() // the last reply may still be on its way out
}

// postpone hands a call over.
func (c *connection) postpone(ctx context.Context, waiting *call) {
	p := &c.pipeline
	if p.calls == nil {
		p.calls = make(chan *call, maxPipelined)
		p.sender.Go(func() { c.sendPostponed(ctx) })
	}
	p.waiting.Add(1)
	p.unanswered.Add(1)
	p.calls <- waiting
}

func (c *connection) sendPostponed(ctx context.Context) {
	var err error
	for call := range c.pipeline.calls {
		if err == nil {
			if err = contain(func() error {
				call.finish(ctx)
				c.pipeline.unanswered.Add(-1)
				return c.reply(call)
			}); err != nil {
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
