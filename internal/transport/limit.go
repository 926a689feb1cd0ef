package transport

import "sync/atomic"

// Limit bounds the open connections of any number of listeners. It is safe for concurrent use.
type Limit struct {
	most, open atomic.Int64
}

// NewLimit returns a limit that no connection counts against yet.
func NewLimit(most int) *Limit {
	l := &Limit{}
	l.Set(most)
	return l
}

// Set changes the limit. Connections that are open stay so.
func (l *Limit) Set(most int) { l.most.Store(int64(most)) }

// acquire counts a connection against all the limits, or against none.
func acquire(limits []*Limit) bool {
	for i, l := range limits {
		if l.open.Add(1) > l.most.Load() {
			release(limits[:i+1])
			return false
		}
	}
	return true
}

func release(limits []*Limit) {
	for _, l := range limits {
		l.open.Add(-1)
	}
}
