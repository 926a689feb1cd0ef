package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

var syncGroupAPI = api{
	key: kmsg.SyncGroup, minVersion: 0, maxVersion: 5, answer: typed(syncGroup),
	layout: structure(
		stringField, int32Field, stringField, since(3, nullableStringField), // group, generation, member, instance
		since(5, nullableStringField), since(5, nullableStringField), // protocol type and name
		array(structure(stringField, bytesField)),
	),
}

func syncGroup(ctx context.Context, c *call, request *kmsg.SyncGroupRequest, response *kmsg.SyncGroupResponse) error {
	ctx, cancel := c.untilDrain(ctx)
	defer cancel()
	if request.Version >= 5 && (request.ProtocolType == nil || request.Protocol == nil) {
		response.ErrorCode = kerr.InconsistentGroupProtocol.Code
	} else if err := c.withNamedGroup(request.Group, func(groups coordination.Groups) error {
		synced, err := groups.Sync(ctx, request)
		if err == nil {
			*response = *synced
		}
		return err
	}); err != nil {
		// Java's client gives up at a code for loading, here and in a heartbeat. The rebalance is lost in any case.
		response.ErrorCode = spell(err, true, kerr.CoordinatorLoadInProgress, kerr.RebalanceInProgress)
	}
	response.Version = request.Version
	return nil
}
