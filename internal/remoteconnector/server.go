// Package remoteconnector carries the contract of a source or a sink between a worker and an executable.
package remoteconnector

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/proto/connectorpb"
)

// Kind is that of a connector's executable.
const Kind executable.Kind = "connector"

// Register serves a source or a sink, whichever is asked for. Either may be nil.
func Register(to grpc.ServiceRegistrar, source function.Source, sink function.Sink, logger *slog.Logger) {
	connectorpb.RegisterConnectorServiceServer(to, &server{source: source, sink: sink, logger: logger})
}

type server struct {
	connectorpb.UnimplementedConnectorServiceServer
	source function.Source
	sink   function.Sink
	logger *slog.Logger
	// turn keeps Close from overtaking a call that the worker has given up.
	turn   sync.Mutex
	isSink bool
}

func (s *server) chosen() function.Connector {
	if s.isSink {
		return s.sink
	}
	return s.source
}

func (s *server) Configure(_ context.Context, r *connectorpb.ConfigureRequest) (*connectorpb.ConfigureResponse, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.isSink = r.Sink; s.chosen() == nil {
		return nil, errors.New("it is no " + map[bool]string{true: "sink", false: "source"}[r.Sink])
	}
	setup := function.Setup{
		Name: r.Name, ID: r.Id, Instance: int(r.Instance), Instances: int(r.Instances), Options: r.Options, Secrets: map[string]string{}, Logger: s.logger,
	}
	for key, value := range r.Secrets {
		setup.Secrets[key] = string(value)
	}
	return new(connectorpb.ConfigureResponse), asStatus(s.chosen().Configure(setup))
}

func (s *server) Open(ctx context.Context, r *connectorpb.OpenRequest) (*connectorpb.OpenResponse, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.isSink {
		return new(connectorpb.OpenResponse), asStatus(s.sink.Open(ctx))
	}
	return new(connectorpb.OpenResponse), asStatus(s.source.Open(ctx, r.Positions))
}

func (s *server) Read(ctx context.Context, _ *connectorpb.ReadRequest) (*connectorpb.ReadResponse, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	entries, err := s.source.Read(ctx)
	response := new(connectorpb.ReadResponse)
	for _, e := range entries {
		response.Entries = append(response.Entries,
			&connectorpb.Entry{Record: recordTo(e.Record), Cursor: e.Cursor, Position: e.Position, TopicPartitions: e.TopicPartitions})
	}
	return response, asStatus(err)
}

func (s *server) Write(ctx context.Context, r *connectorpb.WriteRequest) (*connectorpb.WriteResponse, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	records := make([]function.Record, len(r.Records))
	for i, record := range r.Records {
		records[i] = recordFrom(record)
	}
	written, err := s.sink.Write(ctx, records)
	response := &connectorpb.WriteResponse{Written: int32(written), BadRecord: errors.Is(err, function.ErrBadRecord)}
	if err != nil {
		response.Error = textOf(err)
	}
	return response, nil
}

func (s *server) Close(context.Context, *connectorpb.CloseRequest) (*connectorpb.CloseResponse, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	return new(connectorpb.CloseResponse), asStatus(s.chosen().Close())
}

// asStatus keeps only the words. A connector may use gRPC itself, and the status of its own peer would pass for that of this process.
func asStatus(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.Unknown, textOf(err))
}

func textOf(err error) string {
	return cmp.Or(strings.ToValidUTF8(err.Error(), "?"), "it has failed, and does not say why")
}

func recordTo(r function.Record) *connectorpb.Record {
	record := &connectorpb.Record{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, &connectorpb.Header{Key: []byte(h.Key), Value: h.Value})
	}
	if !r.Time.IsZero() {
		record.Timestamp = new(r.Time.UnixMilli())
	}
	return record
}

func recordFrom(r *connectorpb.Record) function.Record {
	record := function.Record{Topic: r.GetTopic(), Partition: r.GetPartition(), Offset: r.GetOffset(), Key: r.GetKey(), Value: r.GetValue()}
	for _, h := range r.GetHeaders() {
		record.Headers = append(record.Headers, function.Header{Key: string(h.Key), Value: h.Value})
	}
	if r != nil && r.Timestamp != nil {
		record.Time = time.UnixMilli(*r.Timestamp)
	}
	return record
}
