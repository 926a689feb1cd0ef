package notify

import "time"

var firstBeat = time.Now()

// UntilBeat returns the time to the next multiple of an interval, on a clock that the whole process shares.
// An idle process spends more on waking than on working, so periodic work is best done all at once.
func UntilBeat(interval time.Duration) time.Duration {
	return interval - time.Since(firstBeat).Abs()%interval
}
