// Package manage serves the gRPC API for functions, sources and sinks. Whatever it does in the cluster, it does with its caller's rights.
package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/worker"
	"github.com/balsa/balsa/internal/worker/store"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// changeTimeout bounds a change, with the compiling of its module.
	changeTimeout = 2 * time.Minute
	// putsAtOnce bounds the modules that a broker has in memory.
	putsAtOnce = 4
)

// Config is what the service needs of a broker.
type Config struct {
	Image  func() *image.MetadataImage
	Caller func(context.Context) protocol.Caller
	HangUp func(context.Context)
	Access func(protocol.Caller) acl.Access
	// Forward gets a request to the controller unchecked.
	Forward func(context.Context, *metadatapb.Caller, *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error)
	Dial    worker.Dialer
	// Local is this node's worker, or nil, and Transport reaches the others.
	Local     *worker.Worker
	Transport *transport.Transport
}

type server struct {
	apipb.UnimplementedFunctionServiceServer
	Config
	putting chan struct{}
}

// Register adds the service to a gRPC server, whose owner lets calls through only on a broker that is ready.
func Register(to grpc.ServiceRegistrar, config Config) {
	apipb.RegisterFunctionServiceServer(to, &server{Config: config, putting: make(chan struct{}, putsAtOnce)})
}

func fail(code codes.Code, format string, args ...any) error {
	return status.Error(code, strings.ToValidUTF8(fmt.Sprintf(format, args...), "?"))
}

// find tells whether a function exists only to a caller that may describe it.
func (s *server) find(caller protocol.Caller, name string, kind metadatapb.FunctionSpec_Kind) (image.Function, error) {
	f, found := s.Image().Functions().Get(name)
	switch {
	case !found || !s.maySee(caller, f):
		return f, fail(codes.NotFound, "there is no %s %.100q", spec.KindName(cmp.Or(kind, spec.Function)), name)
	case kind != 0 && f.Kind != kind:
		return f, fail(codes.NotFound, "%s is a %s, and no %s", name, spec.KindName(f.Kind), spec.KindName(kind))
	}
	return f, nil
}

func (s *server) maySee(caller protocol.Caller, f image.Function) bool {
	return s.checkControl(caller, f) == nil || s.Access(caller).May(acl.Describe, acl.Group(spec.Group(f)))
}

func (s *server) checkControl(caller protocol.Caller, f image.Function) error {
	if caller.Principal != f.Owner && !s.Access(caller).May(acl.Alter, acl.Cluster) {
		return fail(codes.PermissionDenied, "%s belongs to %s, and anyone else needs the right to alter the cluster", spec.Title(f.FunctionSpec), f.Owner)
	}
	return nil
}

func (s *server) dialAs(caller protocol.Caller) (*kgo.Client, error) {
	proxy := func() *nodepb.Proxy { return &nodepb.Proxy{Principal: caller.Principal, Address: caller.Address} }
	return s.Dial.Cluster(s.Image(), "balsa-functions", proxy).Dial()
}

// change fails with DeadlineExceeded if it may have been made.
func (s *server) change(ctx context.Context, caller protocol.Caller, f image.Function, remove bool) error {
	request := &nodepb.ChangeFunctionRequest{Function: f.Record().GetFunction(), Remove: remove}
	_, err := s.Forward(ctx, &metadatapb.Caller{Principal: caller.Principal, Address: caller.Address, ClientId: caller.ClientID},
		&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ChangeFunction{ChangeFunction: request}})
	refusal, refused := errors.AsType[*nodepb.Error](err)
	if !refused {
		return err
	}
	code := map[int16]codes.Code{
		kerr.DuplicateResource.Code: codes.AlreadyExists, kerr.InvalidUpdateVersion.Code: codes.Aborted, kerr.RequestTimedOut.Code: codes.DeadlineExceeded,
	}[int16(refusal.Code)]
	return fail(cmp.Or(code, codes.InvalidArgument), "%s", refusal.Message)
}

func (s *server) SetFunctionState(ctx context.Context, r *apipb.SetFunctionStateRequest) (*apipb.SetFunctionStateResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	caller := s.Caller(ctx)
	f, err := s.find(caller, r.Name, r.Kind)
	if err == nil {
		err = s.checkControl(caller, f)
	}
	switch stop := r.State == apipb.SetFunctionStateRequest_STATE_STOPPED; {
	case err != nil:
	case r.State == apipb.SetFunctionStateRequest_STATE_DELETED:
		err = s.delete(ctx, caller, f)
	case !stop && r.State != apipb.SetFunctionStateRequest_STATE_STARTED:
		err = fail(codes.InvalidArgument, "the state must be started, stopped or deleted")
	case f.Stopped != stop:
		f.Stopped = stop
		err = s.change(ctx, caller, f, false)
		s.awaitEnd(ctx, f)
	}
	return new(apipb.SetFunctionStateResponse), err
}

func (s *server) delete(ctx context.Context, caller protocol.Caller, f image.Function) error {
	client, err := s.dialAs(caller)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := s.change(ctx, caller, f, true); err != nil {
		return err
	}
	f.Stopped = true
	s.awaitEnd(ctx, f)
	if err := store.Remove(ctx, client, f); err != nil {
		return fail(codes.FailedPrecondition, "%s is deleted, but not all that it had: %v", spec.Title(f.FunctionSpec), err)
	}
	return nil
}
