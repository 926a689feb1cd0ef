package storage

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/balsa/balsa/internal/disk"
)

// doomedFile is a segment that is no longer part of the log, and stays for those who are reading it.
type doomedFile struct {
	*file
	due time.Time
}

// MoveStart durably raises the log's start, though not past the high watermark.
func (l *Log) MoveStart(leaderEpoch int32, offset int64) error {
	defer l.purge()
	defer l.lockFiles()()
	if err := l.changeable(leaderEpoch); err != nil {
		return err
	}
	if position := l.Position(); min(offset, position.HighWatermark) > position.Start {
		return l.startAt(min(offset, position.HighWatermark))
	}
	return nil
}

// retain forgets silent producers and drops the segments that retention no longer keeps. It reports whether
// there were any of the latter.
func (l *Log) retain() bool {
	defer l.purge()
	defer l.lockFiles()()
	if l.changeable(l.leaderEpoch) != nil {
		return false
	}
	settings, now := l.settings.Load(), nowMs()
	l.mu.Lock()
	l.producers.expire(now, settings.ProducerExpiryMs)
	start, bytes := l.start, l.bytes()
	for _, s := range l.segments {
		bytes -= s.Size
		tooOld := settings.RetentionMs >= 0 && now-s.newest() > settings.RetentionMs
		tooMuch := settings.RetentionBytes >= 0 && bytes >= settings.RetentionBytes
		if s.End > l.highWatermark || !tooOld && !tooMuch {
			break
		}
		start = max(start, s.End)
	}
	l.mu.Unlock()
	if start == l.start {
		return false
	}
	_ = l.startAt(start) // the health shows a failure
	return true
}

// startAt needs flushing and writing.
func (l *Log) startAt(start int64) error {
	if s := l.active(); s.Size > 0 && s.End <= start {
		if err := l.roll(); err != nil && !disk.IsFull(err) {
			return l.stumble(err)
		}
	}
	l.mu.Lock()
	kept := slices.IndexFunc(l.segments, func(s *segment) bool { return s.End > start || s == l.active() })
	dropped := l.segments[:kept]
	l.start, l.segments = start, slices.Clone(l.segments[kept:])
	l.epochs = l.epochs.from(l.segments[0].Base)
	if l.damage != nil && l.damage.offset < start {
		l.damage = nil
		l.store.HealthChanged.Ring()
	}
	l.offerToCleaner()
	l.mu.Unlock()

	// On a full disk the segments must make room for the checkpoint, since dropping them is the cure. What can be
	// derived goes first. If the batches must too, a crash before the checkpoint makes the log look damaged.
	err := l.checkpoint()
	for _, free := range []func(*segment) error{l.dropDerived, func(s *segment) error { return s.data.remove() }} {
		if !disk.IsFull(err) || l.Health().Failure != nil {
			break
		}
		l.dir.markFull()
		for _, s := range dropped {
			l.owed.forget(s)
			_ = free(s) // the checkpoint shows whether it helped
		}
		err = l.checkpoint()
	}
	if disk.IsFull(err) { // the log goes on, and its next write-back makes up for it
		return err
	} else if err != nil {
		return l.fail(err)
	}
	return l.doom(dropped)
}

// doom drops segments that may still have readers. It needs flushing.
func (l *Log) doom(dropped []*segment) error {
	delay := time.Duration(min(l.settings.Load().DeleteDelayMs, (24*time.Hour).Milliseconds())) * time.Millisecond
	for _, s := range dropped {
		err := s.data.move(func(path string) string { return path + "." + uniqueStamp() + deletedSuffix })
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return l.fail(err)
		}
		l.doomed = append(l.doomed, doomedFile{s.data, time.Now().Add(delay)})
		if err := l.dropDerived(s); err != nil {
			return l.fail(err)
		}
	}
	if len(dropped) > 0 {
		time.AfterFunc(delay, func() { l.store.writeBacks.add(l) })
	}
	return nil
}

// purge removes the doomed files that are due, or all of them if the disk is full.
func (l *Log) purge() {
	l.flushing.Lock()
	var due []doomedFile
	l.doomed = slices.DeleteFunc(l.doomed, func(f doomedFile) bool {
		if time.Now().Before(f.due) && !l.dir.full.Load() {
			return false
		}
		due = append(due, f)
		return true
	})
	l.flushing.Unlock()
	for _, f := range due {
		if err := f.remove(); err != nil {
			l.dir.met(err) // the next start tries again
		}
	}
}
