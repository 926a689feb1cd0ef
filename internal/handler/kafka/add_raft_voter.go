package kafka

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
)

var addRaftVoterAPI = api{
	key: kmsg.AddRaftVoter, minVersion: 0, maxVersion: 1, answer: typed(addRaftVoter),
	layout: structure(
		nullableStringField, int32Field, int32Field, uuidField, // cluster, timeout, voter, its directory
		array(structure(stringField, stringField, int16Field)), // listeners
		since(1, boolField), // whether to wait for the commit, which is always done
	),
}

func addRaftVoter(ctx context.Context, c *call, request *kmsg.AddRaftVoterRequest, response *kmsg.AddRaftVoterResponse) error {
	voter, refused := c.namedVoter(request.ClusterID, request.VoterID, request.VoterDirectoryID)
	if refused == nil {
		voter.Address, refused = c.quorumEndpoint(request.Listeners)
	}
	if refused == nil {
		refused = c.changeQuorum(ctx, request.TimeoutMillis, &nodepb.ChangeQuorumRequest{Add: voter})
	}
	if refused.GetCode() == int32(kerr.BrokerNotAvailable.Code) { // what Kafka says of a voter that does not answer
		refused.Code = int32(kerr.RequestTimedOut.Code)
	}
	response.ErrorCode, response.ErrorMessage = errorFields(refused)
	return nil
}

// namedVoter checks how a request names a voter.
func (c *call) namedVoter(clusterID *string, id int32, directory metadatapb.UUID) (*nodepb.Member, *nodepb.Error) {
	if forbidden := c.access.Refusal(acl.Alter, acl.Cluster); forbidden != nil {
		return nil, forbidden
	}
	if ours := c.service.Image().Cluster().Identity().ID; clusterID != nil && *clusterID != ours {
		return nil, refusal(kerr.InconsistentClusterID, "the request is for cluster %q, and this is cluster %q", *clusterID, ours)
	}
	if id < 0 || directory.IsZero() {
		return nil, refusal(kerr.InvalidRequest, "a voter needs an id of at least 0, and a directory id")
	}
	return &nodepb.Member{NodeId: id, DirectoryId: directory.Bytes()}, nil
}

// quorumEndpoint picks the listener that controllers talk to each other on: the active one's first.
func (c *call) quorumEndpoint(listeners []kmsg.AddRaftVoterRequestListener) (string, *nodepb.Error) {
	img := c.service.Image()
	name := quorumListener(img.Cluster(), img.Provenance().Controller.ID)
	i := slices.IndexFunc(listeners, func(l kmsg.AddRaftVoterRequestListener) bool { return strings.EqualFold(l.Name, name) })
	if i < 0 {
		return "", refusal(kerr.InvalidRequest, "the voter has no listener %s, which is the one that the controllers use", name)
	}
	return net.JoinHostPort(listeners[i].Host, strconv.Itoa(int(listeners[i].Port))), nil
}

func (c *call) changeQuorum(ctx context.Context, timeoutMillis int32, change *nodepb.ChangeQuorumRequest) *nodepb.Error {
	_, refused := c.submit(ctx, timeoutMillis, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ChangeQuorum{ChangeQuorum: change}})
	return refused
}
