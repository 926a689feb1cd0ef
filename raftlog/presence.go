package raftlog

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/guard"
)

// maxAddressBytes is the longest host name, and a port.
const maxAddressBytes = 253 + len(":65535")

// meet finds the controller that a request names at its address, and returns it as a server. It allows
// for one that has only just been started.
func (c *change) meet(ctx context.Context, wanted *nodepb.Member) (raft.Server, error) {
	peer, m := peerOf(wanted), c.member
	if host, _, err := net.SplitHostPort(peer.Address); err != nil || host == "" || net.ParseIP(host).IsUnspecified() ||
		len(peer.Address) > maxAddressBytes || peer.ID < 0 {
		return raft.Server{}, refuse(kerr.InvalidRequest, "a controller needs an id of at least 0 and a HOST:PORT that others can dial, "+
			"and got %d and %.300q", peer.ID, peer.Address)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*m.config.ElectionTimeout)
	defer cancel()
	var why error
	for pause := notify.NewPace(100 * time.Millisecond); ; {
		a := takeCensus(ctx, m.config.Transport, []transport.Peer{peer})[0]
		directory := metadatapb.UUIDFrom(wanted.DirectoryId)
		switch {
		case a.err != nil:
			if deadline, _ := ctx.Deadline(); why == nil || time.Now().Before(deadline) { // a try that was cut short says less
				why = a.err
			}
		case a.cluster().Founded() && a.cluster() != m.identity.Cluster:
			return raft.Server{}, refuse(kerr.InconsistentClusterID, "controller %s belongs to %s; start it with an empty directory, "+
				"and with members of this quorum in its list of controllers", peer, a.cluster())
		case !a.reply.Quorum.Running:
			why = errors.New("it answers, but has not found this quorum; its list of controllers must name a member")
		case !directory.IsZero() && directory != a.directory():
			return raft.Server{}, refuse(kerr.InvalidVoterKey, "controller %s has directory %s, not %s", peer, a.directory(), directory)
		default:
			peer.Directory = a.directory()
			return guard.Server(peer), nil
		}
		if pause.Sleep(ctx, nil) != nil {
			return raft.Server{}, refuse(kerr.BrokerNotAvailable, "the leader, controller %d, finds no controller %d ready at %s: %v",
				m.nodeID(), peer.ID, peer.Address, why)
		}
	}
}

// absent returns those of some servers that do not hold the log as it was just now. It waits until
// enough do, or for two election timeouts. A step that runs alone begins with a new entry, so holding
// the log proves that a server is up as well as caught up.
func (c *change) absent(ctx context.Context, servers []raft.Server, enough int) []raft.Server {
	ctx, cancel := context.WithTimeout(ctx, 2*c.member.config.ElectionTimeout)
	defer cancel()
	mark, absent := c.raft.LastIndex(), slices.Clone(servers)
	for {
		absent = slices.DeleteFunc(absent, func(s raft.Server) bool {
			return s.ID == c.id || c.calls.Progress(s.ID, uint64(c.epoch)).Match >= mark
		})
		if len(servers)-len(absent) >= enough || !c.leads(c.epoch) || notify.Sleep(ctx, time.Millisecond, nil) != nil {
			return absent
		}
	}
}

// spread waits until the members that have been heard from lately hold the configuration.
func (c *change) spread(ctx context.Context) {
	up := slices.DeleteFunc(slices.Clone(c.servers()), func(s raft.Server) bool {
		return time.Since(c.calls.Progress(s.ID, uint64(c.epoch)).LastContact) > c.member.config.ElectionTimeout/2
	})
	c.absent(ctx, up, len(up))
}

// subject names servers at the head of a clause.
func subject(servers []raft.Server) string {
	if len(servers) == 1 {
		return fmt.Sprintf("controller %d is", nodeOf(servers[0]))
	}
	var ids []int32
	for _, server := range servers {
		ids = append(ids, nodeOf(server))
	}
	return fmt.Sprintf("controllers %v are", ids)
}

func nodeOf(server raft.Server) int32 { return guard.PeerAt(server.Address).ID }

func sameAs(server raft.Server) func(raft.Server) bool {
	return func(other raft.Server) bool { return other.ID == server.ID }
}

func votersOf(servers []raft.Server) []raft.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

func voterOf(servers []raft.Server, id int32) (raft.Server, bool) {
	if seats := votersOf(seatsOf(servers, &nodepb.Member{NodeId: id})); len(seats) > 0 {
		return seats[0], true
	}
	return raft.Server{}, false
}

// seatsOf returns the servers with a node's id, and its directory if that is given, oldest first. There
// are two while one is replacing the other.
func seatsOf(servers []raft.Server, node *nodepb.Member) []raft.Server {
	directory := metadatapb.UUIDFrom(node.DirectoryId)
	return slices.DeleteFunc(slices.Clone(servers), func(s raft.Server) bool {
		peer := guard.PeerAt(s.Address)
		return peer.ID != node.NodeId || !directory.IsZero() && directory != peer.Directory
	})
}
