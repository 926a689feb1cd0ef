package forward

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// settleTimeout bounds the wait for the log to show what became of a request.
const settleTimeout = 10 * time.Second

// ErrUnregistered is why a broker stops when the controller has been told to forget it.
var ErrUnregistered = errors.New("has been unregistered")

// unknownError is the failure of a try that may have taken effect.
type unknownError struct{ error }

// send makes one try. A refusal comes back together with its response.
func (c *Client) send(ctx context.Context, to transport.Peer, during reign, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
	ctx, cancel := during.bound(ctx)
	defer cancel()
	var response *nodepb.SubmitResponse
	if c.config.Local != nil && to.ID == request.NodeId {
		response = c.config.Local(ctx, request)
	} else {
		conn, err := c.connect(ctx, to)
		if err != nil {
			return nil, retryError{err}
		}
		if response, err = nodepb.NewControllerServiceClient(conn).Submit(ctx, request); err != nil {
			return nil, unknownError{callError(to, err)}
		}
	}
	c.OnControllerChange(raftlog.Leader{ID: response.LeaderId, Epoch: response.LeaderEpoch})

	switch refusal := response.Error; {
	case refusal == nil:
		return response, nil
	case refusal.Code == int32(kerr.NotController.Code), refusal.Code == int32(kerr.ThrottlingQuotaExceeded.Code):
		return nil, retryError{refusal}
	case refusal.Code == int32(kerr.RequestTimedOut.Code):
		return nil, unknownError{refusal}
	}
	return response, response.Error
}

// Submit sends one of the node's own requests, which are safe to repeat, until it is answered or
// ctx ends. Only the request's Kind need be set. A refusal comes back together with its response.
func (c *Client) Submit(ctx context.Context, request *nodepb.SubmitRequest) (response *nodepb.SubmitResponse, err error) {
	request = &nodepb.SubmitRequest{NodeId: c.config.Transport.NodeID(), Kind: request.Kind}
	err = c.retry(ctx, func(ctx context.Context, to transport.Peer, during reign) (err error) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		response, err = c.send(ctx, to, during, request)
		if _, unknown := errors.AsType[unknownError](err); unknown {
			return retryError{err}
		}
		return err
	})
	return response, err
}

// Forward sends a client's request, which takes effect at most once, and returns when this node has
// published the outcome. Only the request's Kind and MayThrottle count.
//
// Each try names one controller epoch, and no other may decide it. So if its reply is lost, the log
// settles the matter: once a later epoch has begun without it, it never happened and is sent again.
func (c *Client) Forward(ctx context.Context, caller *metadatapb.Caller, request *nodepb.SubmitRequest) (response *nodepb.SubmitResponse, err error) {
	if size := proto.Size(request); size > logwiring.MaxBatchBytes*4 {
		return nil, nodepb.Errorf(kerr.PolicyViolation.Code, "a request of %d bytes is too large for the controller; split it", size)
	}
	if change := request.GetChangeQuorum(); change != nil {
		return c.changeQuorum(ctx, caller, change)
	}
	err = c.retry(ctx, func(ctx context.Context, to transport.Peer, during reign) (err error) {
		id, epoch := metadatapb.NewUUID(), max(during.Epoch, 1)
		defer c.watchFor(id)()
		response, err = c.send(ctx, to, during, &nodepb.SubmitRequest{
			NodeId: c.config.Transport.NodeID(), ControllerEpoch: epoch, RequestId: id.Bytes(), Caller: caller,
			MayThrottle: request.MayThrottle, Kind: request.Kind,
		})
		if _, unknown := errors.AsType[unknownError](err); unknown {
			return c.settle(ctx, id, epoch, err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	outcome := raftlog.PositionFrom(response.Position)
	if _, err := c.published.Await(ctx, func(p image.MetadataProvenance) bool { return !p.Position.Before(outcome) }); err != nil {
		return nil, nodepb.Errorf(kerr.RequestTimedOut.Code,
			"the controller has dealt with the request, at %s, but this node has not caught up with that yet", outcome)
	}
	return response, nil
}

// fate is what the log has shown of one try.
type fate struct {
	committed bool
	// skipped is set if a snapshot has taken the place of batches that might have held it.
	skipped bool
}

func (c *Client) watchFor(id metadatapb.UUID) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending[id] = new(fate)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pending, id)
	}
}

// settle finds out what became of a try whose reply was lost.
func (c *Client) settle(ctx context.Context, id metadatapb.UUID, epoch int64, loss error) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	var seen fate
	_, err := c.published.Await(ctx, func(p image.MetadataProvenance) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		seen = *c.pending[id]
		return seen.committed || seen.skipped || p.Controller.Epoch > epoch
	})
	switch {
	case seen.committed:
		return nodepb.Errorf(kerr.RequestTimedOut.Code,
			"the request was carried out, at least in part, but the controller's reply was lost (%v)", loss)
	case seen.skipped || err != nil:
		return nodepb.Errorf(kerr.RequestTimedOut.Code,
			"the outcome is unknown: the request may yet be carried out (%v); is a majority of the controllers up?", loss)
	}
	return retryError{fmt.Errorf("the controller was replaced before it wrote anything (%w)", loss)}
}

// Name implements [loader.MetadataPublisher].
func (*Client) Name() string { return "forwarder" }

// OnMetadataUpdate implements [loader.MetadataPublisher].
func (c *Client) OnMetadataUpdate(_ *delta.MetadataDelta, img *image.MetadataImage, manifest loader.Manifest) error {
	c.mu.Lock()
	for _, cause := range manifest.Causes {
		if f := c.pending[metadatapb.UUIDFrom(cause.GetRequestId())]; f != nil {
			f.committed = true
		}
	}
	if manifest.Snapshot {
		for _, f := range c.pending {
			f.skipped = true
		}
	}
	c.mu.Unlock()
	c.published.Set(img.Provenance())
	return nil
}
