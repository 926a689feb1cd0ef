package node

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/raftlog"
)

// accessService implements [apipb.AccessServiceServer].
type accessService struct {
	apipb.UnimplementedAccessServiceServer
	node *Node
}

func (s accessService) Login(stream apipb.AccessService_LoginServer) error {
	n, ctx := s.node, stream.Context()
	client := clientOf(ctx)
	if !client.guard.HasSASL() {
		return status.Error(codes.Unauthenticated, "this listener has no SASL")
	}
	select {
	case client.turn <- struct{}{}:
		defer func() { <-client.turn }()
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	mechanism, img := request.Mechanism, n.cache.Image()
	if !slices.Contains(client.guard.Mechanisms, mechanism) {
		return status.Errorf(codes.Unauthenticated, "this listener has only the mechanisms %s", strings.Join(client.guard.Mechanisms, ", "))
	}
	for exchange := n.config.Users(client.guard, img).Begin(mechanism); ; {
		response := new(apipb.LoginResponse)
		var who *sasl.Identity
		if response.Data, who, err = exchange.Step(request.Data); who != nil {
			err = client.begin(*who, mechanism, img, response)
		}
		if err != nil {
			return n.refuseLogin(ctx, client, mechanism, exchange.User(), err)
		}
		if err := stream.Send(response); err != nil || response.Done {
			return err
		}
		if request, err = stream.Recv(); err != nil {
			return err
		}
	}
}

func (n *Node) refuseLogin(ctx context.Context, client *publicClient, mechanism, user string, err error) error {
	n.logger.Log(ctx, n.loginWarnings.Level(), "a login has failed", "client", client.String(), "mechanism", mechanism, "user", user, "error", err)
	_ = notify.Sleep(n.life, n.config.Security.FailureDelay, nil) // which the caller cannot cut short
	return status.Errorf(codes.Unauthenticated, "the login failed: %v", err)
}

func (c *publicClient) begin(who sasl.Identity, mechanism string, img *image.MetadataImage, response *apipb.LoginResponse) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	lifetime, err := c.session.Begin(who, mechanism, c.guard.MaxSession[mechanism])
	if err == nil {
		c.early = img.Provenance().Position == raftlog.Position{}
		response.Done, response.LifetimeMs = true, lifetime.Milliseconds()
	}
	return err
}

func (s accessService) CheckAccess(_ context.Context, r *apipb.CheckAccessRequest) (*apipb.CheckAccessResponse, error) {
	n, img := s.node, s.node.cache.Image()
	op, resource := acl.Operation(r.Operation), acl.Resource{Kind: acl.Kind(r.ResourceType), Name: r.ResourceName}
	switch {
	case img.Provenance().Position == raftlog.Position{}:
		return nil, status.Errorf(codes.FailedPrecondition, "node %d has not caught up yet: it is %s", n.config.ID, n.phase.Get())
	case r.Host != "" && !acl.HostOf(r.Host).IsValid():
		return nil, status.Errorf(codes.InvalidArgument, "the host %.100q is not an IP address", r.Host)
	case !slices.Contains(resource.Kind.Operations(), op):
		return nil, status.Errorf(codes.InvalidArgument, "what can be done to %s is %v, and not %s", resource, resource.Kind.Operations(), op)
	}
	decision, reason := n.config.Security.Policy.Explain(img, r.Principal, r.Host, op, resource)
	response := &apipb.CheckAccessResponse{Allowed: decision.Allowed, Reason: strings.ToValidUTF8(reason, "?")}
	if !decision.Rule.ID.IsZero() {
		response.Rule = decision.Rule.Record().GetAcl()
	}
	return response, nil
}
