package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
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
			ResourceType: int32(resource.ResourceType), ResourceName: resource.ResourceName,
		}
		for _, setting := range resource.Configs {
			change.Changes = append(change.Changes, &nodepb.ConfigChange{
				Key: setting.Name, Operation: int32(setting.Op), Value: setting.Value,
			})
		}
		alter.Resources = append(alter.Resources, change)
	}
	for i, refused := range c.alter(ctx, alter) {
		resource := kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: request.Resources[i].ResourceType, ResourceName: request.Resources[i].ResourceName,
		}
		resource.ErrorCode, resource.ErrorMessage = errorFields(refused)
		response.Resources = append(response.Resources, resource)
	}
	return nil
}
