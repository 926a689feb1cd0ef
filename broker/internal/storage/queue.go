package storage

import (
	"context"
	"sync"

	"github.com/balsa/balsa/internal/notify"
)

// queue is work for the background. Nothing is in it twice, which bounds it. An item that is added while it is
// worked on waits until that is done, so one slow item never holds up more than one server.
type queue[T comparable] struct {
	ready notify.Bell

	mu             sync.Mutex
	items          []T
	queued, inHand map[T]bool
}

func newQueue[T comparable]() *queue[T] {
	return &queue[T]{ready: notify.NewBell(), queued: map[T]bool{}, inHand: map[T]bool{}}
}

func (q *queue[T]) add(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.queued[item] && !q.inHand[item] {
		q.items = append(q.items, item)
		q.ready.Ring()
	}
	q.queued[item] = true
}

func (q *queue[T]) take() (item T, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return item, false
	}
	item, q.items[0] = q.items[0], item
	delete(q.queued, item)
	if q.inHand[item], q.items = true, q.items[1:]; len(q.items) > 0 {
		q.ready.Ring() // for another server
	}
	return item, true
}

func (q *queue[T]) done(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if delete(q.inHand, item); q.queued[item] {
		q.items = append(q.items, item)
	}
}

// takeAll is for a queue that is not served.
func (q *queue[T]) takeAll() (items []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	items, q.items = q.items, nil
	clear(q.queued)
	return items
}

// serve works on items until ctx ends. Several goroutines may call it.
func (q *queue[T]) serve(ctx context.Context, work func(T)) {
	for ctx.Err() == nil {
		if item, found := q.take(); found {
			work(item)
			q.done(item)
			continue
		}
		select {
		case <-q.ready:
		case <-ctx.Done():
		}
	}
}
