package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/recovery"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

// ErrRecovered ends a start of a node that has met a later generation of its cluster. Its owner is to start it again.
// Nothing in memory thus outlives a generation, and the new one's first image is no delta from the old one's last.
var ErrRecovered = errors.New("the cluster has been recovered, and this node must be started again")

// watchGeneration ends the node's life when it meets a later generation.
func (n *Node) watchGeneration(ctx context.Context) error {
	if err := n.transport.AwaitSuccessor(ctx); err != nil {
		return err
	}
	return ErrRecovered
}

// leaveGeneration follows the end of all the node's goroutines.
func (n *Node) leaveGeneration(successor transport.Successor) error {
	n.logger.Warn("the cluster has been recovered; leaving the old generation for good",
		"old", n.transport.Cluster().Generation, "new", successor.Cluster.Generation, "shown_by", successor.Peer)
	if n.registered {
		if err := n.broker.MarkCleanStop(); err != nil {
			n.logger.Warn("leaving without having synced the logs", "error", err)
		}
	}
	if err := recovery.CarryOver(n.dirs, n.config.MetadataDir, successor.Cluster); err != nil {
		return fmt.Errorf("moving to generation %d: %w", successor.Cluster.Generation, err)
	}
	return ErrRecovered
}

func (n *Node) previousImage() *image.MetadataImage {
	img, err := recovery.Previous(n.config.MetadataDir)
	if err != nil {
		n.logger.Warn("rejoining without the last image of the old generation; only the logs themselves will be reported", "error", err)
	}
	return img
}

// GiveUpBroker does not wait for the node to be ready, which a broker is not until the wait is over.
func (s quorumService) GiveUpBroker(ctx context.Context, r *apipb.GiveUpBrokerRequest) (*apipb.GiveUpBrokerResponse, error) {
	ctx, cancel, err := changeContext(ctx, r.TimeoutMs)
	if err != nil {
		return nil, err
	}
	defer cancel()
	request := &nodepb.GiveUpRequest{BrokerId: r.Id, Caller: callerOf(ctx)}
	response, err := s.node.forwarder.Submit(ctx, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_GiveUp{GiveUp: request}})
	if err != nil {
		return nil, changeError(err)
	}
	return &apipb.GiveUpBrokerResponse{Awaited: response.GetGiveUp().GetAwaited()}, nil
}

// checkGiveUp refuses to give up a broker that is seen to be running under another quorum of this cluster, where it may
// come to acknowledge writes.
func (r *controllerRole) checkGiveUp(ctx context.Context, id int32) *nodepb.Error {
	n := r.node
	broker, registered := n.loader.Image().Cluster().Broker(id)
	if !registered {
		return nil
	}
	peer := forward.BrokerPeer(broker)
	var answered *nodepb.Identity // one that does not answer is what the request is for
	conn, err := n.transport.Dial(ctx, peer, nodepb.Channel_CHANNEL_WATCH)
	if refusal, refused := errors.AsType[*transport.RefusedError](err); refused {
		answered = refusal.By
	} else if err == nil {
		_ = conn.Close()
	}
	switch ours, theirs := n.transport.Cluster(), transport.ClusterOf(answered); {
	case answered.GetNodeId() != id || theirs.History != ours.History || theirs == ours:
		return nil
	case ours.Supersedes(theirs):
		return nodepb.Errorf(kerr.InvalidRequest.Code, "broker %d is running at %s, still in generation %d; "+
			"restart it with a list of controllers that names the new ones, or stop it", id, peer.Address, theirs.Generation)
	default:
		return nodepb.Errorf(kerr.InvalidRequest.Code, "broker %d is running at %s, in a generation %d that comes from another recovery; "+
			`stop all controllers, and run "balsa quorum recover" again, on one of them only`, id, peer.Address, theirs.Generation)
	}
}
