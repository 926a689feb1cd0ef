package raftlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/nodepb"
	"github.com/balsa/balsa/raftlog/internal/guard"
	"github.com/balsa/balsa/raftlog/internal/journal"
	"github.com/balsa/balsa/raftlog/internal/store"
)

// Member is a controller's part in the quorum. Call Join, Run and Close in that order, once each.
// The other methods may be called at any time, from any goroutine.
//
// A member does not tell its state machine of a high watermark, because Raft's commit index counts
// entries that never reach the state machine. Its owner can: the position of any write that it
// makes after the start is one.
type Member struct {
	config Config
	status notify.Value[status]
	// goneEpoch is the last epoch whose leader's process is known to be gone.
	goneEpoch atomic.Int64
	// ledEpoch is the last epoch in which this node led, and had applied all earlier commits.
	ledEpoch  notify.Value[int64]
	followers followers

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

// NewMember returns a member that answers probes as a controller, and has touched no file.
func NewMember(config Config) *Member {
	m := &Member{config: config}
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

func (m *Member) nodeID() int32 { return m.config.Transport.NodeID() }

// Run takes part in Raft until ctx ends. It returns an error if the member must stop, as it does at
// the first failure of its disk.
func (m *Member) Run(parent context.Context) (err error) {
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
	calls := guard.New(m.config.Transport, self, m.config.Controllers, snapshots.Latest, raftLogger(m.config.Logger))
	defer calls.Stop()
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

	machine := &fsm{ledger: ledger, generation: m.identity.Generation, fail: fail}
	for ctx.Err() == nil {
		i := &instance{
			member: m, id: guard.Server(self).ID, ledger: ledger, snapshots: snapshots, calls: calls,
			fail: fail, snapshotted: snapshotted, appended: notify.NewBell(),
		}
		if err := i.run(ctx, machine); err != nil {
			fail(fmt.Errorf("starting Raft: %w", err))
		}
	}
	return failure(ctx, parent)
}

// Close frees the store, however far Join got.
func (m *Member) Close() error {
	if m.store == nil {
		return nil
	}
	return m.store.Close()
}

// Leader says who leads, as far as this node knows.
func (m *Member) Leader() Leader { return m.status.Get().leader }

// Voters returns the ids of the controllers that vote.
func (m *Member) Voters() (ids []int32) {
	for _, member := range m.members() {
		if member.Voter {
			ids = append(ids, member.NodeId)
		}
	}
	return ids
}

// Controllers returns every controller that this node knows of.
func (m *Member) Controllers() []transport.Peer {
	return controllerPeers(m.config.Controllers, m.members())
}

func (m *Member) configured() (members []*nodepb.Member) {
	for _, peer := range m.config.Controllers {
		members = append(members, &nodepb.Member{NodeId: peer.ID, Address: peer.Address})
	}
	return members
}

// members returns Raft's latest configuration, by node id.
func (m *Member) members() (members []*nodepb.Member) {
	i := m.status.Get().instance
	if i == nil {
		return nil
	}
	for _, server := range i.servers() {
		peer := i.calls.Locate(server.Address)
		members = append(members, &nodepb.Member{
			NodeId: peer.ID, DirectoryId: peer.Directory.Bytes(), Address: peer.Address, Voter: server.Suffrage == raft.Voter,
		})
	}
	slices.SortStableFunc(members, func(a, b *nodepb.Member) int { return int(a.NodeId) - int(b.NodeId) })
	return members
}

// view is this node's answer to a probe.
func (m *Member) view() *nodepb.QuorumView {
	view := &nodepb.QuorumView{Configured: m.configured(), Members: m.members(), LeaderId: NoLeader}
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
