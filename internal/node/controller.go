package node

import (
	"context"

	"github.com/balsa/balsa/controller"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/controllerwiring"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// controllerRole is the parts that only a controller has.
type controllerRole struct {
	nodepb.UnimplementedControllerServiceServer
	node   *Node
	member logMember
	// controller is set by start, before anything can call it.
	controller controllerwiring.Controller
}

func newControllerRole(n *Node) *controllerRole {
	return &controllerRole{node: n, member: raftlog.NewMember(n.logConfig(), n.loader)}
}

// start joins the quorum, and registers this start of the controller.
func (r *controllerRole) start(ctx context.Context) error {
	n := r.node
	n.phase.Set("joining the quorum")
	if err := r.member.Join(ctx); err != nil {
		return err
	}
	if err := n.dirs.Format(n.transport.Cluster()); err != nil {
		return err
	}
	r.controller = controller.New(controllerwiring.Config{
		NodeID:             n.config.ID,
		ClusterID:          n.transport.Cluster().ID,
		Log:                r.member,
		Image:              n.loader.Image,
		Watcher:            brokerWatcher{n.transport},
		SessionTimeout:     n.config.SessionTimeout,
		Partitions:         n.config.NumPartitions,
		ReplicationFactor:  n.config.ReplicationFactor,
		UncleanElection:    n.config.UncleanElection,
		KeepTopics:         !n.config.DeleteTopics,
		BalanceInterval:    n.config.BalanceInterval(),
		InitialUsers:       n.config.Security.InitialUsers,
		TokenPeriod:        n.config.Security.TokenPeriod,
		TokenLifetime:      n.config.Security.TokenLifetime,
		TokenCheckInterval: n.config.Security.TokenCheckInterval,
		MutationSpan:       n.config.Security.MutationSpan,
		Logger:             n.logger,
		Metrics:            n.metrics,
	})
	if err := n.loader.Install(r.controller); err != nil {
		return err
	}
	n.serveRPC(nodepb.Channel_CHANNEL_RPC, func(s *transport.RPCServer) {
		r.member.Register(s)
		nodepb.RegisterControllerServiceServer(s, r)
	})
	n.spawn(r.member.Run)
	n.spawn(infallible(r.controller.Run))

	registered, err := r.takeSeat(ctx)
	if err != nil {
		return err
	}
	n.loader.SetHighWatermark(registered)
	n.spawn(infallible(r.keepSeat))
	return nil
}

// awaitVote waits until this member counts, so that a rolling restart does not go on while the
// quorum is still one short.
func (r *controllerRole) awaitVote(ctx context.Context) error {
	r.node.phase.Set("waiting to be made a voter")
	return r.member.AwaitVote(ctx)
}

func (r *controllerRole) submit(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	if giveUp := request.GetGiveUp(); giveUp != nil {
		if refusal := r.checkGiveUp(ctx, giveUp.GetBrokerId()); refusal != nil {
			return &nodepb.SubmitResponse{Error: refusal, LeaderId: raftlog.NoLeader}
		}
	}
	return r.controller.Submit(ctx, request)
}

// Submit implements [nodepb.ControllerServiceServer]. A request is from whoever the hello said.
func (r *controllerRole) Submit(ctx context.Context, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
	request.NodeId = transport.CallingNode(ctx).GetNodeId()
	return r.submit(ctx, request), nil
}

// brokerWatcher implements [controllerwiring.Watcher].
type brokerWatcher struct {
	transport *transport.Transport
}

func (w brokerWatcher) AwaitGone(ctx context.Context, b image.Broker) (string, error) {
	return w.transport.AwaitGone(ctx, forward.BrokerPeer(b), b.Incarnation)
}

func (w brokerWatcher) Incarnation(ctx context.Context, b image.Broker) metadatapb.UUID {
	conn, err := w.transport.Dial(ctx, forward.BrokerPeer(b), nodepb.Channel_CHANNEL_WATCH)
	if err != nil {
		return metadatapb.UUID{}
	}
	_ = conn.Close()
	return metadatapb.UUIDFrom(conn.Node.GetIncarnation())
}
