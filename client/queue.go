package client

import (
	"context"
	"slices"
	"sync"
)

const (
	// A queue that holds anything may hold from leastQueueBytes to mostQueueBytes.
	leastQueueBytes = 64 << 10
	mostQueueBytes  = 32 << 20
)

// receiveQueue has what a reader has fetched ahead, at most one chunk for each partition. It doubles whenever its caller has had to
// wait, and halves when the client is short of memory, dropping what can be fetched again. One of size zero still takes a chunk
// for a caller that waits, whatever the limit: so readers and producers never wait for each other's memory.
type receiveQueue struct {
	memory *memory

	mu     sync.Mutex
	chunks []*chunk
	// held counts the chunks, and the claims for those that are being fetched.
	held, size int
	// hungry says that the caller waits.
	hungry bool
	// room is raised when a claim that has failed may succeed.
	room    signal
	arrived bell
}

// claim adds to the bytes that a partition has for a chunk, if there is room. That for a waiting caller is for one partition at a time.
func (q *receiveQueue) claim(had, more int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.claimLocked(had, more)
}

func (q *receiveQueue) claimLocked(had, more int) bool {
	others := q.held - had
	switch {
	case others < q.size && q.memory.takeIfFits(more):
	case others == 0 && q.hungry:
		q.memory.add(more)
	default:
		if others < q.size {
			q.halve()
		}
		return false
	}
	q.held += more
	return true
}

func (q *receiveQueue) halve() {
	if q.size /= 2; q.size < leastQueueBytes {
		q.size = 0
	}
}

// awaitClaim is claim that waits.
func (q *receiveQueue) awaitClaim(ctx context.Context, bytes int) error {
	q.mu.Lock()
	for !q.claimLocked(0, bytes) {
		room := q.room.wait()
		q.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		q.mu.Lock()
	}
	q.mu.Unlock()
	return nil
}

func (q *receiveQueue) release(bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.releaseLocked(bytes)
}

func (q *receiveQueue) releaseLocked(bytes int) {
	if bytes > 0 {
		q.held -= bytes
		q.memory.add(-bytes)
		q.room.raise()
	}
}

// share is what one of so many partitions should fetch at a time.
func (q *receiveQueue) share(partitions int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return min(max(q.size/max(partitions, 1), leastQueueBytes), 1<<20)
}

// deliver queues a chunk, whose bytes have been claimed, and reports whether the caller took it before it was dropped or ctx ended.
func (q *receiveQueue) deliver(ctx context.Context, c *chunk) bool {
	c.taken = make(chan bool, 1)
	q.mu.Lock()
	q.chunks = append(q.chunks, c)
	q.arrived.ring()
	q.mu.Unlock()
	select {
	case taken := <-c.taken:
		return taken
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.chunks, c); i >= 0 {
		q.remove(i, false)
	}
	return <-c.taken
}

// remove needs mu.
func (q *receiveQueue) remove(i int, taken bool) *chunk {
	c := q.chunks[i]
	q.chunks = slices.Delete(q.chunks, i, i+1)
	q.releaseLocked(c.size)
	c.taken <- taken
	return c
}

// take waits for a chunk, which then no longer counts as the client's memory.
func (q *receiveQueue) take(ctx, life context.Context) (*chunk, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer func() { q.hungry = false }()
	for len(q.chunks) == 0 {
		if !q.hungry && q.memory.inUse() < q.memory.limit/2 {
			q.size = min(max(2*q.size, leastQueueBytes), mostQueueBytes)
		}
		q.hungry = true
		q.room.raise()
		q.mu.Unlock()
		select {
		case <-q.arrived:
		case <-ctx.Done():
		case <-life.Done():
		}
		if q.mu.Lock(); life.Err() != nil {
			return nil, context.Cause(life)
		} else if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	return q.remove(0, true), nil
}

// shrink halves the queue, and reports whether doing so again could free more.
func (q *receiveQueue) shrink() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.halve()
	kept := 0
	if q.hungry { // the caller is about to take one
		kept = 1
	}
	before := q.held
	for i := len(q.chunks) - 1; i >= kept && q.held > q.size; i-- {
		if q.chunks[i].size > 0 {
			q.remove(i, false)
		}
	}
	return q.held < before || q.size > 0 && len(q.chunks) > kept
}
