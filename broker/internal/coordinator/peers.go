package coordinator

import (
	"context"

	"google.golang.org/grpc"

	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
)

// peers calls brokers, this one included.
type peers struct {
	*forward.Lines
	self  int32
	local service
}

func (p *peers) enlist(ctx context.Context, broker int32, request *nodepb.EnlistRequest) (*nodepb.EnlistResponse, error) {
	return call(ctx, p, broker, request, p.local.Enlist, nodepb.BrokerServiceClient.Enlist)
}

func (p *peers) writeMarkers(ctx context.Context, broker int32, request *nodepb.WriteMarkersRequest) (*nodepb.WriteMarkersResponse, error) {
	return call(ctx, p, broker, request, p.local.WriteMarkers, nodepb.BrokerServiceClient.WriteMarkers)
}

func (p *peers) listBounds(ctx context.Context, broker int32, request *nodepb.ListBoundsRequest) (*nodepb.ListBoundsResponse, error) {
	return call(ctx, p, broker, request, p.local.ListBounds, nodepb.BrokerServiceClient.ListBounds)
}

func call[Q, R any](
	ctx context.Context, p *peers, broker int32, request Q,
	local func(context.Context, Q) (R, error), remote func(nodepb.BrokerServiceClient, context.Context, Q, ...grpc.CallOption) (R, error),
) (response R, err error) {
	if broker == p.self {
		return local(ctx, request)
	}
	err = p.Call(ctx, broker, func(client *transport.RPCClient) (err error) {
		response, err = remote(nodepb.NewBrokerServiceClient(client), ctx, request)
		return err
	})
	return response, err
}
