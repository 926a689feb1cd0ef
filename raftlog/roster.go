package raftlog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

// roster is what a node knows of who the controllers are, and where. The configured list is only
// where it starts: members come, go and move, so it learns them from the quorum and keeps them in a
// file. It is safe for concurrent use.
type roster struct {
	config  setup
	changed notify.Bell // wakes keep
	// moved is set when some member may have to be dialled elsewhere.
	moved notify.Value[struct{}]

	mu      sync.Mutex
	members []*nodepb.Member
	// heard is when the members were last confirmed.
	heard time.Time
	// bypassed has the members that answer at their own address, and not at the configured one.
	bypassed map[transport.Peer]bool
}

func newRoster(config setup) *roster { return &roster{config: config, changed: notify.NewBell()} }

func (r *roster) configured() (members []*nodepb.Member) {
	for _, peer := range r.config.Controllers {
		members = append(members, &nodepb.Member{NodeId: peer.ID, Address: peer.Address})
	}
	return members
}

// learn takes the members as a controller lists them. A list without that controller's own leader is
// an old one, which it is replaying.
func (r *roster) learn(members []*nodepb.Member, leader int32) {
	if !slices.ContainsFunc(members, func(m *nodepb.Member) bool { return m.NodeId == leader }) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(r.members, members, func(a, b *nodepb.Member) bool { return proto.Equal(a, b) }) {
		r.changed.Ring()
		r.moved.Set(struct{}{})
	}
	r.members, r.heard = members, time.Now()
}

func (r *roster) known() (members []*nodepb.Member, heard time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members, r.heard
}

// locate says where to dial a member. A configured address comes first, because the way to a host can
// depend on who asks, and because a quorum that has moved as a whole has no leader to record that.
func (r *roster) locate(member transport.Peer) transport.Peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	configured, found := transport.FindPeer(r.config.Controllers, member.ID)
	if found && !r.bypassed[transport.Peer{ID: member.ID, Address: member.Address}] {
		member.Address = configured.Address
	}
	return member
}

// peers returns the members that are known and any further ones, once each, or else the configured list.
func (r *roster) peers(further ...*nodepb.Member) (peers []transport.Peer) {
	members, _ := r.known()
	for _, member := range slices.Concat(members, further) {
		if _, listed := transport.FindPeer(peers, member.NodeId); !listed {
			peers = append(peers, r.locate(peerOf(member)))
		}
	}
	if len(peers) == 0 {
		return r.config.Controllers
	}
	return peers
}

// route settles, for each member that is configured at another address than its own, which of the two
// to dial. If neither answers, the choice stays.
func (r *roster) route(ctx context.Context, members []*nodepb.Member) {
	var disputed []*nodepb.Member
	var pairs []transport.Peer
	for _, member := range members {
		if configured, found := transport.FindPeer(r.config.Controllers, member.NodeId); found && configured.Address != member.Address {
			disputed, pairs = append(disputed, member), append(pairs, configured, peerOf(member))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.ElectionTimeout/2)
	defer cancel()
	answers, ours := takeCensus(ctx, r.config.Transport, pairs), r.config.Transport.Cluster()
	r.mu.Lock()
	defer r.mu.Unlock()
	bypassed := map[transport.Peer]bool{}
	for n, member := range disputed {
		likeness := func(a answer) int {
			switch {
			case a.err != nil || a.cluster() != ours:
				return 0
			case a.directory() != metadatapb.UUIDFrom(member.DirectoryId): // it has been wiped
				return 1
			}
			return 2
		}
		configured, own := likeness(answers[2*n]), likeness(answers[2*n+1])
		bypassed[peerOf(member)] = own > configured || configured == 0 && r.bypassed[peerOf(member)]
	}
	if !maps.Equal(r.bypassed, bypassed) {
		r.bypassed = bypassed
		r.moved.Set(struct{}{})
	}
}

// census asks the configured controllers, whose answers come first, and the remembered ones. Then it
// asks the members that those name, unless one of them knows a leader. It learns from one that does.
func (r *roster) census(ctx context.Context) census {
	unasked := func(asked []transport.Peer, members []*nodepb.Member) []transport.Peer {
		for _, member := range members {
			if !slices.ContainsFunc(asked, func(p transport.Peer) bool {
				return p.Address == member.Address && (p.ID == member.NodeId || p.ID == transport.AnyID)
			}) {
				asked = append(asked, peerOf(member))
			}
		}
		return asked
	}
	members, _ := r.known()
	peers, ours := unasked(slices.Clone(r.config.Controllers), members), r.config.Transport.Cluster()
	c := takeCensus(ctx, r.config.Transport, peers)
	if _, found := c.witness(ours); !found {
		for _, a := range c {
			if a.belongsTo(ours) {
				peers = unasked(peers, a.reply.Quorum.Members)
			}
		}
		c = append(c, takeCensus(ctx, r.config.Transport, peers[len(c):])...)
	}
	if witness, found := c.witness(ours); found {
		r.learn(witness.reply.Quorum.Members, witness.reply.Quorum.LeaderId)
	}
	return c
}

// checkStart fails if a census shows that the settings name another cluster than this node's.
func (r *roster) checkStart(c census) error {
	return c[:len(r.config.Controllers)].checkCluster(r.config.Transport.Cluster(), r.config.Dir)
}

// checkRunning is checkStart for a node that has been running. That judges by the present members, whoever
// has taken over the addresses of former ones.
func (r *roster) checkRunning(c census, further ...*nodepb.Member) error {
	ours, members := r.config.Transport.Cluster(), r.peers(further...)
	if _, found := c.witness(ours); found {
		return nil
	}
	answers := make(census, len(members))
	for i, member := range members {
		if asked := slices.IndexFunc(c, func(a answer) bool { return a.peer.Address == member.Address }); asked >= 0 {
			answers[i] = c[asked]
		}
	}
	return answers.checkCluster(ours, r.config.Dir)
}

// keep holds the roster and its file current, until ctx ends. Each round begins with refresh, which
// returns the members to route.
func (r *roster) keep(ctx context.Context, refresh func() []*nodepb.Member) {
	for saved := ""; ; {
		r.route(ctx, refresh())
		members, heard := r.known()
		if list := quorumText(members); list != saved && !heard.IsZero() {
			saved = list
			r.warnOfStaleSettings(members)
			if err := r.save(members); err != nil {
				r.config.Logger.Warn("cannot remember the controllers; after a restart this node will know only the configured ones", "error", err)
			}
		}
		pause := notify.UntilBeat(r.config.ElectionTimeout)
		if time.Since(heard) > r.config.ElectionTimeout {
			r.census(ctx)
			pause = r.config.ElectionTimeout / 2
		}
		if notify.Sleep(ctx, pause, r.changed) != nil {
			return
		}
	}
}

// warnOfStaleSettings speaks up if the configured list would mislead a node that has lost its directory.
// A controller that is listed alone would found a new cluster.
func (r *roster) warnOfStaleSettings(members []*nodepb.Member) {
	configured := r.config.Controllers
	listed := slices.DeleteFunc(slices.Clone(members), func(m *nodepb.Member) bool {
		return !slices.ContainsFunc(configured, func(p transport.Peer) bool { return p.ID == m.NodeId || p.Address == m.Address })
	})
	if len(listed) == 0 || len(configured) == 1 && len(members) > 1 && listed[0].NodeId == r.config.Transport.NodeID() {
		r.config.Logger.Warn("the configured controllers are out of date; correct them, or this node will not find the quorum "+
			"if it loses its directory", "configured", quorumText(r.configured()), "quorum", quorumText(members))
	}
}
