package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
)

var joinGroupAPI = api{
	key: kmsg.JoinGroup, minVersion: 0, maxVersion: 9, answer: typed(joinGroup),
	layout: structure(
		stringField, int32Field, since(1, int32Field), // group, session and rebalance timeouts
		stringField, since(5, nullableStringField), // member and instance
		stringField, array(structure(stringField, bytesField)), // protocols
		since(8, nullableStringField), // reason
	),
}

func joinGroup(ctx context.Context, c *call, request *kmsg.JoinGroupRequest, response *kmsg.JoinGroupResponse) error {
	ctx, cancel := c.untilDrain(ctx)
	defer cancel()
	response.MemberID, response.Generation = request.MemberID, -1
	if err := c.withNamedGroup(request.Group, func(groups coordination.Groups) error {
		joined, err := groups.Join(ctx, handler.GroupClient(c.caller), request)
		if err == nil {
			*response = *joined
		}
		return err
	}); err != nil {
		if response.ErrorCode = codeOf(err); response.ErrorCode == kerr.GroupMaxSizeReached.Code || response.ErrorCode == kerr.GroupAuthorizationFailed.Code {
			response.MemberID = ""
		}
	}
	if response.Version = request.Version; response.Protocol != nil && *response.Protocol == "" {
		response.Protocol = nil
	}
	return nil
}
