package storage

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
)

// A batch may open a transaction only if the coordinator will end it. So the leader takes a guard, asks the
// coordinator, and appends only if no marker of the producer's has come since the guard was taken.
// If each transaction has its own epoch, the marker of this one fences the batch, and that of the one before may well
// come meanwhile.

// maxAwaited bounds the producers whose first batch is remembered while it is verified.
const maxAwaited = 10_000

// awaited is the lowest batch of a producer's that has waited for its coordinator. If that fails, a later batch
// must not get in first: the log would take it as the producer's beginning, and refuse the earlier for ever.
type awaited struct {
	epoch    int16
	sequence int32
}

// Guard reports whether a transactional batch would open a transaction, and if so where the log ends.
func (l *Log) Guard(h batch.Header) (end int64, opens bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.producers[h.ProducerID]
	if p.continues(h) {
		return 0, false
	}
	if last, known := l.awaited[h.ProducerID]; p == nil && (!known || h.ProducerEpoch > last.epoch || h.ProducerEpoch == last.epoch && h.BaseSequence < last.sequence) {
		if l.awaited == nil || len(l.awaited) >= maxAwaited {
			l.awaited = map[int64]awaited{}
		}
		l.awaited[h.ProducerID] = awaited{h.ProducerEpoch, h.BaseSequence}
	}
	return l.end(), true
}

// continues reports whether a batch belongs to the producer's open transaction. It may be called on nil.
func (p *producer) continues(h batch.Header) bool {
	return p != nil && p.TxnStart != noOffset && p.Epoch == h.ProducerEpoch
}

// checkTransaction judges a batch that is in order. It needs writing.
func (l *Log) checkTransaction(h batch.Header, guard records.Guard) error {
	p := l.producers[h.ProducerID]
	switch {
	case h.Attributes.Has(batch.Control):
		return p.checkMarker(h, guard.Bumps)
	case !h.Attributes.Has(batch.Transactional) && p != nil && p.TxnStart != noOffset:
		return nodepb.Errorf(kerr.InvalidTxnState.Code, "producer %d has a transaction open, and this batch is not part of it", p.ID)
	case !h.Attributes.Has(batch.Transactional), p.continues(h):
		return nil
	case guard.Verified && guard.LeaderEpoch != l.leaderEpoch:
		return ErrFenced
	case !guard.Verified, p != nil && p.LastMarker >= guard.Offset && !guard.Bumps:
		return nodepb.Errorf(kerr.InvalidTxnState.Code, "the transaction of producer %d ended before this batch could be added", h.ProducerID)
	case p != nil && p.CoordinatorEpoch > guard.CoordinatorEpoch:
		return nodepb.Errorf(kerr.NotEnoughReplicas.Code, "the coordinator that vouched for producer %d has been replaced", p.ID)
	case p != nil || h.BaseSequence == batch.NoSequence:
		return nil
	}
	l.mu.Lock()
	first, known := l.awaited[h.ProducerID]
	l.mu.Unlock()
	if guard.Bumps { // each transaction has its own epoch, and so begins at 0
		first, known = awaited{epoch: h.ProducerEpoch}, true
	}
	if known && first.epoch == h.ProducerEpoch && first.sequence < h.BaseSequence {
		return nodepb.Errorf(kerr.OutOfOrderSequenceNumber.Code,
			"producer %d is due to send sequence number %d at epoch %d, and sent %d", h.ProducerID, first.sequence, h.ProducerEpoch, h.BaseSequence)
	}
	return nil
}

// checkMarker may be called on nil.
func (p *producer) checkMarker(h batch.Header, bumps bool) error {
	switch {
	case p == nil:
	case bumps && p.continues(h) && p.Epoch < math.MaxInt16:
		return nodepb.Errorf(kerr.InvalidProducerEpoch.Code, "the marker is for the transaction before the one that producer %d has open", p.ID)
	case h.Marker.CoordinatorEpoch < p.CoordinatorEpoch:
		return nodepb.Errorf(kerr.TransactionCoordinatorFenced.Code,
			"producer %d has a marker of coordinator epoch %d, and this one has %d", p.ID, p.CoordinatorEpoch, h.Marker.CoordinatorEpoch)
	}
	return nil
}
