package node

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// These bound a reply, and the schema states them.
const (
	maxReplicasAsked = 1000
	maxTroubleBytes  = 1024
	maxStraysListed  = 1000
)

// replicaService implements [apipb.ReplicaServiceServer].
type replicaService struct {
	apipb.UnimplementedReplicaServiceServer
	node *Node
}

func (s replicaService) GetReplicas(_ context.Context, r *apipb.GetReplicasRequest) (*apipb.GetReplicasResponse, error) {
	n := s.node
	if len(r.Replicas) > maxReplicasAsked {
		return nil, status.Errorf(codes.InvalidArgument, "%d replicas were asked for, and the most is %d", len(r.Replicas), maxReplicasAsked)
	}
	if err := s.node.checkBrokerReady(); err != nil {
		return nil, err
	}
	response := &apipb.GetReplicasResponse{NodeId: n.config.ID}
	for _, key := range r.Replicas {
		if size := len(key.GetTopicId()); size != len(metadatapb.UUID{}) {
			return nil, status.Errorf(codes.InvalidArgument, "a topic id has %d bytes, and must have 16", size)
		}
		described := new(apipb.ReplicaStatus)
		if at, err := n.broker.ReplicaStatus(records.Partition{Topic: metadatapb.UUIDFrom(key.TopicId), Index: key.Partition}); err == nil {
			described = &apipb.ReplicaStatus{
				Found: true, StartOffset: at.StartOffset, HighWatermark: at.HighWatermark, EndOffset: at.End.Offset, LastEpoch: at.End.Epoch,
				SizeBytes: at.Bytes, Trouble: strings.ToValidUTF8(at.Trouble[:min(len(at.Trouble), maxTroubleBytes)], "?"),
			}
		}
		response.Replicas = append(response.Replicas, described)
	}
	return response, nil
}

func (s replicaService) ListStrays(context.Context, *apipb.ListStraysRequest) (*apipb.ListStraysResponse, error) {
	if err := s.node.checkBrokerReady(); err != nil {
		return nil, err
	}
	paths, err := s.node.broker.Strays()
	if err != nil {
		return nil, status.Error(codes.Internal, strings.ToValidUTF8(err.Error(), "?"))
	}
	response := &apipb.ListStraysResponse{NodeId: s.node.config.ID, Count: int64(len(paths))}
	for _, path := range paths[:min(len(paths), maxStraysListed)] {
		response.Paths = append(response.Paths, strings.ToValidUTF8(path, "?"))
	}
	return response, nil
}

func (n *Node) checkBrokerReady() error {
	if n.broker == nil {
		return status.Errorf(codes.FailedPrecondition, "node %d is not a broker", n.config.ID)
	}
	select {
	case <-n.ready:
		return nil
	default:
		return status.Errorf(codes.Unavailable, "node %d is not ready: it is %s", n.config.ID, n.phase.Get())
	}
}
