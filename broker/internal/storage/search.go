package storage

import (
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
	if timestamp == records.MaxTimestamp {
		timestamp = 0
		for _, s := range l.segments {
			timestamp = max(timestamp, s.MaxTimestamp)
		}
	}
	// The first may have its late records only before the log's start.
	var views []*view
	for _, s := range l.segments[l.segmentAt(l.start):] {
		if s.Size > 0 && s.MaxTimestamp >= timestamp {
			views = append(views, l.view(s))
		}
	}
	start, err := l.start, l.usable()
	l.mu.Unlock()

	found := NotFound
	for _, v := range views {
		if err == nil && found == NotFound {
			found, err = v.findTime(timestamp, start)
			err = l.judge(v, err)
		}
	}
	return found, err
}

func (v *view) findTime(timestamp, start int64) (found records.Found, err error) {
	found = NotFound
	at := v.floor(func(e entry) bool { return e.MaxBefore < timestamp || e.Offset <= start }).place()
	for found == NotFound {
		var h batch.Header
		at, err = v.walk(at, false, func(_ place, next batch.Header) bool {
			h = next
			return h.MaxTimestamp < timestamp || h.End() <= start
		}, nil)
		if err != nil || at.position == v.Size {
			return found, err
		}
		candidate, err := v.load(at, h)
		if err != nil {
			return found, err
		}
		err = candidate.Each(func(r batch.Record) bool {
			if h.Attributes.Has(batch.LogAppendTime) {
				r.Timestamp = h.MaxTimestamp
			}
			if r.Timestamp >= timestamp && r.Offset >= start {
				found = records.Found{Offset: r.Offset, Timestamp: r.Timestamp, LeaderEpoch: h.LeaderEpoch}
			}
			return found == NotFound
		})
		if err != nil {
			return found, err
		}
		at = place{h.End(), at.position + int64(h.Size)}
	}
	return found, nil
}
