package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

var heartbeatAPI = api{
	key: kmsg.Heartbeat, minVersion: 0, maxVersion: 4, answer: typed(heartbeat),
	layout: structure(stringField, int32Field, stringField, since(3, nullableStringField)),
}

func heartbeat(ctx context.Context, c *call, request *kmsg.HeartbeatRequest, response *kmsg.HeartbeatResponse) error {
	err := c.withNamedGroup(request.Group, func(groups coordination.Groups) error {
		return groups.Heartbeat(ctx, request.Group, coordination.Member{ID: request.MemberID, InstanceID: request.InstanceID, Generation: request.Generation})
	})
	response.ErrorCode = spell(err, true, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable) // see syncGroup
	return nil
}
