package manage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/store"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

const cleanUpTimeout = 5 * time.Second

// put is one creation or update. Old is the zero value for a creation.
type put struct {
	*server
	caller    protocol.Caller
	old, next image.Function
	client    *kgo.Client
}

func (s *server) PutFunction(stream apipb.FunctionService_PutFunctionServer) error {
	ctx, cancel := context.WithTimeout(stream.Context(), changeTimeout)
	defer cancel()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	p := &put{server: s, caller: s.Caller(ctx)}
	if err := p.admit(first); err != nil {
		return err
	}
	select {
	case s.putting <- struct{}{}:
		defer func() { <-s.putting }()
	case <-ctx.Done():
		return fail(codes.ResourceExhausted, "the broker is busy with the modules of others")
	}
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) { // nothing else ends a wait for the module
			s.HangUp(ctx)
		}
	})()
	if p.client, err = s.dialAs(p.caller); err != nil {
		return err
	}
	defer p.client.Close()
	created, err := p.run(ctx, &moduleReader{stream, first.Wasm})
	if err != nil && p.old.Revision == 0 && status.Code(err) != codes.DeadlineExceeded {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		_ = store.Remove(ctx, p.client, p.next) // the first failure is the one to tell
	}
	if _, known := status.FromError(err); !known {
		return fail(codes.FailedPrecondition, "%v", err)
	} else if err != nil {
		return err
	}
	stored, _ := s.Image().Functions().Get(p.next.Name)
	return stream.SendAndClose(&apipb.PutFunctionResponse{Function: stored.Record().GetFunction(), CreatedTopics: created})
}

// admit refuses what can be told from the request and the image.
func (p *put) admit(r *apipb.PutFunctionRequest) (err error) {
	p.next = image.FunctionFrom(&metadatapb.Function{Spec: r.Spec, Id: r.Id, Revision: r.Revision, Owner: p.caller.Principal})
	if host := acl.HostOf(p.caller.Address); host != (netip.Addr{}) {
		p.next.OwnerAddress = host.String()
	}
	if err := spec.Check(p.next.FunctionSpec); err != nil {
		return fail(codes.InvalidArgument, "%v", err)
	} else if p.caller.Delegated {
		return fail(codes.PermissionDenied, "a function would outlast the delegation token that this login is by; log in as the user")
	}
	if r.Revision == 0 {
		p.next.ID = metadatapb.NewUUID()
	} else if p.old, err = p.find(p.caller, p.next.Name, p.next.Kind); err != nil {
		return err
	} else if err := p.checkControl(p.caller, p.old); err != nil {
		return err
	} else if p.old.Owner != p.next.Owner && !r.TakeOver {
		return fail(codes.PermissionDenied, "%s belongs to %s, and would get your rights and secrets; say so with --take-over", spec.Title(p.old.FunctionSpec), p.old.Owner)
	} else if p.old.ID != p.next.ID || p.old.Revision != p.next.Revision {
		return fail(codes.Aborted, "%s has been changed meanwhile; try again", spec.Title(p.old.FunctionSpec))
	} else if err := spec.CheckUpdate(p.old.FunctionSpec, p.next.FunctionSpec); err != nil {
		return fail(codes.InvalidArgument, "%v", err)
	}
	if err := checkRights(p.Access(p.caller), p.next); err != nil {
		return fail(codes.PermissionDenied, "%v", err)
	}
	if taken, found := p.Image().Functions().Get(p.next.Name); found && r.Revision == 0 {
		return fail(codes.AlreadyExists, "%s exists already", spec.Title(taken.FunctionSpec))
	}
	p.next.Stopped = p.old.Stopped
	return nil
}

// checkRights says now what the instances would find out. The right to create a function's own topics is also the right to run one at all.
func checkRights(access acl.Access, f image.Function) (err error) {
	need := func(resource acl.Resource, ops ...acl.Operation) {
		for _, op := range ops {
			if refusal := access.Refusal(op, resource); refusal != nil {
				err = cmp.Or(err, errors.New(refusal.Message))
			}
		}
	}
	for _, topic := range []string{spec.CodeTopic(f), spec.StateTopic(f)} {
		need(acl.Topic(topic), acl.Create, acl.Read, acl.Write, acl.Delete)
	}
	if need(acl.Group(spec.Group(f)), acl.Read, acl.Delete); f.Guarantee == spec.EffectivelyOnce {
		need(acl.TransactionalID(spec.TransactionalID(f, f.Instances(), 0)), acl.Write)
	}
	for _, topic := range f.Inputs {
		need(acl.Topic(topic), acl.Read)
	}
	for _, topic := range spec.Present(f.Output, f.DeadLetter) {
		need(acl.Topic(topic), acl.Write)
	}
	return err
}

// run leaves the user's own topics for last, so that a refusal creates none.
func (p *put) run(ctx context.Context, module io.Reader) (created []string, err error) {
	if _, err := store.Width(ctx, p.client, p.next); err != nil {
		return nil, err
	}
	var moduleAt int64
	if p.next.Wasm != "" && p.next.Wasm != p.old.Wasm {
		if moduleAt, err = store.Upload(ctx, p.client, p.next, module); err != nil {
			return nil, err
		}
	}
	if err := p.checkWithWorker(ctx, p.next); err != nil {
		return nil, err
	}
	if created, err = store.Prepare(ctx, p.client, p.next); err == nil && p.old.Revision == 0 && p.next.FromLatest {
		err = store.SkipToLatest(ctx, p.client, p.next)
	}
	if err == nil {
		err = p.change(ctx, p.caller, p.next, false)
	}
	if err == nil && moduleAt > 0 {
		_ = store.DropCodeBefore(ctx, p.client, p.next, moduleAt) // or else the next update does
	}
	return created, err
}

type moduleReader struct {
	stream apipb.FunctionService_PutFunctionServer
	piece  []byte
}

func (r *moduleReader) Read(into []byte) (int, error) {
	for len(r.piece) == 0 {
		request, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.piece = request.Wasm
	}
	size := copy(into, r.piece)
	r.piece = r.piece[size:]
	return size, nil
}
