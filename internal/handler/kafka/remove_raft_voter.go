package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

var removeRaftVoterAPI = api{
	key: kmsg.RemoveRaftVoter, minVersion: 0, maxVersion: 0, answer: typed(removeRaftVoter),
	layout: structure(nullableStringField, int32Field, uuidField), // cluster, voter, its directory
}

func removeRaftVoter(ctx context.Context, c *call, request *kmsg.RemoveRaftVoterRequest, response *kmsg.RemoveRaftVoterResponse) error {
	voter, refused := c.namedVoter(request.ClusterID, request.VoterID, request.VoterDirectoryID)
	if refused == nil {
		refused = c.changeQuorum(ctx, noTimeout, &nodepb.ChangeQuorumRequest{Remove: voter})
	}
	response.ErrorCode, response.ErrorMessage = errorFields(refused)
	return nil
}
