package kafka

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// minBudgetBytes is what all requests in hand may take together, unless the largest frame needs more.
	minBudgetBytes = 512 << 20
	// loginBudgetBytes is the same for clients that have not logged in, who so cannot crowd out those that have.
	loginBudgetBytes = 32 << 20
	// allowanceBytes is what a request may take without asking, so that small ones never wait behind
	// large ones. It holds the buffer of a full batch from Java's producer. The limit on connections bounds the sum.
	allowanceBytes = 48 << 10
	// budgetWait is how long a request waits for memory before it costs its connection. That also
	// parts requests that each hold some and want more.
	budgetWait = 10 * time.Second
)

// budget bounds the memory of the requests in hand: their frames, what is decoded from them, and
// their answers. Sizes are estimates, and garbage is not counted.
type budget struct {
	capacity int64
	free     *semaphore.Weighted
}

func newBudget(capacity int64) *budget { return &budget{capacity, semaphore.NewWeighted(capacity)} }

// claim is one request's part of a budget.
type claim struct {
	budget *budget
	// bytes includes the allowance.
	bytes int64
}

func (c *claim) borrowed() int64 { return max(0, c.bytes-allowanceBytes) }

// grow adds to the claim, and waits if others hold too much.
func (c *claim) grow(ctx context.Context, bytes int64) error {
	grown := claim{c.budget, c.bytes + bytes}
	if grown.borrowed() > c.budget.capacity {
		return badFrame(tooLarge, "the request and its answer need more than the %d MiB that all requests share; "+
			"ask for less at a time", c.budget.capacity>>20)
	}
	if more := grown.borrowed() - c.borrowed(); more > 0 && !c.budget.free.TryAcquire(more) {
		ctx, cancel := context.WithTimeout(ctx, budgetWait)
		defer cancel()
		if c.budget.free.Acquire(ctx, more) != nil {
			return badFrame(noMemory, "other requests hold the %d MiB that all share", c.budget.capacity>>20)
		}
	}
	*c = grown
	return nil
}

// growAtMostAll is grow for an answer that is as large as the cluster, through no fault of the
// client's. If that is more than the budget, the request gets all of it, and so runs alone.
func (c *claim) growAtMostAll(ctx context.Context, bytes int64) error {
	return c.grow(ctx, min(bytes, c.budget.capacity+allowanceBytes-c.bytes))
}

// shrinkTo gives back whatever is above bytes.
func (c *claim) shrinkTo(bytes int64) {
	before := c.borrowed()
	c.bytes = min(c.bytes, bytes)
	if freed := before - c.borrowed(); freed > 0 {
		c.budget.free.Release(freed)
	}
}
