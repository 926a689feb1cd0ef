package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/guard"
	"github.com/balsa/balsa/raftlog/internal/journal"
	"github.com/balsa/balsa/raftlog/internal/store"
)

// Join checks the node's files and settles which cluster it is a member of: the one in its store,
// the one that the other controllers run, or one that it founds with them. It waits for them if it
// must. When it succeeds, the transport knows the cluster, and Run may follow. A node that the quorum
// does not list runs all the same, and gets nothing until it is added.
//
// A node that is set up wrongly is told so before any file is changed, as far as the controllers
// that are up can tell.
func (m *member) Join(ctx context.Context) (err error) {
	if err := m.roster.load(); err != nil {
		return err
	}
	ours := m.config.Transport.Cluster()
	if m.survey, err = journal.Inspect(journalDir(m.config.Dir), ours.History); err != nil {
		return err
	}
	journaled := m.survey.End().Offset
	summary, err := store.Inspect(storeDir(m.config.Dir))
	if summary != nil && m.survey.End().Generation < summary.Identity.Generation {
		journaled = 0 // it says nothing about this store
	}
	switch {
	case errors.Is(err, ErrDamaged):
		err = m.rejoin(ctx, err)
	case err != nil:
	case summary == nil && (ours.Founded() || journaled > 0):
		err = m.rejoin(ctx, fmt.Errorf("the Raft store in %s is missing", storeDir(m.config.Dir)))
	case summary != nil && summary.Identity.NodeID != m.nodeID():
		err = fmt.Errorf("the Raft store in %s belongs to node %d, and this is node %d; give each node its own directory",
			storeDir(m.config.Dir), summary.Identity.NodeID, m.nodeID())
	case summary != nil && ours.Supersedes(summary.Identity.Cluster):
		err = retiredError(m.config.Dir, ours)
	case summary != nil && uint64(journaled) > summary.LastIndex:
		err = m.rejoin(ctx, fmt.Errorf("the Raft store in %s is %w: it ends at %d, and the journal goes on to %d",
			storeDir(m.config.Dir), ErrDamaged, summary.LastIndex, journaled))
	case summary != nil && summary.Identity.Founded():
		err = m.resume(ctx, summary.Identity)
	default:
		err = m.begin(ctx, summary)
	}
	if err == nil && !ours.Founded() {
		m.survey, err = journal.Inspect(journalDir(m.config.Dir), m.identity.History)
	}
	return err
}

// resume goes on as the member that a sound store belongs to.
func (m *member) resume(ctx context.Context, identity store.Identity) (err error) {
	if err := checkSameCluster(m.config.Transport.Cluster(), identity.Cluster, m.config.Dir); err != nil {
		return fmt.Errorf("the Raft store does not fit the rest of this node: %w", err)
	}
	m.identify(identity)
	if _, err := m.checkedCensus(ctx); err != nil {
		return err
	}
	m.store, err = store.Open(storeDir(m.config.Dir))
	return err
}

// rejoin gives up a store that cannot be trusted, and starts an empty one under a new directory id.
// The old identity must never vote again: it has promised to remember things that it has lost.
func (m *member) rejoin(ctx context.Context, loss error) error {
	if peers := m.roster.peers(); len(peers) == 1 && peers[0].ID == m.nodeID() {
		return fmt.Errorf("%w; there is no other controller to refill it from. Nothing was changed: "+
			`"balsa quorum recover" rebuilds it from this directory, a broker or a backup`, loss)
	}
	witness, err := m.roster.awaitRefill(ctx, loss)
	if err == nil {
		err = m.checkSeat(ctx, witness)
	}
	if err != nil {
		return err
	}
	keptIn := "nothing to keep"
	if _, err := os.Stat(storeDir(m.config.Dir)); err == nil {
		if keptIn, err = setStoreAside(m.config.Dir); err != nil {
			return err
		}
	}
	m.config.Logger.Warn("rejoining the quorum as a new member", "because", loss, "kept_in", keptIn)
	return m.createStore(witness.cluster())
}

// setStoreAside moves the Raft store out of the way, and says where to.
func setStoreAside(dir string) (keptIn string, err error) {
	if keptIn, err = disk.MakeAsideDir(dir); err != nil {
		return "", err
	}
	return keptIn, os.Rename(storeDir(dir), filepath.Join(keptIn, filepath.Base(storeDir(dir))))
}

// begin is for a controller that has never been a member. Its store, if it has one, is from an
// earlier wait for the founding, and the founder may know its directory id.
func (m *member) begin(ctx context.Context, earlier *store.Summary) error {
	wanted := m.config.Transport.Cluster()
	for w := newWaiter(m.config.Logger); ; {
		c, err := m.checkedCensus(ctx)
		if err == nil && m.store == nil {
			err = m.openEmptyStore(wanted, earlier)
		}
		if err != nil {
			return err
		}
		if a, found := c.find(wanted, m.invites); found {
			if err := checkSameCluster(wanted, a.cluster(), m.config.Dir); err != nil {
				return err
			}
			return m.enter(a.cluster())
		}
		if founders, cluster, ok := m.founders(c); ok {
			if err := m.store.Bootstrap(founders); err != nil {
				return err
			}
			m.config.Logger.Info("founding the cluster", "cluster_id", cluster.ID, "controllers", len(founders.Servers))
			return m.enter(cluster)
		}
		if err := w.wait(ctx, m.obstacle(c), c); err != nil {
			return err
		}
	}
}

// obstacle says what a controller that has no cluster is waiting for.
func (m *member) obstacle(c census) string {
	list, id := quorumText(m.roster.configured()), m.identity.ID
	for _, a := range c {
		if a.err != nil || a.cluster().Founded() {
			continue
		}
		if theirs := quorumText(a.reply.Quorum.Configured); theirs != list {
			return fmt.Sprintf("the quorum lists to match: controller %s has %s, and this one %s; "+
				"write the list alike on all", a.peer, theirs, list)
		}
		if id = cmp.Or(id, a.cluster().ID); cmp.Or(a.cluster().ID, id) != id {
			return fmt.Sprintf("the cluster ids to match: they are %q and %q; give all controllers one cluster.id", id, a.cluster().ID)
		}
	}
	return "the other controllers, to join them or to found the cluster with them"
}

func (m *member) openEmptyStore(wanted transport.Cluster, earlier *store.Summary) (err error) {
	if earlier == nil {
		return m.createStore(wanted)
	}
	if m.store, err = store.Open(storeDir(m.config.Dir)); err != nil {
		return err
	}
	m.identify(store.Identity{NodeID: m.nodeID(), Directory: earlier.Identity.Directory, Cluster: wanted})
	return m.store.Reset()
}

func (m *member) createStore(cluster transport.Cluster) (err error) {
	identity := store.Identity{NodeID: m.nodeID(), Directory: metadatapb.NewUUID(), Cluster: cluster}
	if m.store, err = store.Create(storeDir(m.config.Dir), identity); err == nil {
		m.identify(identity)
	}
	return err
}

// enter makes the store that of a member of the cluster.
func (m *member) enter(cluster transport.Cluster) error {
	identity := m.identity
	identity.Cluster = cluster
	if err := m.store.SetIdentity(identity); err != nil {
		return err
	}
	m.identify(identity)
	return nil
}

func (m *member) identify(identity store.Identity) {
	m.identity = identity
	m.config.Transport.Identify(identity.Cluster, identity.Directory)
}

// invites reports whether an answer is reason enough to join its cluster: that works, or was
// founded with this very directory.
func (m *member) invites(a answer) bool {
	return a.knowsLeader() || slices.ContainsFunc(a.reply.Quorum.Members, func(member *nodepb.Member) bool {
		return metadatapb.UUIDFrom(member.DirectoryId) == m.identity.Directory
	})
}

// founders returns the first configuration and a new cluster, if it falls to this node to found one:
// all listed controllers are empty and agree on the list and the cluster id, and this one has the
// lowest id. An empty directory alone is never a reason, because it may have been wiped.
func (m *member) founders(c census) (founders raft.Configuration, cluster transport.Cluster, ok bool) {
	list := quorumText(m.roster.configured())
	cluster = transport.Cluster{History: metadatapb.NewUUID(), Generation: 1, ID: m.identity.ID}
	ids := map[int32]bool{}
	for _, a := range c {
		node := a.reply.GetReceiver()
		peer := transport.Peer{ID: node.GetNodeId(), Directory: metadatapb.UUIDFrom(node.GetDirectoryId()), Address: a.peer.Address}
		if a.peer.ID == m.nodeID() || m.config.Transport.IsSelf(node) { // a host cannot always dial its own public address
			peer.ID, peer.Directory = m.nodeID(), m.identity.Directory
		} else {
			theirs := a.cluster()
			cluster.ID = cmp.Or(cluster.ID, theirs.ID)
			if a.err != nil || theirs.Founded() || peer.Directory.IsZero() || peer.ID < m.nodeID() ||
				quorumText(a.reply.Quorum.Configured) != list || cmp.Or(theirs.ID, cluster.ID) != cluster.ID {
				return founders, cluster, false
			}
		}
		ids[peer.ID] = true
		founders.Servers = append(founders.Servers, guard.Server(peer))
	}
	cluster.ID = cmp.Or(cluster.ID, metadatapb.NewUUID().String())
	return founders, cluster, ids[m.nodeID()] && len(ids) == len(c)
}

// checkedCensus asks the controllers, and fails if they show that this node must not run.
func (m *member) checkedCensus(ctx context.Context) (census, error) {
	ours := m.config.Transport.Cluster()
	c := m.roster.census(ctx)
	if err := cmp.Or(context.Cause(ctx), m.roster.checkStart(c)); err != nil {
		return nil, err
	}
	for _, a := range c {
		if err := m.checkTwin(a); err != nil {
			return nil, err
		}
	}
	if witness, found := c.witness(ours); found {
		return c, m.checkSeat(ctx, witness)
	}
	return c, nil
}

// checkTwin fails if the answer is from another process with this node's id.
func (m *member) checkTwin(a answer) error {
	if node := a.reply.GetReceiver(); a.err == nil && node.GetNodeId() == m.nodeID() && !m.config.Transport.IsSelf(node) {
		return fmt.Errorf("controller %d is already running, at %s; stop that process, or give this one its own node.id",
			m.nodeID(), a.peer.Address)
	}
	return nil
}

// checkSeat fails if another process fills this node's place in the working quorum that the witness
// belongs to.
func (m *member) checkSeat(ctx context.Context, witness answer) error {
	seat, listed := witness.member(m.nodeID())
	if !listed {
		return nil
	}
	a := takeCensus(ctx, m.config.Transport, []transport.Peer{seat})[0]
	if a.err != nil && !slices.ContainsFunc(m.config.Controllers, func(p transport.Peer) bool { return p.Address == seat.Address }) {
		m.config.Logger.Warn("the quorum looks for this controller at another address; if it has moved, use "+
			`"balsa quorum set-address", and if it takes the place of that one, "balsa quorum replace"`,
			"address", seat.Address, "error", a.err)
	}
	return m.checkTwin(a)
}
