package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/proto/nodepb"
)

var incrementalAlterConfigsAPI = api{
	key: kmsg.IncrementalAlterConfigs, minVersion: 0, maxVersion: 1, answer: typed(incrementalAlterConfigs),
	layout: structure(
		array(structure(
			int8Field, stringField, // the resource
			array(structure(stringField, int8Field, nullableStringField)), // key, operation, value
		)),
		boolField, // validate only
	),
}

func incrementalAlterConfigs(
	ctx context.Context, c *call,
	request *kmsg.IncrementalAlterConfigsRequest, response *kmsg.IncrementalAlterConfigsResponse,
) error {
	alter := &nodepb.AlterConfigsRequest{ValidateOnly: request.ValidateOnly}
	for _, resource := range request.Resources {
		change := &nodepb.ResourceChange{
			ResourceType: int32(resource.ResourceType), ResourceName: validText(resource.ResourceName),
		}
		for _, setting := range resource.Configs {
			change.Changes = append(change.Changes, &nodepb.ConfigChange{
				Key: validText(setting.Name), Operation: int32(setting.Op), Value: validOptionalText(setting.Value),
			})
		}
		alter.Resources = append(alter.Resources, change)
	}
	reply, failure := c.submit(ctx, noTimeout,
		&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AlterConfigs{AlterConfigs: alter}})

	failed := func(failure *nodepb.Error) *nodepb.ResourceResult { return &nodepb.ResourceResult{Error: failure} }
	for i, result := range perItem(len(request.Resources), reply.GetAlterConfigs().GetResults(), failure, failed) {
		resource := kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: request.Resources[i].ResourceType, ResourceName: request.Resources[i].ResourceName,
		}
		resource.ErrorCode, resource.ErrorMessage = errorFields(result.GetError())
		response.Resources = append(response.Resources, resource)
	}
	return nil
}
