package loaded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/remote"
	"github.com/balsa/balsa/proto/handlerpb"
)

const (
	// stepTimeout bounds a handler's Initialize, and its Start. closeTimeout is for its Close.
	stepTimeout  = 30 * time.Second
	closeTimeout = 5 * time.Second

	serviceSocket    = "service"
	connectionSocket = "connections"
)

// instance is one process of a handler, which has been initialized. Its owner must close it.
type instance struct {
	*executable.Process
	steps      handlerpb.HandlerServiceClient
	advertised string
	// life ends when close is called.
	life context.Context
	end  context.CancelFunc

	// These are set by start.
	listeners []protocol.Listener
	server    *grpc.Server
	serving   sync.WaitGroup
}

// errDied is for a step to which the process has given no answer.
var errDied = errors.New("its process has died")

func launch(ctx context.Context, d executable.Definition, config protocol.Config) (*instance, error) {
	process, err := executable.Start(remote.Kind, d, config.Logger)
	if err != nil {
		return nil, err
	}
	request := &handlerpb.InitializeRequest{Protocol: d.Name, NodeId: config.NodeID, Settings: map[string][]byte{}}
	for key, value := range config.Settings {
		request.Settings[key] = []byte(value)
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	in := &instance{Process: process, steps: handlerpb.NewHandlerServiceClient(process.Conn)}
	response, err := in.steps.Initialize(ctx, request)
	if err = stepError("Initialize", err); err == nil && !response.Accepted {
		err = fmt.Errorf("%s does not accept the protocol %q, which is the name in %s", d.Command, d.Name, d.File)
	}
	if err != nil {
		return nil, withEnding(err, process.Stop())
	}
	in.advertised = string(response.Advertised)
	in.life, in.end = context.WithCancel(context.Background())
	return in, nil
}

// stepError returns nil for nil.
func stepError(step string, err error) error {
	switch s := status.Convert(err); s.Code() {
	case codes.OK:
		return nil
	case codes.Aborted:
		return errors.New(s.Message())
	case codes.Unavailable:
		return fmt.Errorf("%w by the time of %s", errDied, step)
	default:
		return fmt.Errorf("its %s has not returned: %s", step, s.Message())
	}
}

func withEnding(err error, ending string) error {
	if errors.Is(err, errDied) {
		return fmt.Errorf("%w; %s", err, ending)
	}
	return err
}

func (in *instance) start(ctx context.Context, service protocol.BrokerService) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	socket, err := new(net.ListenConfig).Listen(ctx, "unix", in.Socket(serviceSocket))
	if err != nil {
		return err
	}
	in.server = remote.NewServer(service)
	in.serving.Go(func() { _ = in.server.Serve(socket) }) // which fails only once it is stopped
	response, err := in.steps.Start(ctx, &handlerpb.StartRequest{ServiceSocket: in.Socket(serviceSocket), ConnectionSocket: in.Socket(connectionSocket)})
	for _, listener := range response.GetListeners() {
		if listener.Address == "" {
			return fmt.Errorf("its listener %.100q has no address", listener.Name)
		}
		in.listeners = append(in.listeners, protocol.Listener{Name: listener.Name, Address: listener.Address})
	}
	return stepError("Start", err)
}

// close returns the handler's error, and how its process ended.
func (in *instance) close() (ending string, _ error) {
	in.end()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	var err error
	if in.Alive() {
		_, err = in.steps.Close(ctx, new(handlerpb.CloseRequest))
	}
	ending = in.Stop()
	if in.server != nil {
		in.server.Stop()
		in.serving.Wait()
	}
	return ending, stepError("Close", err)
}
