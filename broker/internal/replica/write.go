package replica

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/seam"
)

var _ records.Replicas = (*ReplicaManager)(nil)

func refuse(code *kerr.Error, format string, args ...any) error {
	return nodepb.Errorf(code.Code, format, args...)
}

// refusalFor gives an error of a log's one of Kafka's codes.
func refusalFor(err error) error {
	if _, coded := errors.AsType[*nodepb.Error](err); coded || err == nil {
		return err
	}
	if errors.Is(err, storage.ErrFenced) || errors.Is(err, storage.ErrMoved) {
		return refuse(kerr.NotLeaderForPartition, "%v", err)
	}
	return refuse(kerr.KafkaStorageError, "%v", err)
}

// replicaOf finds a replica at the leader epoch that a client takes for current. It needs mu.
func (m *ReplicaManager) replicaOf(id records.Partition, leaderEpoch int32) (*partition, error) {
	switch p := m.partitions.find(id); {
	case p == nil:
		return nil, refuse(kerr.NotLeaderForPartition, "broker %d has no replica of the partition", m.config.BrokerID)
	case leaderEpoch != records.NoEpoch && leaderEpoch < p.leaderEpoch:
		return nil, refuse(kerr.FencedLeaderEpoch, "leader epoch %d is over, and %d has begun", leaderEpoch, p.leaderEpoch)
	case leaderEpoch > p.leaderEpoch:
		return nil, refuse(kerr.UnknownLeaderEpoch, "broker %d has yet to hear of leader epoch %d", m.config.BrokerID, leaderEpoch)
	default:
		return p, nil
	}
}

// leaderOf is replicaOf for one that must lead.
func (m *ReplicaManager) leaderOf(id records.Partition, leaderEpoch int32) (*partition, error) {
	p, err := m.replicaOf(id, leaderEpoch)
	if err == nil && p.leader == nil {
		return nil, refuse(kerr.NotLeaderForPartition, "broker %d does not lead the partition", m.config.BrokerID)
	}
	return p, err
}

// writer is what a change to a leader's log needs once mu is let go.
type writer struct {
	partition   *partition
	log         *storage.Log
	leaderEpoch int32
	progress    *notify.Value[progress]
}

// writerFor needs mu.
func (m *ReplicaManager) writerFor(p *partition) (writer, error) {
	log, err := m.logOf(p)
	return writer{p, log, p.leaderEpoch, p.leader.awaited()}, refusalFor(err)
}

// wrote follows a change.
func (m *ReplicaManager) wrote(w writer, callerPushes bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w.partition.leader != nil {
		m.leading.callerPushes = callerPushes
		m.review(w.partition)
		m.leading.callerPushes = false
	}
}

// await waits for as long as the broker leads without a break. A new epoch alone cuts nothing off its log.
func (w writer) await(ctx context.Context, what string, reached func(progress) bool) (progress, error) {
	now, err := w.progress.Await(ctx, func(now progress) bool { return now.over || reached(now) })
	switch {
	case reached(now):
		return now, nil
	case err != nil:
		return now, refuse(kerr.RequestTimedOut, "%s in time, though that may yet happen", what)
	}
	return now, refuse(kerr.NotLeaderForPartition, "%s before the leadership moved, though that may yet happen", what)
}

// Append implements [records.Replicas].
func (m *ReplicaManager) Append(id records.Partition, sent []byte, all bool) (records.Appended, error) {
	defer m.Push()
	return m.AppendGuarded(id, sent, all, records.Guard{})
}

// Guard implements [records.Replicas].
func (m *ReplicaManager) Guard(id records.Partition, h batch.Header) (guard records.Guard, opens bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.leaderOf(id, records.NoEpoch)
	if err != nil {
		return guard, false, err
	}
	log, err := m.logOf(p)
	if err != nil {
		return guard, false, refusalFor(err)
	}
	guard.LeaderEpoch = p.leaderEpoch
	guard.Offset, opens = log.Guard(h)
	return guard, opens, nil
}

// AppendGuarded implements [records.Replicas].
func (m *ReplicaManager) AppendGuarded(id records.Partition, sent []byte, all bool, guard records.Guard) (records.Appended, error) {
	settings, err := m.settingsForAppend(id, all)
	if err != nil {
		return records.Appended{}, err
	}
	admitted, err := settings.rules.Admit(sent, seam.Now().UnixMilli())
	if err != nil {
		return records.Appended{}, err
	}
	if most := settings.log.SegmentBytes; int64(len(admitted)) > most {
		return records.Appended{}, refuse(kerr.RecordListTooLarge, "the batch has %d bytes, and the topic's segment.bytes is %d", len(admitted), most)
	}
	w, placed, err := m.appendBatch(id, records.NoEpoch, admitted, guard)
	if err != nil {
		return records.Appended{}, err
	}
	appended := records.Appended{BaseOffset: placed.Base, AppendTime: batch.NoTimestamp, StartOffset: w.log.Position().Start}
	if settings.rules.LogAppendTime || placed.Repeated { // as in Kafka
		appended.AppendTime = placed.MaxTimestamp
	}
	appended.Wait = func(ctx context.Context) (err error) {
		if all {
			return w.committed(ctx, placed.End)
		}
		_, err = w.await(ctx, "the batch was not synced", func(now progress) bool { return now.settled >= placed.End })
		return err
	}
	return appended, nil
}

func (w writer) committed(ctx context.Context, end int64) error {
	_, err := w.await(ctx, "the in-sync replicas did not all store the batch", func(now progress) bool { return now.highWatermark >= end })
	return err
}

// appendBatch must be followed by Push.
func (m *ReplicaManager) appendBatch(id records.Partition, leaderEpoch int32, b batch.Batch, guard records.Guard) (writer, storage.Appended, error) {
	w, err := m.beginAppend(id, leaderEpoch)
	if err != nil {
		return w, storage.Appended{}, err
	}
	placed, err := w.log.AppendGuarded(w.leaderEpoch, b, guard)
	if err != nil {
		return w, placed, refusalFor(err)
	}
	if m.wrote(w, len(b) < records.CopyBelow); !placed.Repeated {
		m.metrics.appendedRecords.Add(float64(placed.End - placed.Base))
		m.metrics.appendedBytes.Add(float64(len(b)))
	}
	return w, placed, nil
}

func (m *ReplicaManager) settingsForAppend(id records.Partition, all bool) (*settings, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.leaderOf(id, records.NoEpoch)
	if err != nil {
		return nil, err
	}
	if all {
		err = m.checkISR(p)
	}
	return m.settingsOf(p.topic), err
}

// checkISR needs mu.
func (m *ReplicaManager) checkISR(p *partition) error {
	state := p.metadata()
	if least := m.image.MinISR(p.topic.image.Name(), state); state.ISR.Len() < least {
		return refuse(kerr.NotEnoughReplicas, "only the replicas %s are in sync, and min.insync.replicas is %d", state.ISR, least)
	}
	return nil
}

func (m *ReplicaManager) beginAppend(id records.Partition, leaderEpoch int32) (writer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.leaderOf(id, leaderEpoch)
	if err != nil {
		return writer{}, err
	}
	// The lag of those who have everything begins now, however long they have had it.
	end := p.log.Position().End.Offset
	for i := range p.leader.followers {
		if f := &p.leader.followers[i]; f.endOffset == end {
			f.caughtUp = m.now()
		}
	}
	return m.writerFor(p)
}

// DeleteRecords implements [records.Replicas].
func (m *ReplicaManager) DeleteRecords(id records.Partition, offset int64) (func(context.Context) (int64, error), error) {
	w, offset, err := m.beginDeletion(id, offset)
	if err != nil {
		return nil, err
	}
	if w.log == nil {
		return func(context.Context) (int64, error) { return 0, nil }, nil
	}
	if err := w.log.MoveStart(w.leaderEpoch, offset); err != nil {
		return nil, refusalFor(err)
	}
	m.wrote(w, false)
	return func(ctx context.Context) (int64, error) {
		now, err := w.await(ctx, "the followers did not all delete the records", func(now progress) bool { return now.lowestStart >= offset })
		return now.lowestStart, err
	}, nil
}

func (m *ReplicaManager) beginDeletion(id records.Partition, offset int64) (writer, int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.leaderOf(id, records.NoEpoch)
	if err != nil {
		return writer{}, 0, err
	}
	committed := p.log.Position().HighWatermark
	if offset == records.Latest {
		offset = committed
	}
	switch {
	case m.settingsOf(p.topic).onlyCompacted:
		return writer{}, 0, refuse(kerr.PolicyViolation, "the topic's cleanup.policy is only compact")
	case offset < 0 || offset > committed:
		return writer{}, 0, refuse(kerr.OffsetOutOfRange, "offset %d is not from 0 to the high watermark, %d", offset, committed)
	case p.log == nil:
		return writer{}, 0, nil
	}
	w, err := m.writerFor(p)
	return w, offset, err
}
