package replica

import (
	"errors"

	"github.com/balsa/balsa/broker/internal/storage"
)

// listen does what the leader says, until that fails or falls silent.
func (m *ReplicaManager) listen(in *receiver, stream *outbound) error {
	for {
		f, err := in.receive(framePing, frameRecords, framePaced, frameTruncate, frameRestart, frameStarts)
		if err != nil {
			return err
		}
		switch f.kind {
		case framePing:
		case frameStarts:
			m.makeRoom(stream, f.standings)
		case framePaced:
			f.kind = frameRecords
			m.obey(stream, f)
			m.oweCredit(stream, len(f.batches))
		default:
			m.obey(stream, f)
		}
	}
}

// obey carries out a frame, unless it belongs to a subscription that is over. A replica that cannot do so
// stalls, and the others on the stream go on.
func (m *ReplicaManager) obey(stream *outbound, f frame) {
	s := f.standings[0]
	m.mu.Lock()
	p := m.partitions.find(s.id)
	if !p.subscribedTo(stream) || p.leaderEpoch != s.leaderEpoch {
		m.mu.Unlock()
		return
	}
	log, err := m.logOf(p)
	m.mu.Unlock()

	before := log.Position()
	switch {
	case err != nil:
	case f.kind == frameRecords:
		err = m.copy(log, s, f.batches)
	case f.kind == frameRestart && max(s.start, s.swept) > before.End.Offset:
		err = log.Restart(s.leaderEpoch, s.start)
	case f.kind == frameTruncate:
		// The leader's high watermark is not taken: the log may yet have to be cut further.
		offset := min(s.end.Offset, log.EpochEnd(s.end.Epoch).Offset)
		if offset < before.HighWatermark {
			m.logger.Warn("dropping committed records that the leader lacks, as follows from an unclean election",
				"topic_id", s.id.Topic, "partition", s.id.Index, "from_offset", offset, "high_watermark", before.HighWatermark)
		}
		err = log.Truncate(s.leaderEpoch, offset)
	}
	after := log.Position()

	m.mu.Lock()
	defer m.mu.Unlock()
	if after.HighWatermark != before.HighWatermark || after.Start != before.Start {
		m.watchers.wake(s.id)
	}
	switch {
	case !p.subscribedTo(stream) || p.leaderEpoch != s.leaderEpoch:
	case errors.Is(err, storage.ErrGap): // it was on its way when the replica stalled, and will come again
	case err != nil:
		m.logger.Debug("a replica has stalled", "topic", p.topic.image.Name(), "partition", p.index, "error", err)
		m.stall(p)
	case f.kind != frameRecords:
		m.following.touch(p, 0)
	case after.Settled != before.Settled || after.Start != before.Start:
		stream.noteAdvance(p)
	}
}

func (m *ReplicaManager) copy(log *storage.Log, s standing, batches []byte) error {
	if s.end.Offset < s.swept && log.Position().Swept < s.swept {
		if err := log.InheritSwept(s.leaderEpoch, s.swept); err != nil {
			return err
		}
	}
	if err := log.Copy(s.leaderEpoch, s.end.Offset, batches); err != nil {
		return err
	}
	m.metrics.copiedBytes.Add(float64(len(batches)))
	log.Commit(s.safe)
	if at := log.Position(); min(s.start, at.HighWatermark) > at.Start {
		return log.MoveStart(s.leaderEpoch, s.start)
	}
	return nil
}

// subscribedTo may be called on nil. It needs mu.
func (p *partition) subscribedTo(stream *outbound) bool {
	return p != nil && p.source == stream.leaderID && p.spoke && !p.stalled
}

// acknowledge has a follower tell its leader how far it has got in the background. It needs mu.
func (m *ReplicaManager) acknowledge(p *partition) {
	if stream := m.following.streams[p.source]; stream != nil && stream.open {
		stream.noteAdvance(p)
		stream.wake.Ring()
	}
}

// noteAdvance needs mu.
func (o *outbound) noteAdvance(p *partition) {
	if last := len(o.advanced) - 1; last < 0 || o.advanced[last] != p {
		o.advanced = append(o.advanced, p)
	}
}

// standing says how a replica that follows stands. It needs mu.
func (p *partition) standing() standing {
	at := p.log.Position()
	return standing{id: p.id(), leaderEpoch: p.leaderEpoch, end: at.End, start: at.Start, safe: at.Settled}
}
