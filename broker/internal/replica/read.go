package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/records"
)

var undefinedEpoch = records.EpochEnd{Epoch: records.NoEpoch, Offset: -1}

// Read implements [records.Replicas].
func (m *ReplicaManager) Read(request records.ReadRequest) (records.Read, error) {
	read, err := m.read(request)
	if errors.Is(err, storage.ErrMoved) {
		read, err = m.read(request)
	}
	return read, refusalFor(err)
}

func (m *ReplicaManager) read(request records.ReadRequest) (records.Read, error) {
	log, read, err := m.beginRead(request)
	if err != nil || log == nil {
		return read, err
	}
	limit := read.HighWatermark
	if request.OnlyStable {
		limit = read.StableOffset
	}
	span, err := log.Read(request.Offset, limit, request.MaxBytes, request.AtLeastOne)
	if span != nil && request.OnlyStable {
		read.Aborted, err = span.Aborted()
	}
	if read.More = request.Offset < limit; span != nil && err == nil {
		read.Batches, read.More = span, span.End() < limit
	}
	return read, err
}

// beginRead returns no log if there is nothing to read.
func (m *ReplicaManager) beginRead(request records.ReadRequest) (*storage.Log, records.Read, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	find, read := m.leaderOf, records.Read{StartOffset: -1, HighWatermark: -1, StableOffset: -1, Preferred: image.NoLeader}
	if request.FromFollower {
		find = m.replicaOf
	}
	p, err := find(request.Partition, request.LeaderEpoch)
	if err != nil {
		return nil, read, err
	}
	// One that is not in sync may be empty, or stand still for good, and the reader would never know.
	if p.leader == nil && (p.source == image.NoLeader || !p.metadata().ISR.Contains(m.config.BrokerID)) {
		return nil, read, refuse(kerr.NotLeaderForPartition, "broker %d is not in sync with a leader of the partition", m.config.BrokerID)
	}
	at, stable := p.log.Stable()
	read.StartOffset, read.HighWatermark, read.StableOffset = at.Start, at.HighWatermark, stable
	if read.Preferred = m.nearest(p, request); read.Preferred != image.NoLeader {
		return nil, read, nil
	}
	shared := records.EpochEnd{Epoch: request.LastEpoch, Offset: request.Offset}
	if request.LastEpoch != records.NoEpoch {
		shared = p.epochEnd(request.LastEpoch)
	}
	switch {
	case shared == undefinedEpoch, request.Offset < at.Start:
	case shared.Epoch < request.LastEpoch || shared.Offset < request.Offset:
		read.Diverged = &shared
		return nil, read, nil
	case request.Offset <= at.End.Offset:
		return p.log, read, nil
	}
	return nil, read, refuse(kerr.OffsetOutOfRange, "offset %d is not in the log, which runs from %d to %d", request.Offset, at.Start, at.End.Offset)
}

// nearest finds the in-sync follower in a reader's rack that is furthest ahead, unless the leader is there too.
// It needs mu.
func (m *ReplicaManager) nearest(p *partition, request records.ReadRequest) int32 {
	best, furthest := image.NoLeader, request.Offset-1
	if !m.config.RackAware || !request.FromFollower || request.Rack == "" || p.leader == nil {
		return best
	}
	inRack := func(id int32) bool {
		broker, _ := m.image.Cluster().Broker(id)
		return broker.Rack == request.Rack
	}
	if inRack(m.config.BrokerID) {
		return best
	}
	isr := p.metadata().ISR
	for i := range p.leader.followers {
		if f := &p.leader.followers[i]; isr.Contains(f.id) && f.endOffset > furthest && f.start() <= request.Offset && m.eligible(f) && inRack(f.id) {
			best, furthest = f.id, f.endOffset
		}
	}
	return best
}

// epochEnd is the log's, but knows of the current epoch before it has a record. It needs mu.
func (p *partition) epochEnd(epoch int32) records.EpochEnd {
	switch {
	case epoch == records.NoEpoch || epoch > p.leaderEpoch:
		return undefinedEpoch
	case epoch == p.leaderEpoch:
		return records.EpochEnd{Epoch: epoch, Offset: p.log.Position().End.Offset}
	}
	end, start := p.log.EpochEnd(epoch), p.log.Position().Start
	if end.Offset <= start { // nothing is left to tell the epochs apart
		return records.EpochEnd{Epoch: epoch, Offset: start}
	}
	return end
}

// EpochEnd implements [records.Replicas].
func (m *ReplicaManager) EpochEnd(id records.Partition, leaderEpoch, epoch int32) (records.EpochEnd, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.leaderOf(id, leaderEpoch)
	if err != nil {
		return undefinedEpoch, err
	}
	return p.epochEnd(epoch), nil
}

// FindOffset implements [records.Replicas].
func (m *ReplicaManager) FindOffset(id records.Partition, leaderEpoch int32, timestamp int64) (records.Found, error) {
	m.mu.Lock()
	p, err := m.leaderOf(id, leaderEpoch)
	if err != nil {
		m.mu.Unlock()
		return storage.NotFound, err
	}
	log, epochStart, at := p.log, p.leader.startOffset, p.log.Position()
	found := records.Found{Offset: at.HighWatermark, Timestamp: -1, LeaderEpoch: p.leaderEpoch}
	m.mu.Unlock()

	switch timestamp {
	case records.Earliest:
		if found.Offset = at.Start; at.Start < epochStart {
			found.LeaderEpoch = log.EpochAt(at.Start)
		}
		return found, nil
	case records.Latest:
	default:
		if found, err = log.FindTime(timestamp); err != nil || found != storage.NotFound && found.Offset < at.HighWatermark {
			return found, refusalFor(err)
		}
		found = storage.NotFound
	}
	if at.HighWatermark < epochStart { // the last leader may have shown more
		return storage.NotFound, refuse(kerr.OffsetNotAvailable, "the new leader has yet to learn how much of its log is committed")
	}
	return found, nil
}

// Producers implements [records.Replicas].
func (m *ReplicaManager) Producers(id records.Partition) ([]records.Producer, error) {
	log, err := m.findLog(id)
	return log.Producers(), err
}

// Status implements [records.Replicas].
func (m *ReplicaManager) Status(id records.Partition) (records.Status, error) {
	log, err := m.findLog(id)
	at, stable := log.Stable()
	status := records.Status{StartOffset: at.Start, HighWatermark: at.HighWatermark, StableOffset: stable, End: at.End}
	trouble := m.store.Unusable()
	if log != nil {
		status.Bytes, status.Directory, trouble = log.Bytes(), log.Directory(), log.Health().Err()
	}
	if trouble != nil {
		status.Trouble = trouble.Error()
	}
	return status, err
}

// findLog returns nil for a replica that has never held a record.
func (m *ReplicaManager) findLog(id records.Partition) (*storage.Log, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.replicaOf(id, records.NoEpoch)
	if err != nil {
		return nil, err
	}
	return p.log, nil
}

// Directories implements [records.Replicas].
func (m *ReplicaManager) Directories() []records.Directory { return m.store.Directories() }
