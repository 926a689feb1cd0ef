package forward

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// showTimeout bounds the wait for this node to show a change of the quorum, which has been made either way.
const showTimeout = time.Second

// changeQuorum is Forward for a change of the quorum. That leaves no cause in the log by which to settle
// a lost reply, but is safe to repeat, so it is sent until a leader has seen it through.
func (c *Client) changeQuorum(ctx context.Context, caller *metadatapb.Caller, change *nodepb.ChangeQuorumRequest) (response *nodepb.SubmitResponse, err error) {
	// The leader gives up a little sooner, so that its account of how far it got arrives.
	deadline, limited := ctx.Deadline()
	due := deadline.Add(-min(time.Until(deadline)/5, time.Second))
	self, unsettled := c.config.Transport.NodeID(), int64(0)
	err = c.retry(ctx, func(ctx context.Context, to transport.Peer, during reign) (err error) {
		try, epoch := proto.CloneOf(change), max(during.Epoch, 1)
		if try.UnsettledEpoch = unsettled; limited {
			try.TimeoutMs = max(time.Until(due).Milliseconds(), 0) + 1
		}
		response, err = c.send(ctx, to, during, &nodepb.SubmitRequest{
			NodeId: self, ControllerEpoch: epoch, Caller: caller, Kind: &nodepb.SubmitRequest_ChangeQuorum{ChangeQuorum: try},
		})
		lost, unknown := errors.AsType[unknownError](err)
		if !unknown {
			return err
		}
		if unsettled = cmp.Or(unsettled, epoch); !limited || time.Now().Before(due) {
			return retryError{err}
		}
		if account, ok := errors.AsType[*nodepb.Error](lost.error); ok {
			return account
		}
		return nodepb.Errorf(kerr.RequestTimedOut.Code, "the outcome is unknown (%v); ask again to finish the change", err)
	})
	if err != nil {
		return nil, err
	}
	if change.Remove != nil && change.Remove.NodeId != self { // a removed controller hears no more
		ctx, cancel := context.WithTimeout(ctx, showTimeout)
		defer cancel()
		outcome := raftlog.PositionFrom(response.Position)
		_, _ = c.published.Await(ctx, func(p image.MetadataProvenance) bool { return !p.Position.Before(outcome) })
	}
	return response, nil
}
