package storage

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"os"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/vfs"
)

// ErrGap is the error of a copy that does not begin where the log ends.
var ErrGap = errors.New("the batches do not follow the log's end")

// Appended says where a batch is.
type Appended struct {
	Base, End    int64
	MaxTimestamp int64
	// Repeated is set if its producer had sent it before, so that nothing was written.
	Repeated bool
}

// Append gives a producer's batch its offsets, and writes it. A *nodepb.Error says that the producer is out
// of order. After any error, nothing of the batch is in the log.
func (l *Log) Append(leaderEpoch int32, b batch.Batch) (Appended, error) {
	return l.AppendGuarded(leaderEpoch, b, records.Guard{})
}

// AppendGuarded is Append for a batch that may open or end a transaction.
func (l *Log) AppendGuarded(leaderEpoch int32, b batch.Batch, guard records.Guard) (Appended, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.changeable(leaderEpoch); err != nil {
		return Appended{}, err
	}
	if leaderEpoch < max(l.epochs.last(), 0) {
		return Appended{}, fmt.Errorf("%s has records of leader epoch %d, so it cannot be led at epoch %d", l.folder, l.epochs.last(), leaderEpoch)
	}
	b.Place(l.end(), leaderEpoch)
	h := b.Header()
	if first, err := l.producers.check(h); err != nil {
		return Appended{}, err
	} else if first != nil {
		return Appended{first.BaseOffset, first.BaseOffset + int64(first.LastDelta) + 1, first.MaxTimestamp, true}, nil
	}
	if err := l.checkTransaction(h, guard); err != nil {
		return Appended{}, err
	}
	return Appended{Base: h.BaseOffset, End: h.End(), MaxTimestamp: h.MaxTimestamp}, l.write(b)
}

// Copy writes batches of the leader's as they are. They are the first that it has from an offset on. Those
// that the log has already are skipped. An error that wraps [batch.ErrCorrupt] is about the batches.
func (l *Log) Copy(leaderEpoch int32, from int64, batches []byte) error {
	for rest := batches; len(rest) > 0; {
		var err error
		if _, rest, err = batch.Cut(rest); err != nil {
			return err
		}
	}
	if len(batches) > 0 {
		first := batch.Batch(batches).Header()
		if err := l.alignWith(leaderEpoch, first); err != nil {
			return err
		}
		from = min(from, first.BaseOffset)
	}
	l.writing.Lock()
	unforeseen, err := l.copy(leaderEpoch, from, batches)
	l.writing.Unlock()
	if !unforeseen {
		return err
	}
	defer l.lockFiles()()
	if err = l.changeable(leaderEpoch); err == nil {
		err = foresee(l, &l.copiesGaps, true)
	}
	if err == nil {
		_, err = l.copy(leaderEpoch, from, batches)
	}
	return err
}

// InheritSwept durably raises [Position.Swept] to a leader's, before batches from below that are copied.
func (l *Log) InheritSwept(leaderEpoch int32, swept int64) error {
	defer l.lockFiles()()
	if err := l.changeable(leaderEpoch); err != nil || swept <= l.swept {
		return err
	}
	return foresee(l, &l.swept, swept)
}

// foresee changes a field of the contents only if that can be made durable. It needs flushing and writing.
func foresee[T any](l *Log, field *T, value T) error {
	swap := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		*field, value = value, *field
	}
	swap()
	if err := l.checkpoint(); err != nil {
		swap()
		return l.stumble(err)
	}
	return nil
}

// alignWith moves an empty log back to where a batch begins, if the leader's log starts inside that.
func (l *Log) alignWith(leaderEpoch int32, h batch.Header) error {
	l.mu.Lock()
	inside := l.segments[0].Size == 0 && h.BaseOffset < l.end() && l.end() < h.End()
	l.mu.Unlock()
	if !inside {
		return nil
	}
	return l.Restart(leaderEpoch, h.BaseOffset)
}

// copy writes nothing if the batches have a gap that is unforeseen. It needs writing.
func (l *Log) copy(leaderEpoch int32, from int64, batches []byte) (unforeseen bool, err error) {
	if err := l.changeable(leaderEpoch); err != nil {
		return false, err
	}
	end, epoch, gaps := l.end(), max(l.epochs.last(), 0), false
	if from > end {
		return false, ErrGap
	}
	for rest := batches; len(rest) > 0; {
		h := batch.Batch(rest).Header()
		switch rest = rest[h.Size:]; {
		case h.End() <= l.end() && end == l.end():
			batches = rest
		case h.BaseOffset < end || h.LeaderEpoch < epoch || h.LeaderEpoch > leaderEpoch:
			return false, fmt.Errorf("%w: offset %d of epoch %d cannot follow offset %d of epoch %d",
				batch.ErrCorrupt, h.BaseOffset, h.LeaderEpoch, end-1, epoch)
		default:
			gaps, end, epoch = gaps || h.BaseOffset > end, h.End(), h.LeaderEpoch
		}
	}
	if len(batches) == 0 {
		return false, nil
	}
	if gaps && !l.copiesGaps {
		return true, nil
	}
	return false, l.write(batches)
}

// write adds sound batches to one segment. It needs writing.
func (l *Log) write(batches []byte) error {
	if err := l.dir.spend(len(batches)); err != nil {
		return err
	}
	settings, now := l.settings.Load(), nowMs()
	if err := l.makeFolder(); err != nil {
		return l.stumble(err)
	}
	if l.mustRoll(settings, batch.Batch(batches).Header(), len(batches), now) {
		if err := l.roll(); err != nil {
			return l.stumble(err)
		}
	}
	s, flags := l.active(), 0
	if s.Size == 0 {
		flags, l.owed.names = os.O_CREATE|os.O_TRUNC, true
	}
	err := s.data.use(flags, func(file vfs.File) error {
		_, err := file.WriteAt(batches, s.Size)
		if err != nil {
			_ = l.fail(file.Truncate(s.Size)) // or a later, shorter write could leave whole batches behind it
		}
		return err
	})
	if err != nil {
		return l.stumble(err)
	}
	l.owed.addData(s.data)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.appendedAt(s.End)
	s.latest = s.ending().place
	l.soil(len(batches))
	for len(batches) > 0 {
		h := batch.Batch(batches).Header()
		l.note(h, settings.IndexInterval, now)
		delete(l.awaited, h.ProducerID)
		batches = batches[h.Size:]
	}
	l.settle()
	return nil
}

// makeFolder needs writing.
func (l *Log) makeFolder() error {
	if l.onDisk.Load() {
		return nil
	}
	for _, path := range []string{l.dir.partitions(), l.folder} {
		if err := l.store.fs.Mkdir(path); err != nil {
			return err
		}
	}
	l.onDisk.Store(true)
	l.owed.folder = true
	l.dir.listingChanged()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.soil(0) // a clean stop leaves no folder without a checkpoint
	return nil
}

var jitterSeed = maphash.MakeSeed()

func (l *Log) mustRoll(settings *Settings, next batch.Header, bytes int, now int64) bool {
	s := l.active()
	if s.Size == 0 {
		return false
	}
	age, maxAge := now-s.Created, settings.SegmentMs
	if s.FirstTimestamp >= 0 && next.MaxTimestamp >= 0 {
		age = next.MaxTimestamp - s.FirstTimestamp
	}
	if jitter := min(settings.SegmentJitterMs, maxAge); jitter > 0 {
		maxAge -= int64(maphash.Comparable(jitterSeed, s) % uint64(jitter))
	}
	return s.Size+int64(bytes) > settings.SegmentBytes || age > maxAge || s.Aborts >= maxAborts ||
		(s.Entries+int64(len(s.pending)))*entrySize >= settings.IndexBytes
}

// roll begins a new segment. It needs writing.
func (l *Log) roll() error {
	// A log that has no checkpoint yet must not lose its first segment to a power cut and keep its second.
	if l.active().Base == 0 {
		if err := l.store.fs.SyncDir(l.folder); err != nil {
			return err
		}
	}
	if err := cmp.Or(l.saveProducers(l.producers, l.end()), l.saveAborts(l.active())); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active().aborts = nil
	l.segments = append(l.segments, l.newSegment(segmentID{Base: l.end()}))
	l.soil(0)
	return nil
}
