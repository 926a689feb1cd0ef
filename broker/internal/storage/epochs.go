package storage

import (
	"slices"
	"sort"

	"github.com/balsa/balsa/internal/records"
)

// epochs says where each leader epoch's batches begin. Views share it, so it is only ever appended to.
//
// Kafka also notes an epoch when a leader is elected. That would cost an empty partition a file, and adds
// nothing: until the leader writes, the epoch before ends at the log's end, which is where the new one begins.
type epochs []epochStart

type epochStart struct {
	Epoch  int32
	Offset int64
}

func (e epochs) last() int32 {
	if len(e) == 0 {
		return records.NoEpoch
	}
	return e[len(e)-1].Epoch
}

// with takes in a batch at the log's end.
func (e epochs) with(epoch int32, offset int64) epochs {
	if epoch > e.last() {
		return append(e, epochStart{epoch, offset})
	}
	return e
}

// below returns those that begin below an offset.
func (e epochs) below(offset int64) epochs {
	return slices.Clip(e[:sort.Search(len(e), func(i int) bool { return e[i].Offset >= offset })])
}

// at returns the epoch of an offset.
func (e epochs) at(offset int64) int32 { return e.below(offset + 1).last() }

// from drops those that end at or before an offset. The last stays, even if none of its batches does.
func (e epochs) from(offset int64) epochs { return e[max(0, len(e.below(offset+1))-1):] }

// EpochEnd finds the greatest epoch in the log that is at most this one, and where it ends. If there is none,
// it gives this epoch and where the first begins. It may be called on nil.
func (l *Log) EpochEnd(epoch int32) records.EpochEnd {
	found := records.EpochEnd{Epoch: epoch}
	if l == nil {
		return found
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	later := sort.Search(len(l.epochs), func(i int) bool { return l.epochs[i].Epoch > epoch })
	if found.Offset = l.end(); later < len(l.epochs) {
		found.Offset = l.epochs[later].Offset
	}
	if later > 0 {
		found.Epoch = l.epochs[later-1].Epoch
	}
	return found
}

// EpochAt returns the leader epoch of an offset, or records.NoEpoch. It may be called on nil.
func (l *Log) EpochAt(offset int64) int32 {
	if l == nil {
		return records.NoEpoch
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.at(offset)
}
