package storage

import (
	"context"
	"errors"
	"time"

	"github.com/balsa/balsa/internal/notify"
)

// Only reading finds damage, and nobody reads a follower. So every log is read through at an interval, slowly.

const (
	// scrubBytes is how much is verified between two pauses.
	scrubBytes = 1 << 20
	// scrubLooks is how often in an interval the logs are asked whether they are due.
	scrubLooks = 100
)

func (s *Store) runScrub(ctx context.Context) {
	interval := s.config.ScrubInterval
	for notify.Sleep(ctx, interval/scrubLooks, nil) == nil {
		for _, l := range s.all() {
			if l.dueForScrub(interval) {
				l.scrub(ctx)
			}
		}
	}
}

func (l *Log) dueForScrub(interval time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest := l.segments[0]
	return oldest.Size > 0 && l.usable() == nil && l.damage == nil && nowMs()-max(l.scrubbed, oldest.Created) >= interval.Milliseconds()
}

// scrub verifies the batches that the log has now. The health shows what it finds.
func (l *Log) scrub(ctx context.Context) {
	at := l.Position()
	for offset := at.Start; offset < at.End.Offset; {
		offset = max(offset, l.Position().Start)
		span, err := l.Read(offset, at.End.Offset, scrubBytes, true)
		if span == nil && err == nil {
			break
		}
		// A small read costs the disk a seek all the same.
		cost := checkWindow
		if err == nil {
			offset, cost = span.End(), max(cost, span.Len())
		} else if !errors.Is(err, ErrMoved) {
			return
		}
		if notify.Sleep(ctx, time.Duration(cost)*time.Second/time.Duration(l.store.config.ScrubBytesPerSecond), nil) != nil {
			return
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scrubbed = nowMs()
	l.soil(0)
}
