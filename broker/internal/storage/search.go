package storage

import (
	"cmp"
	"slices"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

// NotFound is the result of a search that finds nothing.
var NotFound = records.Found{Offset: -1, Timestamp: -1, LeaderEpoch: records.NoEpoch}

// FindTime finds the first record whose timestamp is at least this one, or for records.MaxTimestamp the first
// of those with the greatest. The record may not be committed. It may be called on nil.
func (l *Log) FindTime(timestamp int64) (records.Found, error) {
	if l == nil {
		return NotFound, nil
	}
	l.mu.Lock()
	var views []*view
	for _, s := range l.segments[l.segmentAt(l.start):] {
		if s.Size > 0 && s.MaxTimestamp >= max(timestamp, 0) {
			views = append(views, l.view(s))
		}
	}
	start, err := l.start, l.usable()
	l.mu.Unlock()
	if err != nil {
		return NotFound, err
	}
	if timestamp == records.MaxTimestamp {
		return findGreatest(views, start)
	}
	// The first may have its late records only before the log's start.
	for _, v := range views {
		if found, err := v.findTime(timestamp, start, false); err != nil || found != NotFound {
			return found, err
		}
	}
	return NotFound, nil
}

func findGreatest(views []*view, start int64) (records.Found, error) {
	best := NotFound
	slices.SortStableFunc(views, func(a, b *view) int { return cmp.Compare(b.MaxTimestamp, a.MaxTimestamp) })
	for _, v := range views {
		if v.MaxTimestamp < best.Timestamp || v.MaxTimestamp == best.Timestamp && v.Base > best.Offset {
			break
		}
		found, err := v.findTime(v.MaxTimestamp, start, false)
		if err == nil && found == NotFound { // that record is before the log's start
			found, err = v.findTime(0, start, true)
		}
		if err != nil {
			return NotFound, err
		}
		if found.Timestamp > best.Timestamp || found.Timestamp == best.Timestamp && found.Offset < best.Offset {
			best = found
		}
	}
	return best, nil
}

// findTime finds the first record from an offset on that has at least some timestamp. With greatest set it goes
// on to those that have more.
func (v *view) findTime(timestamp, start int64, greatest bool) (records.Found, error) {
	found, floor := NotFound, v.floor(func(e entry) bool { return e.MaxBefore < timestamp || e.Offset <= start })
	at, searching := floor, true
	for searching {
		var h batch.Header
		var err error
		at, err = v.walk(at, true, func(_ place, next batch.Header) bool {
			h = next
			return h.MaxTimestamp < timestamp || h.End() <= start
		}, nil)
		if err == nil && at.Position == v.Size {
			break
		}
		var candidate batch.Batch
		if err == nil {
			candidate, err = v.load(at, h)
		}
		if err == nil {
			err = candidate.Each(func(r batch.Record) bool {
				if h.Attributes.Has(batch.LogAppendTime) {
					r.Timestamp = h.MaxTimestamp
				}
				if r.Timestamp >= timestamp && r.Timestamp > found.Timestamp && r.Offset >= start {
					found, searching = records.Found{Offset: r.Offset, Timestamp: r.Timestamp, LeaderEpoch: h.LeaderEpoch}, greatest
					timestamp = r.Timestamp
				}
				return searching
			})
		}
		if err != nil {
			return NotFound, v.log.judge(v, err)
		}
		at = at.after(h)
	}
	if err := v.log.judge(v, v.vouch(floor, at)); err != nil {
		return NotFound, err
	}
	return found, nil
}
