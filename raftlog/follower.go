package raftlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/journal"
)

// follower keeps a node that is no Raft member up to date, over a stream from a controller. It
// prefers the leader, which knows of each commit first, and makes do with any. Call Join and then
// Run, once each.
type follower struct {
	config setup
	roster *roster
	source prometheus.Gauge
	// loaded is the ledger, once the state machine has been fed from it.
	loaded atomic.Pointer[ledger]

	survey *journal.Survey
	ledger *ledger
	leader Leader
	// unreachable is when each controller last could not be dialled.
	unreachable map[int32]time.Time
}

// NewFollower returns a follower that has touched no file. It is for balsa's own nodes.
func NewFollower(wired logwiring.Config, machine StateMachine) *follower { //nolint:revive // exported, it would be frozen
	config := setup{wired, machine}
	f := &follower{config: config, roster: newRoster(config), leader: Leader{ID: NoLeader}, unreachable: map[int32]time.Time{}}
	f.source = promauto.With(config.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "balsa_follower_source_id", Help: "The controller that this broker follows, or -1.",
	})
	f.source.Set(float64(NoLeader))
	return f
}

// Controllers says where to look for the leader. It is safe for concurrent use.
func (f *follower) Controllers() []transport.Peer { return f.roster.peers() }

// Join checks the journal, and waits until the controllers show that they are this node's, or, if
// it has none yet, which cluster they run. It changes no file. When it succeeds, the transport knows
// the cluster.
func (f *follower) Join(ctx context.Context) (err error) {
	if err := f.roster.load(); err != nil {
		return err
	}
	if err := f.checkNoSeat(ctx); err != nil {
		return err
	}
	ours := f.config.Transport.Cluster()
	if f.survey, err = journal.Inspect(journalDir(f.config.Dir), ours.History); err != nil {
		return err
	}
	var witness answer
	if f.survey.Damage != nil {
		witness, err = f.roster.awaitRefill(ctx, f.survey.Damage)
	} else {
		witness, err = f.awaitQuorum(ctx, ours)
	}
	if err != nil {
		return err
	}
	id := f.config.Transport.NodeID()
	if holder, taken := witness.member(id); taken {
		return fmt.Errorf("id %d belongs to the controller at %s; give this broker its own node.id", id, holder.Address)
	}
	if !ours.Founded() {
		if f.survey, err = journal.Inspect(journalDir(f.config.Dir), witness.cluster().History); err != nil {
			return err
		}
	}
	f.leader = Leader{ID: witness.reply.Quorum.LeaderId, Epoch: witness.reply.Quorum.Term}
	f.config.Transport.Identify(witness.cluster(), metadatapb.UUID{})
	f.roster.route(ctx, witness.reply.Quorum.Members)
	return nil
}

func (f *follower) holdsStore() bool {
	_, err := os.Stat(storeDir(f.config.Dir))
	return err == nil
}

// checkNoSeat refuses a controller's directory, unless the leader shows that it has been removed.
func (f *follower) checkNoSeat(ctx context.Context) error {
	if !f.holdsStore() {
		return nil
	}
	ours := f.config.Transport.Cluster()
	if leader, found := f.roster.census(ctx).find(ours, answer.leads); found && ours.Founded() {
		if _, seated := leader.member(f.config.Transport.NodeID()); !seated {
			return nil
		}
	}
	return fmt.Errorf("%s holds a controller's Raft store, and this node is no controller; add controller to process.roles, "+
		"remove that controller from the quorum first, or give this node its own directory", f.config.Dir)
}

func (f *follower) awaitQuorum(ctx context.Context, ours transport.Cluster) (answer, error) {
	for w := newWaiter(f.config.Logger); ; {
		c := f.roster.census(ctx)
		if err := f.roster.checkStart(c); err != nil {
			return answer{}, err
		}
		if a, found := c.witness(ours); found {
			return a, checkSameCluster(ours, a.cluster(), f.config.Dir)
		}
		if err := w.wait(ctx, "the controllers to have a leader", c); err != nil {
			return answer{}, err
		}
	}
}

// Run feeds the state machine from the journal, and then from the controllers, until ctx ends. It
// outlasts any outage of theirs, and returns an error only if the node must stop.
func (f *follower) Run(parent context.Context) (err error) {
	if f.holdsStore() {
		keptIn, err := setStoreAside(f.config.Dir)
		if err != nil {
			return err
		}
		f.config.Logger.Info("this node is no longer a controller; its Raft store has been set aside", "kept_in", keptIn)
	}
	if f.ledger, err = openLedger(f.config, f.survey); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.ledger.journal.Close()) }()
	f.ledger.dispensable = true
	err = replay(f.survey, f.config.StateMachine)
	f.ledger.diverged = errors.Is(err, ErrDiverged)
	if err := f.tolerate(err); err != nil {
		return err
	}
	f.ledger.applied.Set(Position(f.survey.End()))
	f.loaded.Store(f.ledger)

	ctx, fail := context.WithCancelCause(parent)
	var duties sync.WaitGroup
	duties.Go(func() {
		f.roster.keep(ctx, func() []*nodepb.Member {
			members, _ := f.roster.known()
			return members
		})
	})
	duties.Go(func() {
		if err := f.ledger.compact(ctx, notify.NewBell()); err != nil {
			fail(err)
		}
	})
	fail(f.followAny(ctx))
	duties.Wait()
	return failure(ctx, parent)
}

// tolerate passes on every error but divergence, which a broker lives with.
func (f *follower) tolerate(err error) error {
	if !errors.Is(err, ErrDiverged) {
		return err
	}
	f.config.Logger.Error("the metadata has diverged, and no more snapshots will be written; "+
		"stop this broker, move its journal away and start it again", "error", err, "journal", journalDir(f.config.Dir))
	return nil
}

// followAny goes from controller to controller. It returns the error that must stop the node.
func (f *follower) followAny(ctx context.Context) error {
	w := newWaiter(f.config.Logger)
	for turn := 0; ; turn++ {
		peers := f.Controllers()
		peer, found := f.reachableLeader()
		if !found {
			peer = peers[turn%len(peers)]
		}
		s := &stream{follower: f}
		err := s.run(ctx, peer)
		if fatal, ok := errors.AsType[fatalError](err); ok {
			return fatal.error
		}
		if s.led {
			w = newWaiter(f.config.Logger)
		}
		if errors.Is(err, errLeaderElsewhere) {
			continue
		}
		f.unreachable[peer.ID] = time.Now()
		f.config.Logger.Debug("lost the metadata stream", "controller", peer, "error", err)

		if refusal, ok := errors.AsType[*transport.RefusedError](err); ok && transport.ClusterOf(refusal.By).Founded() {
			if err := f.roster.checkRunning(f.roster.census(ctx)); err != nil {
				return err
			}
		}
		if err := w.wait(ctx, "a controller to follow", err); err != nil {
			return err
		}
	}
}

// reachableLeader returns the leader, unless none is known or it has failed this node lately.
func (f *follower) reachableLeader() (transport.Peer, bool) {
	peer, found := transport.FindPeer(f.Controllers(), f.leader.ID)
	return peer, found && time.Since(f.unreachable[peer.ID]) > 2*f.config.ElectionTimeout
}

func (f *follower) observe(notice *nodepb.Notice) {
	if notice.LeaderEpoch >= f.leader.Epoch {
		f.roster.learn(notice.Members, notice.LeaderId)
		if notice.LeaderEpoch > f.leader.Epoch || f.leader.ID == NoLeader {
			delete(f.unreachable, notice.LeaderId) // it has won an election since
		}
		f.leader = Leader{ID: notice.LeaderId, Epoch: notice.LeaderEpoch}
		f.config.StateMachine.SetLeader(f.leader)
	}
	if notice.HighWatermark != nil {
		f.config.StateMachine.SetHighWatermark(PositionFrom(notice.HighWatermark))
	}
}
