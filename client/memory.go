package client

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// memory is the one count of a client's bytes. Readers take only what fits. Producers are let in while the count is
// below the limit, whatever their size, so that no record is too large to be sent; and they make the readers give way first.
type memory struct {
	limit int

	mu    sync.Mutex
	used  int
	freed signal
	// queues are those of the readers, which can fetch again what they drop.
	queues map[*receiveQueue]struct{}
}

func (m *memory) inUse() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// add takes bytes whatever the limit, or with a negative number gives them back.
func (m *memory) add(bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used += bytes; m.used < m.limit {
		m.freed.raise()
	}
}

// takeIfFits is for readers, and leaves producers a twentieth of the limit.
func (m *memory) takeIfFits(bytes int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	fits := m.used+bytes < m.limit-m.limit/20
	if fits {
		m.used += bytes
	}
	return fits
}

// takeUnlessFull returns nil, or else a channel that is closed when it is worth another try.
func (m *memory) takeUnlessFull(bytes int) <-chan struct{} {
	for {
		m.mu.Lock()
		if m.used < m.limit {
			m.used += bytes
			m.mu.Unlock()
			return nil
		}
		freed, queues := m.freed.wait(), slices.Collect(maps.Keys(m.queues))
		m.mu.Unlock()
		var shrunk bool
		for _, q := range queues {
			shrunk = q.shrink() || shrunk
		}
		if !shrunk {
			return freed
		}
	}
}

// take is takeUnlessFull that waits.
func (m *memory) take(ctx context.Context, bytes int) error {
	for freed := m.takeUnlessFull(bytes); freed != nil; freed = m.takeUnlessFull(bytes) {
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// enrol adds a queue to those that give way, until the result is called.
func (m *memory) enrol(q *receiveQueue) (leave func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.queues == nil {
		m.queues = map[*receiveQueue]struct{}{}
	}
	m.queues[q] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.queues, q)
	}
}
