package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

var unregisterControllerAPI = api{
	key: kmsg.UnregisterController, minVersion: 0, maxVersion: 0, answer: typed(unregisterController),
	layout: structure(int32Field),
}

func unregisterController(
	ctx context.Context, c *call, request *kmsg.UnregisterControllerRequest, response *kmsg.UnregisterControllerResponse,
) error {
	_, refused := c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_UnregisterController{
		UnregisterController: &nodepb.UnregisterControllerRequest{ControllerId: request.ControllerID},
	}})
	response.ErrorCode, response.ErrorMessage = errorFields(refused)
	return nil
}
