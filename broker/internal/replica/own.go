package replica

import (
	"context"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

// This file has what coordinators ask of a leader. Each call fails unless the broker leads at the epoch given,
// which may be records.NoEpoch.

// replayBytes is how much Replay reads at a time.
const replayBytes = 1 << 20

// Writable says why a batch that was appended now could not be committed, or returns nil.
func (m *ReplicaManager) Writable(id records.Partition, leaderEpoch int32) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.leaderOf(id, leaderEpoch)
	if err != nil {
		return err
	}
	return m.checkISR(p)
}

// AppendOwn appends a batch that the broker has made, to which the topic's rules do not apply. The function that it
// returns waits until that is committed.
func (m *ReplicaManager) AppendOwn(id records.Partition, leaderEpoch int32, b batch.Batch, guard records.Guard) (func(context.Context) error, error) {
	defer m.Push()
	w, placed, err := m.appendBatch(id, leaderEpoch, b, guard)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return w.committed(ctx, placed.End) }, nil
}

// Replay visits every batch of a log, committed or not. The function that it returns waits until all of them are.
func (m *ReplicaManager) Replay(id records.Partition, leaderEpoch int32, visit func(batch.Batch) error) (func(context.Context) error, error) {
	w, err := m.beginReplay(id, leaderEpoch)
	if err != nil || w.log == nil {
		return func(context.Context) error { return nil }, err
	}
	at := w.log.Position()
	var buffer []byte
	for offset := at.Start; offset < at.End.Offset; {
		span, err := w.log.Read(offset, at.End.Offset, replayBytes, true)
		if span == nil && err == nil {
			err = storage.ErrMoved
		}
		if err == nil {
			buffer, err = span.AppendTo(buffer[:0])
		}
		if err == nil && w.log.Fenced(w.leaderEpoch) {
			err = storage.ErrFenced
		}
		if err != nil {
			return nil, refusalFor(err)
		}
		for rest := buffer; len(rest) > 0; {
			var b batch.Batch
			if b, rest, err = batch.Cut(rest); err == nil {
				err = visit(b)
			}
			if err != nil {
				return nil, err
			}
		}
		offset = span.End()
	}
	return func(ctx context.Context) error { return w.committed(ctx, at.End.Offset) }, nil
}

// Settle waits until all that a log has now is committed.
func (m *ReplicaManager) Settle(ctx context.Context, id records.Partition) error {
	w, err := m.beginReplay(id, records.NoEpoch)
	if err != nil || w.log == nil {
		return err
	}
	return w.committed(ctx, w.log.Position().End.Offset)
}

func (m *ReplicaManager) beginReplay(id records.Partition, leaderEpoch int32) (writer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.leaderOf(id, leaderEpoch)
	if err != nil || p.log == nil {
		return writer{}, err
	}
	w, err := m.writerFor(p)
	m.review(p) // which publishes how far the log has got
	return w, err
}
