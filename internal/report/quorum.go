package report

import (
	"time"

	"github.com/balsa/balsa/proto/metadatapb"
)

// MaxSilence is how long the leader may have gone without hearing from a voter.
const MaxSilence = 5 * time.Second

// Quorum is the controllers' quorum as its leader sees it.
type Quorum struct {
	ClusterID     string       `json:"cluster_id"`
	Leader        int32        `json:"leader"`
	LeaderEpoch   int32        `json:"leader_epoch"`
	HighWatermark int64        `json:"high_watermark"`
	Nodes         []QuorumNode `json:"nodes"`
}

// QuorumNode has nulls for what the leader does not know, having not heard from the node.
type QuorumNode struct {
	ID          int32           `json:"id"`
	Role        string          `json:"role"`
	Address     string          `json:"address,omitempty"`
	Directory   metadatapb.UUID `json:"directory_id"`
	Offset      *int64          `json:"offset"`
	Lag         *int64          `json:"lag"`
	LastContact *time.Time      `json:"last_contact"`
}

// Add appends a node, once the leader and the high watermark are set. An offset or a time that is not known is negative.
func (s *Quorum) Add(id int32, votes bool, address string, directory metadatapb.UUID, offset, lastContactMs int64) {
	n := QuorumNode{ID: id, Role: QuorumRole(votes, id == s.Leader), Address: address, Directory: directory}
	if offset >= 0 {
		n.Offset, n.Lag = new(offset), new(max(s.HighWatermark-offset, 0))
	}
	if lastContactMs >= 0 {
		n.LastContact = new(time.UnixMilli(lastContactMs).UTC())
	}
	s.Nodes = append(s.Nodes, n)
}

// QuorumRole names a node's part in the quorum.
func QuorumRole(votes, leads bool) string {
	switch {
	case !votes:
		return "observer"
	case leads:
		return "leader"
	}
	return "follower"
}

// Now returns the time of the status by the leader's clock.
func (s Quorum) Now() (now time.Time) {
	for _, n := range s.Nodes {
		if n.LastContact != nil && n.LastContact.After(now) {
			now = *n.LastContact
		}
	}
	return now
}

// Lacks reports whether a voter is down, or silent.
func (s Quorum) Lacks(n QuorumNode, down map[int32]bool) bool {
	return n.ID != s.Leader && (down[n.ID] || n.LastContact == nil || s.Now().Sub(*n.LastContact) > MaxSilence)
}
