package remote

import (
	"context"

	"google.golang.org/grpc"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/proto/handlerpb"
)

// NewServer returns the broker's end of a service. Whoever reaches it can act as any caller.
func NewServer(service protocol.BrokerService) *grpc.Server {
	s := grpc.NewServer(grpc.WaitForHandlers(true), grpc.MaxRecvMsgSize(executable.MaxMessageBytes))
	handlerpb.RegisterBrokerServiceServer(s, server{service: service})
	return s
}

type server struct {
	handlerpb.UnimplementedBrokerServiceServer
	service protocol.BrokerService
}

func (s server) Authenticate(ctx context.Context, r *handlerpb.AuthenticateRequest) (*handlerpb.AuthenticateResponse, error) {
	caller, err := s.service.Authenticate(ctx, callerFrom(r.Caller), string(r.User), string(r.Password))
	return &handlerpb.AuthenticateResponse{Failure: failureTo(err), Caller: callerTo(caller)}, nil
}

func (s server) Metadata(ctx context.Context, r *handlerpb.MetadataRequest) (*handlerpb.MetadataResponse, error) {
	metadata, err := s.service.Metadata(ctx, callerFrom(r.Caller), convert(r.Topics, func(name []byte) string { return string(name) })...)
	response := metadataTo(metadata)
	response.Failure = failureTo(err)
	return response, nil
}

func (s server) LeaderEvents(r *handlerpb.LeaderEventsRequest, stream handlerpb.BrokerService_LeaderEventsServer) error {
	for e := range s.service.LeaderEvents(stream.Context(), callerFrom(r.Caller)) {
		err := stream.Send(&handlerpb.LeaderEventsResponse{
			Topic: e.Topic, TopicId: e.TopicID[:], Partition: e.Partition, Leader: e.Leader, LeaderEpoch: e.LeaderEpoch, Deleted: e.Deleted,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s server) Produce(ctx context.Context, r *handlerpb.ProduceRequest) (*handlerpb.ProduceResponse, error) {
	receipts, err := s.service.Produce(ctx, callerFrom(r.Caller), string(r.Topic), convert(r.Records, recordFrom)...)
	return &handlerpb.ProduceResponse{Failure: failureTo(err), Receipts: convert(receipts, func(r protocol.Receipt) *handlerpb.Receipt {
		return &handlerpb.Receipt{Failure: failureTo(r.Err), Partition: r.Partition, Offset: r.Offset}
	})}, nil
}

func (s server) Offsets(ctx context.Context, r *handlerpb.OffsetsRequest) (*handlerpb.OffsetsResponse, error) {
	offsets, err := s.service.Offsets(ctx, callerFrom(r.Caller), string(r.Topic), r.Timestamp)
	return &handlerpb.OffsetsResponse{Failure: failureTo(err), Offsets: offsets}, nil
}

func (s server) Fetch(r *handlerpb.FetchRequest, stream handlerpb.BrokerService_FetchServer) error {
	messages, refusal := s.service.Fetch(stream.Context(), callerFrom(r.Caller),
		protocol.FetchRequest{Topic: string(r.Topic), TopicID: idFrom(r.TopicId), Partitions: r.Partitions, Offsets: r.Offsets, Uncommitted: r.Uncommitted})
	if err := stream.Send(&handlerpb.FetchResponse{Failure: failureTo(refusal)}); err != nil || refusal != nil || r.OnlyCheck {
		return err
	}
	for m, err := range messages {
		if err := stream.Send(messageTo(m, err)); err != nil {
			return err
		}
	}
	return nil
}
