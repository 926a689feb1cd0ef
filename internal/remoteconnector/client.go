package remoteconnector

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/failure"
	"github.com/balsa/balsa/proto/connectorpb"
)

// callTimeout bounds the calls that have no context.
const callTimeout = 10 * time.Second

// Source returns the source in an executable, which is started by Configure.
func Source(d executable.Definition) function.Source { return source{&client{definition: d}} }

// Sink returns the sink in an executable, which is started by Configure.
func Sink(d executable.Definition) function.Sink { return sink{&client{definition: d, isSink: true}} }

type client struct {
	definition executable.Definition
	isSink     bool
	service    connectorpb.ConnectorServiceClient
	stop       func() (ending string)
	// died says that its end has been reported.
	died bool
}

func (c *client) Configure(setup function.Setup) error {
	process, err := executable.Start(Kind, c.definition, setup.Logger)
	if err != nil {
		return err
	}
	c.service, c.stop = connectorpb.NewConnectorServiceClient(process.Conn), sync.OnceValue(process.Stop)
	request := &connectorpb.ConfigureRequest{
		Sink: c.isSink, Name: setup.Name, Id: setup.ID, Instance: int32(setup.Instance), Instances: int32(setup.Instances),
		Options: setup.Options, Secrets: map[string][]byte{},
	}
	for key, value := range setup.Secrets {
		request.Secrets[key] = []byte(value)
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_, err = c.service.Configure(ctx, request)
	if err = c.explain(err); err != nil {
		c.stop()
	}
	return err
}

func (c *client) Close() error {
	if c.died {
		return nil
	}
	defer c.stop()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_, err := c.service.Close(ctx, new(connectorpb.CloseRequest))
	return c.explain(err)
}

// explain returns nil for nil.
func (c *client) explain(err error) error {
	switch status.Code(err) {
	case codes.OK:
		return nil
	case codes.Canceled:
		return context.Canceled
	case codes.DeadlineExceeded:
		return fmt.Errorf("%s has not answered in time: %w", c.definition.Command, context.DeadlineExceeded)
	case codes.Unavailable:
		c.died = true
		return fmt.Errorf("%s has stopped answering; %s", c.definition.Command, c.stop())
	}
	return errors.New(status.Convert(err).Message())
}

type source struct{ *client }

func (s source) Open(ctx context.Context, positions map[string][]byte) error {
	_, err := s.service.Open(ctx, &connectorpb.OpenRequest{Positions: positions})
	return s.explain(err)
}

func (s source) Read(ctx context.Context) (entries []function.Entry, _ error) {
	response, err := s.service.Read(ctx, new(connectorpb.ReadRequest), grpc.MaxCallRecvMsgSize(executable.MaxMessageBytes))
	for _, e := range response.GetEntries() {
		entries = append(entries, function.Entry{Record: recordFrom(e.Record), Cursor: e.Cursor, Position: e.Position, TopicPartitions: e.TopicPartitions})
	}
	return entries, s.explain(err)
}

type sink struct{ *client }

func (s sink) Open(ctx context.Context) error {
	_, err := s.service.Open(ctx, new(connectorpb.OpenRequest))
	return s.explain(err)
}

func (s sink) Write(ctx context.Context, records []function.Record) (int, error) {
	request := new(connectorpb.WriteRequest)
	for _, record := range records {
		request.Records = append(request.Records, recordTo(record))
	}
	switch response, err := s.service.Write(ctx, request); {
	case err != nil:
		return 0, s.explain(err)
	case response.BadRecord:
		return int(response.Written), failure.Of(function.ErrBadRecord, response.Error)
	case response.Error != "":
		return int(response.Written), errors.New(response.Error)
	default:
		return int(response.Written), nil
	}
}
