package storage

import (
	"context"
	"errors"
	"time"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/notify"
)

// The cleaner compacts one log at a time. It looks only at those that have changed, or whose time has come.

// cleanerWatch needs mu.
type cleanerWatch struct {
	// offered is set while the log is in the cleaner's queue.
	offered bool
	// cleanerTimer runs if time alone will make the log due.
	cleanerTimer *time.Timer
	// restUntil is when a compaction that failed may be tried again.
	restUntil int64
	// outOfSync is set while some replica of the partition is.
	outOfSync bool
}

// SetOutOfSync says whether some replica of the partition is out of sync. Tombstones and markers stay for as long
// as one is, since it may have what they delete or end, and would never learn of them.
func (l *Log) SetOutOfSync(outOfSync bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outOfSync && !outOfSync {
		l.offerToCleaner()
	}
	l.outOfSync = outOfSync
}

// offerToCleaner needs mu.
func (l *Log) offerToCleaner() {
	if !l.offered && !l.closed && l.settings.Load().Compact && !l.store.config.NoCleaner {
		l.offered = true
		l.store.cleanable.add(l)
	}
}

// remindCleaner has the log offered after some milliseconds. It needs mu.
func (l *Log) remindCleaner(ms int64) {
	if stop(&l.cleanerTimer); ms < time.Duration(never).Milliseconds()/2 && !l.closed {
		l.cleanerTimer = time.AfterFunc(time.Duration(ms)*time.Millisecond, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.offerToCleaner()
		})
	}
}

// runCleaner pauses only after a round in which no log was due.
func (s *Store) runCleaner(ctx context.Context) {
	for {
		select {
		case <-s.cleanable.ready:
		case <-ctx.Done():
			return
		}
		worked := false
		for _, l := range s.cleanable.takeAll() {
			cleaned, err := l.clean(ctx)
			if worked = worked || cleaned; err != nil && ctx.Err() == nil {
				l.cleanLater(err)
			}
		}
		if !worked {
			_ = notify.Sleep(ctx, s.config.CleanerBackoff, nil) // the select looks at ctx
		}
	}
}

// cleanerRetry is how long a log is left alone after its compaction has failed.
const cleanerRetry = time.Minute

func (l *Log) cleanLater(err error) {
	if errors.Is(err, ErrMoved) || errors.Is(err, ErrFenced) { // and that change has offered it again
		return
	}
	l.store.logger.Warn("cannot compact a log, and will try again", "log", l.folder, "error", err)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restUntil = nowMs() + cleanerRetry.Milliseconds()
	l.remindCleaner(cleanerRetry.Milliseconds())
}

// clean makes one pass over a log if that is due, and reports whether it has.
func (l *Log) clean(ctx context.Context) (bool, error) {
	l.mu.Lock()
	l.offered = false
	l.mu.Unlock()
	settings := l.settings.Load()
	if !settings.Compact || ctx.Err() != nil {
		return false, nil
	}
	if err := l.rollIfOverdue(settings); err != nil {
		return false, err
	}
	pass := l.planPass(settings)
	if pass == nil {
		return false, nil
	}
	err := pass.run(ctx)
	return err == nil, err
}

// untilOverdue is how long a segment has until max.compaction.lag.ms is up for its first batch.
func (s *summary) untilOverdue(settings *Settings, now int64) int64 {
	first := s.Created
	if s.FirstTimestamp > batch.NoTimestamp {
		first = min(first, s.FirstTimestamp)
	}
	return settings.MaxCompactionLagMs - max(now-first, 0)
}

func (l *Log) rollIfOverdue(settings *Settings) error {
	overdue := func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.cleanable() && l.active().Size > 0 && l.active().untilOverdue(settings, nowMs()) <= 0
	}
	if !overdue() {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if !overdue() {
		return nil
	}
	if err := l.roll(); err != nil {
		return l.stumble(err)
	}
	return nil
}

// cleanable needs mu. Whatever ends a failure or damage offers the log again.
func (l *Log) cleanable() bool { return l.usable() == nil && l.damage == nil }

// planPass returns nil if the log is not due, and then sees to it that the cleaner is back when it may be.
func (l *Log) planPass(settings *Settings) *pass {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := nowMs()
	if !l.cleanable() {
		return nil
	} else if now < l.restUntil {
		l.remindCleaner(l.restUntil - now)
		return nil
	}
	// A pass takes count segments. Wait is how long until time alone makes one due, or lets it take more.
	var count int
	var dirty, total int64
	wait := int64(never)
	if l.active().Size > 0 {
		wait = max(l.active().untilOverdue(settings, now), 1)
	}
	for _, s := range l.segments[:len(l.segments)-1] {
		if s.End > l.stable() {
			break
		}
		if s.End > l.cleaned {
			if age := now - s.newest(); settings.MinCompactionLagMs > 0 && age < settings.MinCompactionLagMs {
				wait = min(wait, settings.MinCompactionLagMs-max(age, 0))
				break
			}
			dirty, wait = dirty+s.Size, min(wait, s.untilOverdue(settings, now))
		}
		if count, total = count+1, total+s.Size; !l.outOfSync {
			wait = min(wait, max(s.Horizon, now)-now)
		}
	}
	if wait > 0 && float64(dirty) <= settings.MinDirtyRatio*float64(total) {
		l.remindCleaner(wait)
		return nil
	}
	return l.newPass(settings, l.segments[:count], now)
}
