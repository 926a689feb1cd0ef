package storage

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/balsa/balsa/internal/disk"
)

// Health is what is wrong with a log. The zero value is nothing.
type Health struct {
	// Failure is set if the log can be neither read nor written until [Log.Mend] has opened it again.
	Failure error
	// Full is set if it can only be read.
	Full error
	// Damage is set if some batch cannot be read. The log's end is sound, and it can be appended to.
	Damage error
	// Uncommitted is set if all damage is at or after the high watermark.
	Uncommitted bool
	// Incomplete is set if the log ends sooner than it did, for another reason than a power cut or a leader's
	// word. It must not lead unless losing records is accepted. [Log.Accept] clears it.
	Incomplete bool
}

// Err sums the health up, or returns nil.
func (h Health) Err() error {
	if err := cmp.Or(h.Failure, h.Full, h.Damage); err != nil || !h.Incomplete {
		return err
	}
	return errors.New("it has lost records, and has yet to copy them from a leader")
}

// Health returns the log's health.
func (l *Log) Health() Health {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := Health{Failure: l.failure, Full: l.dir.check(), Incomplete: l.incomplete}
	if l.damage != nil {
		h.Damage, h.Uncommitted = l.damage, l.damage.offset >= l.highWatermark
	}
	return h
}

// damageError says that a segment does not hold what it should.
type damageError struct {
	segment string
	// offset is the first that cannot be read.
	offset int64
	cause  error
}

func (e *damageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %v", e.segment, e.offset, e.cause)
}

func (e *damageError) Unwrap() error { return e.cause }

// noteDamage keeps the earliest damage. It needs mu.
func (l *Log) noteDamage(damage *damageError) {
	if l.damage == nil || damage.offset < l.damage.offset {
		l.damage = damage
		l.store.logger.Error("a log is damaged, and will be copied again if another replica has it", "error", damage)
		l.store.HealthChanged.Ring()
	}
}

// stumble deals with the error of a change that was not made, and returns it.
func (l *Log) stumble(err error) error {
	if disk.IsFull(err) {
		l.dir.markFull()
	} else if !outOfFiles(err) {
		return l.fail(err)
	}
	return err
}

// fail deals with an error after which the files may differ from what the log believes, and returns it.
func (l *Log) fail(err error) error {
	if err == nil {
		return nil
	}
	if l.dir.met(err); l.setFailure(err) {
		l.store.logger.Error("a log has failed, and is offline until it can be opened again", "log", l.folder, "error", err)
		l.store.HealthChanged.Ring()
	}
	return err
}

func (l *Log) setFailure(err error) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first, l.failure = l.failure == nil, cmp.Or(l.failure, err)
	return first
}

// Mend opens a failed log again, if its disk works. With cut set it also drops a damaged segment and all
// after it, so that they can be copied from a leader; their files are kept until Accept. Either can make the
// log incomplete, so nobody may be counting on it.
func (l *Log) Mend(leaderEpoch int32, cut bool) error {
	defer l.lockFiles()()
	if l.closed || l.leaderEpoch != leaderEpoch {
		return ErrFenced
	}
	health := l.Health()
	if health.Full != nil {
		return health.Full
	}
	if health.Failure != nil {
		if err := l.recover(&recovery{again: true}); err != nil {
			return l.fail(err)
		}
		l.store.logger.Info("a log that had failed is open again", "log", l.folder)
	}
	l.mu.Lock()
	damage := l.damage
	l.mu.Unlock()
	if damage == nil || !cut {
		return nil
	}
	from := l.segments[l.segmentAt(damage.offset)].Base
	l.store.logger.Warn("copying a damaged log again from the leader", "log", l.folder, "from_offset", max(from, l.start))
	l.mu.Lock()
	if l.cut = nil; !l.incomplete {
		l.cut = &offsets{max(from, l.start), min(l.highWatermark, l.end())}
	}
	l.mu.Unlock()
	return l.cutAt(from, true)
}

// Accept takes an incomplete log for complete, because it has caught up or has been made to lead.
func (l *Log) Accept() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.incomplete {
		l.incomplete, l.dirty = false, true
		l.store.writeBacks.add(l)
		if l.cut != nil && l.start <= l.cut.from && l.end() >= l.cut.to {
			l.store.trash.add(l.path(asideName))
		} else {
			l.salvage.Store(true)
		}
		l.cut = nil
	}
}

// offsets is a range of them.
type offsets struct{ from, to int64 }

// saveSalvage moves what was kept aside to the strays. The log is not known to have all of it again, so it may be
// the last sound copy.
func (l *Log) saveSalvage() {
	if !l.salvage.Swap(false) {
		return
	}
	if kept, _ := l.store.fs.List(l.path(asideName)); len(kept) == 0 {
		l.store.trash.add(l.path(asideName))
	} else if err := l.dir.setAsideAs(l.path(asideName), filepath.Base(l.folder)+"."+asideName); err != nil {
		l.dir.met(err)
	}
}
