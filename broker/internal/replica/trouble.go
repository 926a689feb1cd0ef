package replica

import (
	"context"
	"slices"
	"time"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
)

// A replica whose disk is full or has failed, or whose log is damaged, asks the controller to withdraw it: to
// take it out of the ISR and the ELR, and to begin a new leader epoch. Mending a log can make it shorter, so that
// happens only when nobody counts on it: it is in neither set, and has not spoken in the current epoch. It then
// follows as any replica does that is behind.

// troubleInterval is how often replicas in trouble are looked at again.
const troubleInterval = time.Second

// trouble is the work of the troubleLoop.
type trouble struct {
	ready notify.Bell
	// replicas has those that are not healthy, or have stalled.
	replicas worklist
	// noRoom is why no directory can take a new log, as last seen, or nil.
	noRoom error
}

func newTrouble() trouble {
	return trouble{ready: notify.NewBell(), replicas: worklist{bit: troubledBit}}
}

// healthOf needs mu.
func (m *ReplicaManager) healthOf(p *partition) storage.Health {
	if p.log == nil {
		return storage.Health{Full: m.trouble.noRoom}
	}
	return p.log.Health()
}

// countedOn reports whether a replica could be elected without being asked, or its leader could make it so.
// It needs mu.
func (m *ReplicaManager) countedOn(p *partition, state image.Partition) bool {
	return p.spoke || state.ISR.Contains(m.config.BrokerID) || state.ELR.Contains(m.config.BrokerID)
}

// mustWithdraw needs mu. The last replica in sync stays for as long as it can serve anything.
func (m *ReplicaManager) mustWithdraw(p *partition, state image.Partition, health storage.Health) bool {
	switch self := m.config.BrokerID; {
	case health.Failure != nil:
		return m.countedOn(p, state)
	case state.ISR.Contains(self):
		return state.ISR.Len() > 1 && (health.Full != nil || health.Damage != nil) || m.holdsBackAll(p, state, health)
	default:
		return health.Damage != nil && p.spoke && state.Leader != image.NoLeader
	}
}

// holdsBackAll reports whether a leader's damage keeps every replica that could succeed it from getting in sync, and
// so the partition from taking records. It needs mu.
func (m *ReplicaManager) holdsBackAll(p *partition, state image.Partition, health storage.Health) bool {
	return p.leader != nil && m.dispensable(state, health) && !slices.ContainsFunc(p.leader.followers, func(f follower) bool {
		return (state.ELR.Contains(f.id) || state.LastKnown.Contains(f.id)) && !m.eligible(&f)
	})
}

// dispensable reports whether a damaged log is of no more use than another that could be elected: nobody can copy
// past the damage, and nothing from there on is known to be committed.
func (m *ReplicaManager) dispensable(state image.Partition, health storage.Health) bool {
	other := func(id int32) bool { return id != m.config.BrokerID }
	return health.Uncommitted && state.ELR.Filter(other).Len()+state.LastKnown.Filter(other).Len() > 0
}

// mustMend needs mu. Damage is cut off only when there is a leader to copy from.
func (m *ReplicaManager) mustMend(p *partition, state image.Partition, health storage.Health) bool {
	return !m.countedOn(p, state) && (health.Failure != nil || health.Damage != nil && p.source != image.NoLeader)
}

// mayFollow needs mu.
func (m *ReplicaManager) mayFollow(p *partition) bool {
	health := m.healthOf(p)
	return health == storage.Health{} || health.Failure == nil && health.Full == nil && !m.mustMend(p, p.metadata(), health)
}

// stall ends a follower's subscription until the troubleLoop finds that it can go on. It needs mu.
func (m *ReplicaManager) stall(p *partition) {
	p.stalled = true
	m.following.touch(p, 0)
	m.watchOver(p)
}

func (m *ReplicaManager) watchOver(p *partition) {
	if m.trouble.replicas.count == 0 {
		m.trouble.ready.Ring()
	}
	m.trouble.replicas.add(p)
}

// checkHealth follows a change of a replica's metadata, or of its health. It needs mu.
func (m *ReplicaManager) checkHealth(p *partition, state image.Partition) {
	health := m.healthOf(p)
	if health.Incomplete && health.Failure == nil && state.ISR.Contains(m.config.BrokerID) {
		p.log.Accept()
		health.Incomplete = false
	}
	if health != (storage.Health{}) {
		m.watchOver(p)
	} else if !p.stalled {
		m.trouble.replicas.remove(p)
	}
	if m.mustMend(p, state, health) {
		m.trouble.ready.Ring()
	}
	m.noteReport(p, m.awaitsReport(state) || m.mustWithdraw(p, state, health))
}

// troubleLoop looks after the replicas in trouble.
func (m *ReplicaManager) troubleLoop(ctx context.Context) {
	var again <-chan time.Time // nil while there are none
	// tried has the logs that were not mended since the timer last fired.
	tried := map[*storage.Log]bool{}
	for {
		resume := false
		select {
		case <-ctx.Done():
			return
		case <-m.store.HealthChanged:
			m.findTrouble()
		case <-m.trouble.ready:
		case <-again:
			again, resume = nil, true
			clear(tried)
		}
		for _, job := range m.tend(resume) {
			if ctx.Err() != nil || tried[job.log] {
				continue
			}
			if tried[job.log] = job.log.Mend(job.leaderEpoch, job.cut) != nil; !tried[job.log] {
				m.mended(job.partition)
			}
		}
		m.mu.Lock()
		if again == nil && m.trouble.replicas.count > 0 {
			again = time.After(troubleInterval)
		}
		m.mu.Unlock()
	}
}

func (m *ReplicaManager) findTrouble() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trouble.noRoom = m.store.Unusable()
	for p := range m.partitions.all {
		if m.healthOf(p) != (storage.Health{}) {
			m.trouble.replicas.add(p)
		}
	}
}

type mending struct {
	partition   *partition
	log         *storage.Log
	leaderEpoch int32
	cut         bool
}

// tend does what it can for each replica in trouble, and returns the work that needs the disk. With resume set,
// those that have stalled may try again.
func (m *ReplicaManager) tend(resume bool) (jobs []mending) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.trouble.replicas.members() {
		state := p.metadata()
		if state.LeaderEpoch != p.leaderEpoch {
			continue // its topic's changes are coming in several calls
		}
		if fit := m.mayFollow(p); p.source != image.NoLeader && fit == p.stalled && (resume || !fit) {
			p.stalled = !fit
			m.following.touch(p, 0)
		}
		health := m.healthOf(p)
		if resume && health.Full != nil && health.Failure == nil {
			m.askForRoom(p)
		}
		if m.mustMend(p, state, health) {
			jobs = append(jobs, mending{p, p.log, p.leaderEpoch, p.source != image.NoLeader})
		} else if !m.reports.awaited.has(p) || !m.awaitsReport(state) && !m.mustWithdraw(p, state, health) {
			m.checkHealth(p, state)
		}
	}
	return jobs
}

func (m *ReplicaManager) mended(p *partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if state := p.metadata(); m.partitions.find(p.id()) == p && state.LeaderEpoch == p.leaderEpoch {
		p.stalled = false
		m.following.touch(p, 0)
		m.checkHealth(p, state)
	}
}
