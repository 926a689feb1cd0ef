package raftlog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/raftlog/internal/guard"
)

// DescribeQuorum gives the leader's view of how far each node has got.
func (s logService) DescribeQuorum(context.Context, *nodepb.DescribeQuorumRequest) (*nodepb.DescribeQuorumResponse, error) {
	m := s.member
	current := m.status.Get()
	if current.leader.ID != m.nodeID() || m.ledEpoch.Get() != current.leader.Epoch {
		return nil, grpcstatus.Errorf(codes.Unavailable, "controller %d does not lead the quorum", m.nodeID())
	}
	i := current.instance
	applied := i.ledger.applied.Get()
	quorum := &nodepb.DescribeQuorumResponse{
		LeaderId: m.nodeID(), LeaderEpoch: current.leader.Epoch, HighWatermark: int64(i.raft.CommitIndex()),
	}
	for _, server := range i.servers() {
		peer, known := i.calls.Locate(server.Address), i.calls.Progress(server.ID, uint64(current.leader.Epoch))
		if server.ID == i.id {
			known = guard.Progress{Match: i.raft.LastIndex(), LastContact: seam.Now(), LastCaughtUp: seam.Now()}
		}
		progress := &nodepb.Progress{
			NodeId: peer.ID, DirectoryId: peer.Directory.Bytes(), Address: peer.Address, Offset: cmp.Or(int64(known.Match), -1),
			LastContactMs: milliseconds(known.LastContact), LastCaughtUpMs: milliseconds(known.LastCaughtUp),
		}
		if server.Suffrage == raft.Voter {
			quorum.Voters = append(quorum.Voters, progress)
		} else {
			quorum.Observers = append(quorum.Observers, progress)
		}
	}
	for _, follower := range m.followers.list() {
		offset := follower.at.Offset
		if !follower.at.Before(applied) { // the entries after the last batch hold nothing for a broker
			offset = max(offset, quorum.HighWatermark)
		}
		quorum.Observers = append(quorum.Observers, &nodepb.Progress{
			NodeId: follower.node.GetNodeId(), DirectoryId: follower.node.GetDirectoryId(), Offset: offset,
			LastContactMs: milliseconds(follower.lastContact), LastCaughtUpMs: milliseconds(follower.lastCaughtUp),
		})
	}
	for _, list := range [][]*nodepb.Progress{quorum.Voters, quorum.Observers} {
		slices.SortStableFunc(list, func(a, b *nodepb.Progress) int { return cmp.Compare(a.NodeId, b.NodeId) })
	}
	return quorum, nil
}

func milliseconds(t time.Time) int64 {
	if t.IsZero() {
		return -1
	}
	return t.UnixMilli()
}

// followers remembers how far each open follow stream has got.
type followers struct {
	mu    sync.Mutex
	feeds map[*feed]followerProgress
}

type followerProgress struct {
	node                      *nodepb.Identity
	at                        Position
	lastContact, lastCaughtUp time.Time
}

func (s *followers) note(f *feed, caughtUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feeds == nil {
		s.feeds = map[*feed]followerProgress{}
	}
	progress := followerProgress{node: f.node, at: f.at, lastContact: seam.Now(), lastCaughtUp: s.feeds[f].lastCaughtUp}
	if caughtUp {
		progress.lastCaughtUp = progress.lastContact
	}
	s.feeds[f] = progress
}

func (s *followers) remove(f *feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.feeds, f)
}

// list returns one entry for each node: that of the stream on which it spoke last.
func (s *followers) list() []followerProgress {
	s.mu.Lock()
	defer s.mu.Unlock()
	byNode := map[int32]followerProgress{}
	for _, progress := range s.feeds {
		if id := progress.node.GetNodeId(); progress.lastContact.After(byNode[id].lastContact) {
			byNode[id] = progress
		}
	}
	return slices.Collect(maps.Values(byNode))
}
