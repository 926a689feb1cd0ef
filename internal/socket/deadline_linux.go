package socket

import (
	"errors"
	"os"
	"sync"
	"time"
)

// deadline leaves the runtime's timer alone when it is put off, as it is for each message. The timer then fires
// early, and is set again.
type deadline struct {
	arm func(time.Time) error

	mu sync.Mutex
	// armed is never later than wanted. Zero is no deadline.
	wanted, armed time.Time
}

func (d *deadline) move(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.wanted = t; t.IsZero() || !d.armed.IsZero() && !t.Before(d.armed) {
		return nil
	}
	d.armed = t
	return d.arm(t)
}

// early reports whether an error is a timeout that is not due, and then sets the timer for the one that is.
func (d *deadline) early(err error) bool {
	if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.wanted.IsZero() && time.Until(d.wanted) <= 0 {
		return false
	}
	d.armed = d.wanted
	return d.arm(d.wanted) == nil
}
