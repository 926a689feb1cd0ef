// Package plugin runs a protocol handler as an executable, which a broker finds in its balsa.protocols.dir:
//
//	func main() { plugin.Serve(new(myHandler)) }
//
// The handler lives as it would inside the broker. The broker still binds its ports and ends TLS, and passes each
// client's bytes on. If the process dies, the broker starts another, whose handler goes through the same steps.
package plugin

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/remote"
	"github.com/balsa/balsa/proto/handlerpb"
)

// Serve runs a handler, and returns after its Close. Nothing may be printed to the standard output before it.
// The process ends at once if the broker dies, or if no broker has started it.
func Serve(handler protocol.Handler) {
	executable.Serve(remote.Kind, func(server grpc.ServiceRegistrar, logger *slog.Logger) {
		s := &stage{handler: handler, logger: logger}
		s.serving, s.stopServing = context.WithCancel(context.Background())
		handlerpb.RegisterHandlerServiceServer(server, s)
	})
}

// stage takes a handler through the steps that the broker asks for.
type stage struct {
	handlerpb.UnimplementedHandlerServiceServer
	handler protocol.Handler
	logger  *slog.Logger

	// step is held for each, since the broker may have given up on the one before.
	step    sync.Mutex
	service *remote.Service

	// serving is that of the connections.
	serving     context.Context
	stopServing context.CancelFunc
	goroutines  sync.WaitGroup
}

// failed keeps an error that gRPC would take for its own from looking so.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.Aborted, strings.ToValidUTF8(err.Error(), "?"))
}

func (s *stage) Initialize(_ context.Context, r *handlerpb.InitializeRequest) (*handlerpb.InitializeResponse, error) {
	s.step.Lock()
	defer s.step.Unlock()
	if !s.handler.Accept(r.Protocol) {
		return new(handlerpb.InitializeResponse), nil
	}
	config := protocol.Config{NodeID: r.NodeId, Settings: map[string]string{}, Logger: s.logger}
	for key, value := range r.Settings {
		config.Settings[key] = string(value)
	}
	if err := s.handler.Initialize(config); err != nil {
		return nil, failed(err)
	}
	return &handlerpb.InitializeResponse{Accepted: true, Advertised: []byte(s.handler.Advertise())}, nil
}

func (s *stage) Start(ctx context.Context, r *handlerpb.StartRequest) (_ *handlerpb.StartResponse, err error) {
	s.step.Lock()
	defer s.step.Unlock()
	if s.service, err = remote.Dial(r.ServiceSocket); err != nil {
		return nil, failed(err)
	}
	if err := s.handler.Start(ctx, s.service); err != nil {
		return nil, failed(err)
	}
	response := new(handlerpb.StartResponse)
	for _, listener := range s.handler.Listeners() {
		response.Listeners = append(response.Listeners, &handlerpb.Listener{Name: listener.Name, Address: listener.Address})
	}
	sockets, err := new(net.ListenConfig).Listen(ctx, "unix", r.ConnectionSocket)
	if err != nil {
		return nil, failed(err)
	}
	context.AfterFunc(s.serving, func() { _ = sockets.Close() })
	s.goroutines.Go(func() { s.accept(sockets) })
	return response, nil
}

func (s *stage) accept(sockets net.Listener) {
	for pause := (notify.Backoff{Min: 5 * time.Millisecond, Max: time.Second}); ; {
		socket, err := sockets.Accept()
		if err == nil {
			pause.Reset()
			s.goroutines.Go(func() { s.serve(socket) })
			continue
		}
		if errors.Is(err, net.ErrClosed) || pause.Sleep(s.serving, nil) != nil {
			return
		}
		s.logger.Warn("cannot accept a connection", "error", err)
	}
}

func (s *stage) serve(socket net.Conn) {
	hangUp := func() { _ = socket.Close() }
	defer hangUp()
	defer context.AfterFunc(s.serving, hangUp)()
	if conn, err := remote.Meet(socket); err == nil {
		s.handler.Serve(s.serving, conn)
	}
}

func (s *stage) Drain(ctx context.Context, _ *handlerpb.DrainRequest) (*handlerpb.DrainResponse, error) {
	s.step.Lock()
	defer s.step.Unlock()
	return new(handlerpb.DrainResponse), failed(s.handler.Drain(ctx))
}

func (s *stage) Close(context.Context, *handlerpb.CloseRequest) (*handlerpb.CloseResponse, error) {
	s.step.Lock()
	defer s.step.Unlock()
	s.stopServing()
	s.goroutines.Wait()
	if s.service != nil {
		defer s.service.Close()
	}
	return new(handlerpb.CloseResponse), failed(s.handler.Close())
}
