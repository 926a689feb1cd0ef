package raftlog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

// answer is what one address said to a probe. The reply is nil if there is an error.
type answer struct {
	peer  transport.Peer
	reply *nodepb.HelloReply
	err   error
}

func (a answer) cluster() transport.Cluster { return transport.ClusterOf(a.reply.GetReceiver()) }

func (a answer) directory() metadatapb.UUID {
	return metadatapb.UUIDFrom(a.reply.GetReceiver().GetDirectoryId())
}

// belongsTo reports whether the answer comes from the cluster ours. A node that has no cluster yet
// takes any.
func (a answer) belongsTo(ours transport.Cluster) bool {
	return a.cluster().Founded() && (a.cluster() == ours || !ours.Founded())
}

// knowsLeader reports whether the answer comes from a member of a quorum that works.
func (a answer) knowsLeader() bool {
	return a.reply.GetQuorum().GetRunning() && a.reply.GetQuorum().GetLeaderId() != NoLeader
}

func (a answer) leads() bool {
	return a.knowsLeader() && a.reply.Quorum.LeaderId == a.reply.Receiver.NodeId
}

// member finds a node among the members that the answer lists.
func (a answer) member(id int32) (transport.Peer, bool) {
	for _, member := range a.reply.Quorum.Members {
		if member.NodeId == id {
			return peerOf(member), true
		}
	}
	return transport.Peer{}, false
}

// census is the answers of several controllers.
type census []answer

// takeCensus probes all the peers at once. Whatever is not the controller that was expected counts
// as an error.
func takeCensus(ctx context.Context, t *transport.Transport, peers []transport.Peer) census {
	answers := make(census, len(peers))
	var probes sync.WaitGroup
	for i, peer := range peers {
		probes.Go(func() {
			reply, err := t.Probe(ctx, peer.Address)
			id := reply.GetReceiver().GetNodeId()
			switch {
			case err != nil:
			case reply.Quorum == nil:
				reply, err = nil, fmt.Errorf("node %d answers there, and is not a controller", id)
			case peer.ID != transport.AnyID && peer.ID != id:
				reply, err = nil, fmt.Errorf("controller %d answers there", id)
			}
			answers[i] = answer{peer, reply, err}
		})
	}
	probes.Wait()
	answers.dropSuperseded(t.Cluster())
	return answers
}

// find returns the first answer that fits and comes from the cluster ours.
func (c census) find(ours transport.Cluster, fits func(answer) bool) (answer, bool) {
	for _, a := range c {
		if a.belongsTo(ours) && fits(a) {
			return a, true
		}
	}
	return answer{}, false
}

// witness returns the answer of a member of a working quorum: the leader's own, if it is there.
func (c census) witness(ours transport.Cluster) (answer, bool) {
	if a, found := c.find(ours, answer.leads); found {
		return a, true
	}
	return c.find(ours, answer.knowsLeader)
}

// checkCluster fails if most of the controllers belong to a cluster that this node cannot be part
// of. One stray controller must not stop the others, so a minority proves nothing.
func (c census) checkCluster(ours transport.Cluster, dir string) error {
	for _, a := range c {
		theirs, count := a.cluster(), 0
		for _, other := range c {
			if other.cluster() == theirs {
				count++
			}
		}
		if theirs.Founded() && 2*count > len(c) {
			return checkSameCluster(ours, theirs, dir)
		}
	}
	return nil
}

func checkSameCluster(ours, theirs transport.Cluster, dir string) error {
	switch {
	case ours.Founded() && ours.History == theirs.History && ours.Generation == theirs.Generation && ours != theirs:
		return fmt.Errorf(`%s holds %s, and the controllers run %s, which comes from another recovery; stop them, and run `+
			`"balsa quorum recover" again, with this directory among the candidates`, dir, ours, theirs)
	case ours.Founded() && ours != theirs:
		return fmt.Errorf("%s belongs to another cluster: it holds %s, and the controllers run %s; "+
			`give this node the controllers of its own cluster. If those have lost their directories, keep this one, and see "balsa quorum recover". `+
			"Give this node an empty directory only if nothing in it is needed", dir, ours, theirs)
	case ours.ID != "" && ours.ID != theirs.ID:
		return fmt.Errorf("this node is set to cluster id %q, and the controllers run %s; correct or remove cluster.id",
			ours.ID, theirs)
	}
	return nil
}

// String says in one line what each controller answered.
func (c census) String() string {
	lines := make([]string, len(c))
	for i, a := range c {
		switch {
		case a.err != nil:
			lines[i] = fmt.Sprintf("%s: %v", a.peer, a.err)
		case a.knowsLeader():
			lines[i] = fmt.Sprintf("%s: follows controller %d in %s", a.peer, a.reply.Quorum.LeaderId, a.cluster())
		case a.cluster().Founded():
			lines[i] = fmt.Sprintf("%s: knows no leader in %s", a.peer, a.cluster())
		default:
			lines[i] = fmt.Sprintf("%s: is empty, and set to quorum %s", a.peer, quorumText(a.reply.Quorum.Configured))
		}
	}
	return strings.Join(lines, "; ")
}

// quorumText writes a configured quorum in one way, whatever its order.
func quorumText(members []*nodepb.Member) string {
	entries := make([]string, len(members))
	for i, member := range members {
		entries[i] = peerOf(member).String()
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

func peerOf(member *nodepb.Member) transport.Peer {
	return transport.Peer{ID: member.GetNodeId(), Address: member.GetAddress()}
}

// waiter paces a loop that waits for other nodes, and now and then says what it waits for.
type waiter struct {
	logger  *slog.Logger
	pause   notify.Pace
	nextLog time.Time
}

func newWaiter(logger *slog.Logger) *waiter {
	return &waiter{
		logger:  logger,
		pause:   notify.NewPace(200 * time.Millisecond),
		nextLog: time.Now().Add(time.Second),
	}
}

func (w *waiter) wait(ctx context.Context, what string, details any) error {
	if time.Now().After(w.nextLog) && ctx.Err() == nil {
		w.nextLog = time.Now().Add(10 * time.Second)
		w.logger.Warn("waiting for "+what, "because", fmt.Sprint(details))
	}
	return w.pause.Sleep(ctx, nil)
}

// awaitRefill waits for a quorum that can make up for damage, and returns one member's answer.
func (r *roster) awaitRefill(ctx context.Context, damage error) (answer, error) {
	config := r.config
	ours := config.Transport.Cluster()
	deadline := time.Now().Add(config.RefillTimeout)
	for w := newWaiter(config.Logger); ; {
		c := r.census(ctx)
		if err := r.checkStart(c); err != nil {
			return answer{}, err
		}
		if a, found := c.witness(ours); found {
			return a, checkSameCluster(ours, a.cluster(), config.Dir)
		}
		if time.Now().After(deadline) {
			return answer{}, fmt.Errorf("%w; there is no quorum to refill it from (%s). Nothing was changed: "+
				`start the other controllers, and then this node again; if most of them are lost, run "balsa quorum recover"`, damage, c)
		}
		if err := w.wait(ctx, "a quorum to refill damaged metadata from", fmt.Sprintf("%v; %s", damage, c)); err != nil {
			return answer{}, err
		}
	}
}
