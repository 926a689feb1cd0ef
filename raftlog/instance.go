package raftlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/raftlog/internal/guard"
	"github.com/balsa/balsa/raftlog/internal/store"
)

const (
	// cachedEntries is small because one entry is in flight at a time, and each may have megabytes.
	cachedEntries = 16
	drainTimeout  = 2 * time.Second
	// After a snapshot, Raft keeps as many entries as were made since the one before, within these
	// bounds. That bounds the store in bytes, and gives a member that is being sent a snapshot one
	// whole interval to finish in.
	minTrailingEntries = 16
	maxTrailingEntries = 10240
)

// instance is one run of the Raft library. A member starts another after it has installed a
// snapshot; see [guard.Transport.Pump].
type instance struct {
	member    *member
	id        raft.ServerID
	ledger    *ledger
	snapshots *store.Snapshots
	calls     *guard.Transport
	fail      func(error) // stops the member

	snapshotted notify.Bell // the journal has a new snapshot
	appended    notify.Bell // a batch has committed
	admitted    notify.Bell // a member without a vote has been added
	appends     atomic.Int64
	// Each call that appends holds 1 of writes, and a transfer of the leadership holds all.
	writes *semaphore.Weighted
	// changing is held from looking at the configuration until a change of it has committed.
	changing *semaphore.Weighted

	raft    *raft.Raft
	entries raft.LogStore
	// ctx ends when the instance is told to stop, and stopped is closed once Raft has.
	ctx     context.Context
	stopped chan struct{}

	mu       sync.Mutex
	stopping bool
	futures  sync.WaitGroup
}

// run returns when ctx ends, or when Raft must be started afresh.
func (i *instance) run(ctx context.Context, machine *fsm) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	i.ctx, i.stopped = ctx, make(chan struct{})
	defer close(i.stopped)
	i.calls.Bind(ctx)
	if err := i.start(machine); err != nil {
		return err
	}
	i.member.status.Set(status{instance: i, leader: Leader{ID: NoLeader}})

	var duties sync.WaitGroup
	for _, duty := range []func(context.Context){i.trackLeader, i.ensureLeader, i.promote, i.spreadCommits, i.compact, i.keepRoster} {
		duties.Go(func() { duty(ctx) })
	}
	i.calls.Pump(ctx, i.raft)
	stop()
	duties.Wait()
	i.member.status.Set(status{leader: Leader{ID: NoLeader, Epoch: i.leader().Epoch}})
	i.shutdown()
	return nil
}

func (i *instance) start(machine *fsm) error {
	m := i.member
	if latest := i.snapshots.Latest(); latest != nil && i.ledger.applied.Get() == (Position{}) {
		_, body, err := i.snapshots.Open(latest.ID)
		if err == nil {
			err = machine.Restore(body)
		}
		if err != nil {
			return err
		}
	}
	if err := m.store.DropSuperseded(i.snapshots.Latest()); err != nil {
		return err
	}
	cache, err := raft.NewLogCache(cachedEntries, m.store)
	if err != nil {
		return err
	}
	i.entries = cache
	stores := store.Halting{
		Backend: struct {
			raft.LogStore
			raft.StableStore
		}{cache, m.store},
		Snapshots: i.snapshots,
		Fail: func(err error) {
			i.fail(fmt.Errorf("the Raft store in %s failed: %w; make room on its disk or repair it, and start the node again",
				storeDir(m.config.Dir), err))
		},
	}

	config := raft.DefaultConfig()
	config.LocalID = i.id
	config.Logger = raftLogger(m.config.Logger)
	config.HeartbeatTimeout = m.config.ElectionTimeout
	config.ElectionTimeout = m.config.ElectionTimeout
	config.LeaderLeaseTimeout = m.config.ElectionTimeout // no safety rests on it, and a shorter one ends at every stall
	config.CommitTimeout = time.Second                   // spreadCommits does its job sooner, and at no cost when idle
	config.MaxAppendEntries = 512
	config.NoSnapshotRestoreOnStart = true // done above, and only once for all instances
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true

	// On a goroutine of its own, which the stores may end.
	var starter sync.WaitGroup
	err = errors.New("its store failed")
	starter.Go(func() { i.raft, err = raft.NewRaft(config, machine, stores, stores, stores, i.calls) })
	starter.Wait()
	return err
}

// await makes a call of the library's and waits for its future, until ctx ends or Raft has stopped.
// A future that is pending then may never be answered, so nothing else may wait for one.
func await[F raft.Future](ctx context.Context, i *instance, call func() F) (future F, err error) {
	type result struct {
		future F
		err    error
	}
	done := make(chan result, 1)
	i.mu.Lock()
	if i.stopping {
		i.mu.Unlock()
		return future, raft.ErrNotLeader
	}
	i.futures.Go(func() {
		future := call()
		done <- result{future, future.Error()}
	})
	i.mu.Unlock()

	select {
	case r := <-done:
		return r.future, r.err
	case <-i.stopped:
		return future, raft.ErrRaftShutdown
	case <-ctx.Done():
		return future, context.Cause(ctx)
	}
}

// shutdown stops Raft once the state machine has had time to answer the futures that wait for it.
// Raft fails the others itself.
func (i *instance) shutdown() {
	i.mu.Lock()
	i.stopping = true
	i.mu.Unlock()
	answered := make(chan struct{})
	go func() {
		i.futures.Wait()
		close(answered)
	}()
	_ = notify.Sleep(context.Background(), drainTimeout, answered)
	_ = i.raft.Shutdown().Error() // never fails
}

// trackLeader keeps the member's status and its state machine up to date.
func (i *instance) trackLeader(ctx context.Context) {
	events := make(chan raft.Observation, 1) // a bell: what counts is the state afterwards
	observer := raft.NewObserver(events, false, nil)
	i.raft.RegisterObserver(observer)
	defer i.raft.DeregisterObserver(observer)
	for m := i.member; ; {
		if leader := i.leader(); leader != m.Leader() {
			if leader.ID != NoLeader {
				m.config.Logger.Info("the quorum has a leader", "leader", leader.ID, "epoch", leader.Epoch)
			}
			m.status.Set(status{instance: i, leader: leader})
			m.config.StateMachine.SetLeader(leader)
			m.roster.changed.Ring()
		}
		select {
		case <-events:
		case <-ctx.Done():
			return
		}
	}
}

// keepRoster feeds the roster from Raft's configuration.
//
// A member that is itself configured at another address than its recorded one has been moved, or copied.
// It keeps to its settings, since a copy must never find the members of the original's quorum.
func (i *instance) keepRoster(ctx context.Context) {
	m := i.member
	m.roster.keep(ctx, func() []*nodepb.Member {
		recorded := i.members(guard.PeerAt)
		m.roster.learn(recorded, i.leader().ID)
		if own, listed := transport.FindPeer(m.config.Controllers, m.nodeID()); listed &&
			slices.ContainsFunc(recorded, func(r *nodepb.Member) bool { return r.NodeId == own.ID && r.Address != own.Address }) {
			return nil
		}
		known, _ := m.roster.known()
		return slices.Concat(recorded, slices.DeleteFunc(slices.Clone(known), func(k *nodepb.Member) bool {
			return slices.ContainsFunc(recorded, func(r *nodepb.Member) bool { return peerOf(r) == peerOf(k) })
		}))
	})
}

// members returns Raft's latest configuration, by node id.
func (i *instance) members(locate func(raft.ServerAddress) transport.Peer) (members []*nodepb.Member) {
	for _, server := range i.servers() {
		peer := locate(server.Address)
		members = append(members, &nodepb.Member{
			NodeId: peer.ID, DirectoryId: peer.Directory.Bytes(), Address: peer.Address, Voter: server.Suffrage == raft.Voter,
		})
	}
	slices.SortStableFunc(members, func(a, b *nodepb.Member) int { return int(a.NodeId) - int(b.NodeId) })
	return members
}

// compact has Raft take a snapshot, and drop old entries, whenever the journal has taken one. The
// library's own trigger only counts entries, whatever their size.
func (i *instance) compact(ctx context.Context) {
	for {
		select {
		case <-i.snapshotted:
		case <-ctx.Done():
			return
		}
		since := i.raft.LastIndex()
		if latest := i.snapshots.Latest(); latest != nil {
			since -= min(since, latest.Index)
		}
		config := i.raft.ReloadableConfig()
		config.TrailingLogs = min(max(since, minTrailingEntries), maxTrailingEntries)
		err := i.raft.ReloadConfig(config)
		if err == nil {
			_, err = await(ctx, i, i.raft.Snapshot)
		}
		if err != nil { // a failure of the disk has stopped the member already
			i.member.config.Logger.Debug("Raft took no snapshot", "error", err)
		}
	}
}

// leader returns a leader and a term that belong together.
func (i *instance) leader() Leader {
	for {
		term := i.raft.CurrentTerm()
		address, _ := i.raft.LeaderWithID()
		if i.raft.CurrentTerm() == term {
			return Leader{ID: guard.PeerAt(address).ID, Epoch: int64(term)}
		}
	}
}

func (i *instance) servers() []raft.Server { return i.raft.GetConfiguration().Configuration().Servers }

func (i *instance) votes() bool {
	return slices.ContainsFunc(i.servers(), func(s raft.Server) bool { return s.ID == i.id && s.Suffrage == raft.Voter })
}

// lastEntry returns the index and the term at which this member's log ends.
func (i *instance) lastEntry() (index, term int64) {
	entry := raft.Log{Index: i.raft.LastIndex()}
	if latest := i.snapshots.Latest(); latest != nil && latest.Index >= entry.Index {
		return int64(latest.Index), int64(latest.Term)
	}
	_ = i.entries.GetLog(entry.Index, &entry) // if it was cut off just now, the member ranks last
	return int64(entry.Index), int64(entry.Term)
}

// raftLogger passes the library's lines on at debug level. It calls every unanswered heartbeat an
// error, and what an operator needs to know is logged by this package.
func raftLogger(logger *slog.Logger) hclog.Logger {
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	intercepted := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercepted.RegisterSink(raftLogSink{logger})
	return intercepted
}

type raftLogSink struct{ logger *slog.Logger }

func (s raftLogSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level > hclog.Trace {
		s.logger.Debug("raft: "+message, args...)
	}
}
