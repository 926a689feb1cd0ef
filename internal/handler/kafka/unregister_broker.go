package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

var unregisterBrokerAPI = api{
	key: kmsg.UnregisterBroker, minVersion: 0, maxVersion: 0, answer: typed(unregisterBroker),
	layout: structure(int32Field),
}

func unregisterBroker(
	ctx context.Context, c *call, request *kmsg.UnregisterBrokerRequest, response *kmsg.UnregisterBrokerResponse,
) error {
	_, refused := c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_UnregisterBroker{
		UnregisterBroker: &nodepb.UnregisterBrokerRequest{BrokerId: request.BrokerID},
	}})
	response.ErrorCode, response.ErrorMessage = errorFields(refused)
	return nil
}
