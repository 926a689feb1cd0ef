package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
)

var consumerGroupHeartbeatAPI = api{
	key: kmsg.ConsumerGroupHeartbeat, minVersion: 0, maxVersion: 1, answer: typed(consumerGroupHeartbeat),
	layout: structure(
		stringField, stringField, int32Field, // group, member, epoch
		nullableStringField, nullableStringField, int32Field, // instance, rack, rebalance timeout
		nullableArray(stringField), since(1, nullableStringField), nullableStringField, // topics, regex, assignor
		nullableArray(structure(uuidField, array(int32Field))),
	),
}

func consumerGroupHeartbeat(ctx context.Context, c *call, request *kmsg.ConsumerGroupHeartbeatRequest, response *kmsg.ConsumerGroupHeartbeatResponse) error {
	err := c.withGroups(func(groups coordination.Groups) error {
		answer, err := groups.ConsumerHeartbeat(ctx, handler.GroupClient(c.caller), request)
		if err == nil {
			*response = *answer
		}
		return err
	})
	response.Version = request.Version
	response.ErrorCode, response.ErrorMessage = failureFields(err)
	return nil
}
