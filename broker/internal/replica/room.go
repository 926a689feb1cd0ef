package replica

import "github.com/balsa/balsa/broker/internal/storage"

// A follower whose disk is full has no subscription, and so would not hear of the very deletions that are meant
// to free it. It asks its leader instead, each troubleInterval, where the log starts.

// askForRoom needs mu.
func (m *ReplicaManager) askForRoom(p *partition) {
	if stream := m.following.streams[p.source]; stream != nil && stream.open && p.log != nil && p.log.Bytes() > 0 {
		if stream.cramped == nil {
			stream.cramped = map[*partition]bool{}
		}
		stream.cramped[p] = true
		stream.wake.Ring()
	}
}

// answerStarts leaves out what does not fit one frame, which will be asked again. It needs mu.
func (m *ReplicaManager) answerStarts(stream *inbound, asks []standing) {
	for _, s := range asks {
		p := m.partitions.find(s.id)
		if p == nil || p.leader == nil || p.leaderEpoch != s.leaderEpoch || len(stream.starts) == maxStandings {
			continue
		}
		if start := p.log.Position().Start; min(start, s.end.Offset) > s.start {
			stream.starts = append(stream.starts, standing{id: s.id, leaderEpoch: s.leaderEpoch, start: start})
			stream.ready.Ring()
		}
	}
}

func (m *ReplicaManager) takeStarts(stream *inbound) (starts []standing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	starts, stream.starts = stream.starts, nil
	return starts
}

// makeRoom deletes what the leader has. Whether or not the logs have diverged there, nobody will read it again.
func (m *ReplicaManager) makeRoom(stream *outbound, starts []standing) {
	for _, s := range starts {
		var log *storage.Log
		m.mu.Lock()
		if p := m.partitions.find(s.id); p != nil && p.source == stream.leaderID && p.leaderEpoch == s.leaderEpoch {
			log = p.log
		}
		m.mu.Unlock()
		if log != nil {
			log.Commit(s.start)
			_ = log.MoveStart(s.leaderEpoch, s.start) // the health shows a failure
		}
	}
}
