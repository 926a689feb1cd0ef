package notify

import (
	"context"
	"time"
)

// Pace paces polling for something that is wanted the moment it is there. Each pause is an eighth of
// the time waited so far, so polling never adds much to a wait, and a long wait costs little.
type Pace struct {
	began   time.Time
	longest time.Duration
}

// NewPace begins a wait whose pauses run from a millisecond up to longest.
func NewPace(longest time.Duration) Pace { return Pace{time.Now(), longest} }

// Sleep takes the next pause, as the function of that name does.
func (p Pace) Sleep(ctx context.Context, wake <-chan struct{}) error {
	return Sleep(ctx, min(max(time.Since(p.began)/8, time.Millisecond), p.longest), wake)
}
