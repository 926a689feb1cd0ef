package remote

import (
	"context"
	"errors"
	"iter"
	"maps"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/failure"
	"github.com/balsa/balsa/internal/sealed"
	"github.com/balsa/balsa/proto/handlerpb"
)

const (
	// streamBytes is how far a fetch can be ahead of the handler, and connectionBytes what all may have on their way.
	streamBytes     = 256 << 10
	connectionBytes = 4 << 20
)

// Service is the handler's end of a [protocol.BrokerService].
type Service struct {
	sealed.Mark
	conn   *grpc.ClientConn
	broker handlerpb.BrokerServiceClient
}

var _ protocol.BrokerService = (*Service)(nil)

// Dial returns the service behind a Unix socket. Close it.
func Dial(socket string) (*Service, error) {
	conn, err := grpc.NewClient("passthrough:///broker",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(streamBytes), grpc.WithStaticConnWindowSize(connectionBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(executable.MaxMessageBytes), grpc.MaxCallSendMsgSize(executable.MaxMessageBytes)))
	if err != nil {
		return nil, err
	}
	return &Service{conn: conn, broker: handlerpb.NewBrokerServiceClient(conn)}, nil
}

// Close fails the calls in hand.
func (s *Service) Close() { _ = s.conn.Close() }

// outcome is the error of a call, or else that in its response.
func outcome(ctx context.Context, response interface{ GetFailure() *handlerpb.Failure }, err error) error {
	switch status.Code(err) {
	case codes.OK:
		err = failureFrom(response.GetFailure())
		if !errors.Is(err, protocol.ErrUnavailable) {
			return err
		}
	case codes.ResourceExhausted:
		err = failure.Of(protocol.ErrInvalid, status.Convert(err).Message())
	default:
		err = failure.Of(protocol.ErrUnavailable, "calling the broker: "+status.Convert(err).Message())
	}
	if deadline, has := ctx.Deadline(); has && !time.Now().Before(deadline) { // though the broker's timer may have been first
		return context.DeadlineExceeded
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Authenticate implements [protocol.BrokerService].
func (s *Service) Authenticate(ctx context.Context, caller protocol.Caller, user, password string) (protocol.Caller, error) {
	response, err := s.broker.Authenticate(ctx, &handlerpb.AuthenticateRequest{Caller: callerTo(caller), User: []byte(user), Password: []byte(password)})
	return callerFrom(response.GetCaller()), outcome(ctx, response, err)
}

// Metadata implements [protocol.BrokerService].
func (s *Service) Metadata(ctx context.Context, caller protocol.Caller, topics ...string) (protocol.Metadata, error) {
	response, err := s.broker.Metadata(ctx,
		&handlerpb.MetadataRequest{Caller: callerTo(caller), Topics: convert(topics, func(name string) []byte { return []byte(name) })})
	if err := outcome(ctx, response, err); err != nil {
		return protocol.Metadata{}, err
	}
	return metadataFrom(response), nil
}

// LeaderEvents implements [protocol.BrokerService].
func (s *Service) LeaderEvents(ctx context.Context, caller protocol.Caller) iter.Seq[protocol.LeaderEvent] {
	return func(yield func(protocol.LeaderEvent) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := s.broker.LeaderEvents(ctx, &handlerpb.LeaderEventsRequest{Caller: callerTo(caller)})
		for more := err == nil; more; {
			e, err := stream.Recv()
			more = err == nil && yield(protocol.LeaderEvent{
				Topic: e.Topic, TopicID: idFrom(e.TopicId), Partition: e.Partition, Leader: e.Leader, LeaderEpoch: e.LeaderEpoch, Deleted: e.Deleted,
			})
		}
	}
}

// Produce implements [protocol.BrokerService].
func (s *Service) Produce(ctx context.Context, caller protocol.Caller, topic string, records ...protocol.Record) ([]protocol.Receipt, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	response, err := s.broker.Produce(ctx, &handlerpb.ProduceRequest{Caller: callerTo(caller), Topic: []byte(topic), Records: convert(records, recordTo)})
	if err != nil && status.Code(err) != codes.ResourceExhausted { // the broker may have had the request
		err = failure.Of(protocol.ErrUnknownOutcome, protocol.ErrUnknownOutcome.Error()+": "+status.Convert(err).Message())
		return slices.Repeat([]protocol.Receipt{{Err: err}}, len(records)), err
	}
	return convert(response.GetReceipts(), func(r *handlerpb.Receipt) protocol.Receipt {
		return protocol.Receipt{Partition: r.Partition, Offset: r.Offset, Err: failureFrom(r.Failure)}
	}), outcome(ctx, response, err)
}

// Offsets implements [protocol.BrokerService].
func (s *Service) Offsets(ctx context.Context, caller protocol.Caller, topic string, timestamp int64) ([]int64, error) {
	response, err := s.broker.Offsets(ctx, &handlerpb.OffsetsRequest{Caller: callerTo(caller), Topic: []byte(topic), Timestamp: timestamp})
	return response.GetOffsets(), outcome(ctx, response, err)
}

// Fetch implements [protocol.BrokerService].
func (s *Service) Fetch(ctx context.Context, caller protocol.Caller, r protocol.FetchRequest) (iter.Seq2[protocol.Message, error], error) {
	request := &handlerpb.FetchRequest{
		Caller: callerTo(caller), Topic: []byte(r.Topic), Partitions: slices.Clone(r.Partitions), Offsets: maps.Clone(r.Offsets),
		TopicId: r.TopicID[:], Uncommitted: r.Uncommitted, OnlyCheck: true,
	}
	if err := s.fetch(ctx, request, nil); err != nil {
		return nil, err
	}
	request.OnlyCheck = false
	return func(yield func(protocol.Message, error) bool) {
		if err := s.fetch(ctx, request, yield); err != nil {
			yield(protocol.Message{}, err)
		}
	}, nil
}

// fetch returns the error that ends the stream, if yield has not ended it.
func (s *Service) fetch(ctx context.Context, request *handlerpb.FetchRequest, yield func(protocol.Message, error) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.broker.Fetch(ctx, request)
	if err != nil {
		return outcome(ctx, nil, err)
	}
	for more := true; more; {
		response, err := stream.Recv()
		switch err = outcome(ctx, response, err); {
		case request.OnlyCheck || err != nil && !errors.Is(err, protocol.ErrRecordsLost):
			return err
		case err != nil:
			more = yield(protocol.Message{}, err)
		case response.Record != nil:
			more = yield(messageFrom(response), nil)
		}
	}
	return nil
}
