package raftlog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/raftlog/internal/guard"
	"github.com/balsa/balsa/raftlog/internal/journal"
	"github.com/balsa/balsa/raftlog/internal/store"
)

// member is a controller's part in the quorum. Call Join, Run and Close in that order, once each.
// The other methods may be called at any time, from any goroutine.
//
// A member does not tell its state machine of a high watermark, because Raft's commit index counts
// entries that never reach the state machine. Its owner can: the position of any write that it
// makes after the start is one.
type member struct {
	config setup
	roster *roster
	status notify.Value[status]
	// goneEpoch is the last epoch whose leader's process is known to be gone.
	goneEpoch atomic.Int64
	// ledEpoch is the last epoch in which this node led, and had applied all earlier commits.
	ledEpoch  notify.Value[int64]
	followers followers
	// reconfigured counts the changes of the members that have committed.
	reconfigured notify.Value[int64]

	// Set by Join.
	survey   *journal.Survey
	identity store.Identity
	store    *store.Store
}

// status is set anew whenever the leader or the Raft instance changes.
type status struct {
	instance *instance // nil while Raft does not run
	leader   Leader
}

// NewMember returns a member that answers probes as a controller, and has touched no file. It is for balsa's own nodes.
func NewMember(wired logwiring.Config, machine StateMachine) *member { //nolint:revive // exported, it would be frozen
	config := setup{wired, machine}
	m := &member{config: config, roster: newRoster(config)}
	m.status.Set(status{leader: Leader{ID: NoLeader}})
	config.Transport.ShowQuorum(m.view)

	with := promauto.With(config.Metrics)
	gauge := func(name, help string, value func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("balsa_raft_leader_id", "The leader that this controller knows, or -1.", func() int64 { return int64(m.Leader().ID) })
	gauge("balsa_raft_term", "This controller's Raft term.", func() int64 { return m.view().Term })
	gauge("balsa_raft_last_index", "Index of the last entry in the Raft store.", func() int64 { return m.view().LastIndex })
	gauge("balsa_raft_voters", "Controllers that vote.", func() int64 { return int64(len(m.Voters())) })
	gauge("balsa_raft_followers", "Brokers that follow this controller.", func() int64 { return int64(len(m.followers.list())) })
	return m
}

func (m *member) nodeID() int32 { return m.config.Transport.NodeID() }

// Run takes part in Raft until ctx ends. It returns an error if the member must stop, as it does at
// the first failure of its disk.
func (m *member) Run(parent context.Context) (err error) {
	ledger, err := openLedger(m.config, m.survey)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ledger.journal.Close()) }()
	snapshots, err := m.store.Snapshots(m.identity.History)
	if err != nil {
		return err
	}
	self := transport.Peer{ID: m.nodeID(), Directory: m.identity.Directory}
	calls := guard.New(m.config.Transport, self, m.roster.locate, snapshots.Latest, raftLogger(m.config.Logger))
	defer calls.Stop()
	if m.config.ElectionTimeout >= time.Second { // a shorter one has no slack to spare
		calls.HeartbeatInterval = m.config.ElectionTimeout / 4
	}
	m.config.Transport.Handle(nodepb.Channel_CHANNEL_RAFT, calls.Serve)

	ctx, fail := context.WithCancelCause(parent)
	var compactor sync.WaitGroup
	defer compactor.Wait()
	defer fail(nil)
	snapshotted := notify.NewBell()
	compactor.Go(func() {
		if err := ledger.compact(ctx, snapshotted); err != nil {
			fail(err)
		}
	})

	machine := &fsm{ledger: ledger, generation: m.identity.Generation, fail: fail, reconfigured: func(members []raft.Server) {
		calls.Reconfigured(members)
		m.reconfigured.Set(m.reconfigured.Get() + 1)
		m.roster.changed.Ring()
	}}
	for ctx.Err() == nil {
		i := &instance{
			member: m, id: guard.Server(self).ID, ledger: ledger, snapshots: snapshots, calls: calls,
			fail: fail, snapshotted: snapshotted, appended: notify.NewBell(), admitted: notify.NewBell(),
			writes: semaphore.NewWeighted(allWrites), changing: semaphore.NewWeighted(1),
		}
		if err := i.run(ctx, machine); err != nil {
			fail(fmt.Errorf("starting Raft: %w", err))
		}
	}
	return failure(ctx, parent)
}

// Close frees the store, however far Join got.
func (m *member) Close() error {
	if m.store == nil {
		return nil
	}
	return m.store.Close()
}

// Leader says who leads, as far as this node knows.
func (m *member) Leader() Leader { return m.status.Get().leader }

// WatchLeader returns the leader, and a channel that is closed when that may have changed.
func (m *member) WatchLeader() (Leader, <-chan struct{}) {
	current, changed := m.status.Watch()
	return current.leader, changed
}

// Voters returns the ids of the controllers that vote.
func (m *member) Voters() (ids []int32) {
	for _, member := range m.Members() {
		if member.Voter {
			ids = append(ids, member.NodeId)
		}
	}
	return ids
}

// Controllers says where to look for the leader.
func (m *member) Controllers() []transport.Peer { return m.roster.peers(m.Members()...) }

// Members returns Raft's latest configuration, by node id, with the addresses that this node dials.
// It is empty while Raft does not run.
func (m *member) Members() []*nodepb.Member {
	i := m.status.Get().instance
	if i == nil {
		return nil
	}
	return i.members(i.calls.Locate)
}

// view is this node's answer to a probe.
func (m *member) view() *nodepb.QuorumView {
	view := &nodepb.QuorumView{Configured: m.roster.configured(), Members: m.Members(), LeaderId: NoLeader}
	if i := m.status.Get().instance; i != nil {
		leader := i.leader()
		if leader.Epoch > m.goneEpoch.Load() {
			view.LeaderId = leader.ID
		}
		view.Running, view.Term = true, leader.Epoch
		view.LastIndex, view.LastTerm = i.lastEntry()
	}
	return view
}
