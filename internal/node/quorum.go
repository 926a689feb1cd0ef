package node

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	defaultChangeTimeout = 30 * time.Second
	maxChangeTimeout     = time.Hour
	maxClientNameBytes   = 256
)

// quorumService implements [apipb.QuorumServiceServer] by forwarding.
type quorumService struct {
	apipb.UnimplementedQuorumServiceServer
	node *Node
}

func (s quorumService) AddController(ctx context.Context, r *apipb.AddControllerRequest) (*apipb.AddControllerResponse, error) {
	quorum, err := s.change(ctx, r.TimeoutMs, &nodepb.ChangeQuorumRequest{Add: &nodepb.Member{NodeId: r.Id, Address: r.Address}})
	return &apipb.AddControllerResponse{Quorum: quorum}, err
}

func (s quorumService) RemoveController(ctx context.Context, r *apipb.RemoveControllerRequest) (*apipb.RemoveControllerResponse, error) {
	quorum, err := s.change(ctx, r.TimeoutMs, &nodepb.ChangeQuorumRequest{Remove: &nodepb.Member{NodeId: r.Id}})
	return &apipb.RemoveControllerResponse{Quorum: quorum}, err
}

func (s quorumService) ReplaceController(ctx context.Context, r *apipb.ReplaceControllerRequest) (*apipb.ReplaceControllerResponse, error) {
	quorum, err := s.change(ctx, r.TimeoutMs, &nodepb.ChangeQuorumRequest{
		Remove: &nodepb.Member{NodeId: r.OldId}, Add: &nodepb.Member{NodeId: r.NewId, Address: r.NewAddress},
	})
	return &apipb.ReplaceControllerResponse{Quorum: quorum}, err
}

func (s quorumService) SetControllerAddress(ctx context.Context, r *apipb.SetControllerAddressRequest) (*apipb.SetControllerAddressResponse, error) {
	quorum, err := s.change(ctx, r.TimeoutMs, &nodepb.ChangeQuorumRequest{Move: &nodepb.Member{NodeId: r.Id, Address: r.Address}})
	return &apipb.SetControllerAddressResponse{Quorum: quorum}, err
}

func (s quorumService) TransferLeadership(ctx context.Context, r *apipb.TransferLeadershipRequest) (*apipb.TransferLeadershipResponse, error) {
	if r.GetId() < 0 {
		return nil, status.Errorf(codes.InvalidArgument, "the id is %d, and must be at least 0", r.GetId())
	}
	quorum, err := s.change(ctx, r.TimeoutMs, &nodepb.ChangeQuorumRequest{TransferTo: cmp.Or(r.Id, new(transport.AnyID))})
	return &apipb.TransferLeadershipResponse{Quorum: quorum}, err
}

func (s quorumService) change(ctx context.Context, timeoutMillis int64, change *nodepb.ChangeQuorumRequest) (*apipb.Quorum, error) {
	n := s.node
	ctx, cancel, err := changeContext(ctx, timeoutMillis)
	if err != nil {
		return nil, err
	}
	defer cancel()
	select {
	case <-n.ready:
	default:
		return nil, status.Errorf(codes.Unavailable, "node %d is not ready: it is %s", n.config.ID, n.phase.Get())
	}
	response, err := n.forwarder.Forward(ctx, callerOf(ctx), &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ChangeQuorum{ChangeQuorum: change}})
	if err != nil {
		return nil, changeError(err)
	}
	quorum := &apipb.Quorum{LeaderId: response.LeaderId, LeaderEpoch: response.LeaderEpoch}
	for _, m := range response.GetChangeQuorum().GetMembers() {
		quorum.Members = append(quorum.Members, &apipb.QuorumMember{Id: m.NodeId, Address: m.Address, DirectoryId: m.DirectoryId, Voter: m.Voter})
	}
	return quorum, nil
}

func changeContext(ctx context.Context, timeoutMillis int64) (context.Context, context.CancelFunc, error) {
	if timeoutMillis < 0 || timeoutMillis > maxChangeTimeout.Milliseconds() {
		return nil, nil, status.Errorf(codes.InvalidArgument, "timeout_ms is %d, and must be from 0 to %d", timeoutMillis, maxChangeTimeout.Milliseconds())
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(timeoutMillis)*time.Millisecond, defaultChangeTimeout))
	return ctx, cancel, nil
}

func changeError(err error) error {
	if refusal, ok := errors.AsType[*nodepb.Error](err); ok {
		return status.Error(cmp.Or(grpcCodes[int16(refusal.Code)], codes.FailedPrecondition), refusal.Message)
	}
	return status.Error(codes.Unavailable, err.Error())
}

// callerOf describes a gRPC client, for a cause. It goes by the first word of its user agent.
func callerOf(ctx context.Context) *metadatapb.Caller {
	name, _, _ := strings.Cut(strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " "), " ")
	client := clientOf(ctx)
	principal, _ := client.principal(false)
	return &metadatapb.Caller{
		Principal: strings.ToValidUTF8(principal, "?"), Address: client.String(), ClientId: strings.ToValidUTF8(name[:min(len(name), maxClientNameBytes)], "?"),
	}
}

var grpcCodes = map[int16]codes.Code{
	kerr.RequestTimedOut.Code: codes.DeadlineExceeded,
	kerr.VoterNotFound.Code:   codes.NotFound,
	kerr.DuplicateVoter.Code:  codes.AlreadyExists,
}
