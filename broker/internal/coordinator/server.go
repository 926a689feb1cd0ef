package coordinator

import (
	"context"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
)

// service answers brokers, this one included.
type service struct {
	nodepb.UnimplementedBrokerServiceServer
	all *Coordinators
}

func (s service) Enlist(ctx context.Context, request *nodepb.EnlistRequest) (*nodepb.EnlistResponse, error) {
	producer := coordination.Producer{TransactionalID: request.GetTransactionalId(), ID: request.GetProducerId(), Epoch: int16(request.GetProducerEpoch())}
	var partitions []coordination.Partition
	for _, p := range request.GetPartitions() {
		partitions = append(partitions, coordination.Partition{Topic: p.GetTopic(), Index: p.GetIndex()})
	}
	enlisted, epoch, err := s.all.Transactions.enlist(ctx, producer, partitions, request.GetAdd())
	if err != nil {
		return &nodepb.EnlistResponse{Error: toWire(err)}, nil
	}
	return &nodepb.EnlistResponse{Enlisted: enlisted, CoordinatorEpoch: epoch}, nil
}

func (s service) WriteMarkers(ctx context.Context, request *nodepb.WriteMarkersRequest) (*nodepb.WriteMarkersResponse, error) {
	response, marker := &nodepb.WriteMarkersResponse{}, coordination.Marker{
		ProducerID: request.GetProducerId(), ProducerEpoch: int16(request.GetProducerEpoch()), CoordinatorEpoch: request.GetCoordinatorEpoch(),
		Commit: request.GetCommit(), Bumped: request.GetBumped(),
	}
	for _, err := range s.all.Transactions.WriteMarker(ctx, marker, fromWire(request.GetPartitions())) {
		response.Results = append(response.Results, toWire(err))
	}
	return response, nil
}

func (s service) ListBounds(_ context.Context, request *nodepb.ListBoundsRequest) (*nodepb.ListBoundsResponse, error) {
	response, topics := &nodepb.ListBoundsResponse{}, s.all.config.Image().Topics()
	for _, id := range fromWire(request.GetPartitions()) {
		status, err := s.all.config.Replicas.Status(id)
		if err != nil || leaderOf(topics, id) != s.all.config.Node.ID { // a follower's high watermark is behind
			status.HighWatermark = -1
		}
		response.HighWatermarks = append(response.HighWatermarks, status.HighWatermark)
	}
	return response, nil
}

func fromWire(partitions []*nodepb.PartitionId) (ids []records.Partition) {
	for _, p := range partitions {
		ids = append(ids, records.PartitionFrom(p))
	}
	return ids
}

func toWire(err error) *nodepb.Error {
	if err == nil {
		return &nodepb.Error{}
	}
	return nodepb.Errorf(codeOf(err).Code, "%v", err)
}
