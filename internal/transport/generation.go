package transport

import (
	"context"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

// Supersedes reports whether this is a later generation of the other cluster.
func (c Cluster) Supersedes(other Cluster) bool {
	return c.Founded() && c.History == other.History && c.Generation > other.Generation
}

// Successor is a later generation of this node's cluster, and the node that showed it.
type Successor struct {
	Cluster Cluster
	Peer    Peer
}

// Successor returns the latest generation that this node has met, if that is later than its own.
func (t *Transport) Successor() (Successor, bool) {
	found := t.successor.Get()
	return found, found.Cluster.Founded()
}

// AwaitSuccessor returns when this node has met a later generation. It fails only when ctx ends.
func (t *Transport) AwaitSuccessor(ctx context.Context) error {
	_, err := t.successor.Await(ctx, func(s Successor) bool { return s.Cluster.Founded() })
	return err
}

// noteGeneration takes the answer to a dial. Callers are not believed: a backup that is restored elsewhere, as
// a drill, has the addresses of the original's nodes, and must not be able to end their generation.
func (t *Transport) noteGeneration(address string, node *nodepb.Identity) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if theirs := ClusterOf(node); theirs.Supersedes(t.cluster) && theirs.Generation > t.successor.Get().Cluster.Generation {
		t.successor.Set(Successor{theirs, Peer{ID: node.GetNodeId(), Address: address}})
	}
}
