package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/raftlog"
)

// seatCheckInterval is how often a controller that no leader calls asks whether it is a member.
const seatCheckInterval = 10 * time.Second

// errNoSeat is the active controller's word, on a committed configuration, that this one is no member.
var errNoSeat = errors.New("this controller is not a member of the quorum")

// register tells the active controller of this start. Repeating it writes nothing.
func (r *controllerRole) register(ctx context.Context) (raftlog.Position, error) {
	n := r.node
	self := image.Controller{
		ID: n.config.ID, Incarnation: n.transport.Incarnation(), Endpoints: n.config.Endpoints(true), Features: image.SupportedFeatures(),
	}
	response, err := n.forwarder.Submit(ctx, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_RegisterController{
		RegisterController: &nodepb.RegisterControllerRequest{
			Controller: self.Record().GetRegisterController(), MinInsyncReplicas: n.config.MinISR,
			DirectoryId: n.transport.Directory().Bytes(),
		},
	}})
	if response.GetError().GetCode() == int32(kerr.UnknownControllerID.Code) {
		return raftlog.Position{}, errNoSeat
	} else if err != nil {
		return raftlog.Position{}, fmt.Errorf("registering controller %d: %w", n.config.ID, err)
	}
	return raftlog.PositionFrom(response.Position), nil
}

// takeSeat registers the controller, for which a new or a removed one must wait until it has been added.
func (r *controllerRole) takeSeat(ctx context.Context) (raftlog.Position, error) {
	n := r.node
	n.phase.Set("waiting for the quorum to have a leader")
	for waiting := false; ; waiting = true {
		_, called := r.member.WatchLeader()
		at, err := r.register(ctx)
		if err == nil {
			return at, n.dirs.HideVoter()
		} else if !errors.Is(err, errNoSeat) {
			return at, err
		}
		pause := seatCheckInterval
		if waiting {
			n.logger.Warn(`waiting to be added to the quorum: run "balsa quorum add", or correct node.id`,
				"controller", fmt.Sprintf("%d@%s", n.config.ID, n.config.Endpoints(true)[0].Address()), "directory_id", n.transport.Directory())
		} else { // one that takes the place of its wiped self is added within moments, and need not say so
			n.phase.Set("waiting to be added to the quorum")
			pause, err = time.Second, n.dirs.ShowVoter(n.transport.Directory())
			if err != nil {
				return at, err
			}
		}
		if err := notify.Sleep(ctx, pause, called); err != nil {
			return at, err
		}
	}
}

// keepSeat stops the node when it has been removed from the quorum. Nothing tells it so: the leader only
// ceases to call. So it asks whenever it has been without a leader for longer than an election takes.
func (r *controllerRole) keepSeat(ctx context.Context) {
	n := r.node
	for ctx.Err() == nil {
		leader, changed := r.member.WatchLeader()
		if leader.ID != raftlog.NoLeader {
			_ = notify.Sleep(ctx, time.Hour, changed)
			continue
		}
		_ = notify.Sleep(ctx, n.config.ElectionTimeout/4, nil)
		if leader, changed = r.member.WatchLeader(); leader.ID != raftlog.NoLeader {
			continue
		}
		if _, err := r.register(ctx); errors.Is(err, errNoSeat) {
			n.logger.Warn("this controller has been removed from the quorum, and stops; if it is started again, it waits to be added")
			n.stop()
			return
		}
		_ = notify.Sleep(ctx, seatCheckInterval, changed)
	}
}
