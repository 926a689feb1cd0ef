package kafka

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
)

var alterConfigsAPI = api{
	key: kmsg.AlterConfigs, minVersion: 0, maxVersion: 2, answer: typed(alterConfigs),
	layout: structure(
		array(structure(int8Field, stringField, array(structure(stringField, nullableStringField)))), // type, name, settings
		boolField, // validate only
	),
}

func alterConfigs(
	ctx context.Context, c *call, request *kmsg.AlterConfigsRequest, response *kmsg.AlterConfigsResponse,
) error {
	alter := &nodepb.AlterConfigsRequest{ValidateOnly: request.ValidateOnly, Replace: true}
	for _, resource := range request.Resources {
		change := &nodepb.ResourceChange{
			ResourceType: int32(resource.ResourceType), ResourceName: resource.ResourceName,
		}
		for _, setting := range resource.Configs {
			change.Changes = append(change.Changes,
				&nodepb.ConfigChange{Key: setting.Name, Value: setting.Value})
		}
		alter.Resources = append(alter.Resources, change)
	}
	for i, refused := range c.alter(ctx, alter) {
		resource := kmsg.AlterConfigsResponseResource{
			ResourceType: request.Resources[i].ResourceType, ResourceName: request.Resources[i].ResourceName,
		}
		resource.ErrorCode, resource.ErrorMessage = errorFields(refused)
		response.Resources = append(response.Resources, resource)
	}
	return nil
}

// alter returns the outcome for each resource. The log level is this node's own affair, and the rest
// is the controller's.
func (c *call) alter(ctx context.Context, request *nodepb.AlterConfigsRequest) []*nodepb.Error {
	outcomes := make([]*nodepb.Error, len(request.Resources))
	passed := &nodepb.AlterConfigsRequest{ValidateOnly: request.ValidateOnly, Replace: request.Replace}
	var places []int // of what is passed on, in outcomes
	times := map[image.ConfigResource]int{}
	for _, change := range request.Resources {
		times[resourceOf(change)]++
	}
	for i, change := range request.Resources {
		switch resource := resourceOf(change); {
		case times[resource] > 1:
			outcomes[i] = refusal(kerr.InvalidRequest, "the request names this resource more than once")
		case !c.access.May(acl.AlterConfigs, acl.Configured(resource)): // before this node's own settings are looked at
			outcomes[i] = c.access.Refusal(acl.AlterConfigs, acl.Configured(resource))
		case resource.Type == loggerResource && !request.Replace:
			outcomes[i] = c.alterLogger(change, request.ValidateOnly)
			continue
		case resource.Type == image.ResourceGroup:
			outcomes[i] = c.checkGroupBounds(change, request.Replace)
		case resource.Type != image.ResourceBroker:
		case resource.Name == "" || resource.Name == strconv.Itoa(int(c.node.ID)): // so at most twice in a request
			outcomes[i] = c.checkAgainstOwn(change, request.Replace)
		case !c.onController:
			outcomes[i] = c.notSelf()
		}
		if outcomes[i] == nil {
			passed.Resources, places = append(passed.Resources, change), append(places, i)
		}
	}
	if len(places) == 0 {
		return outcomes
	}
	reply, failure := c.submit(ctx, noTimeout,
		&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AlterConfigs{AlterConfigs: passed}})
	for i, result := range perItem(len(places), reply.GetAlterConfigs().GetResults(), failure, failedItem) {
		outcomes[places[i]] = result.GetError()
	}
	return outcomes
}

func resourceOf(change *nodepb.ResourceChange) image.ConfigResource {
	return image.ConfigResource{Type: image.ResourceType(change.ResourceType), Name: change.ResourceName}
}

// isSelf reports whether the name of a resource is this node's id.
func (c *call) isSelf(name string) bool {
	id, err := strconv.Atoi(name)
	return err == nil && id == int(c.node.ID)
}

func (c *call) notSelf() *nodepb.Error {
	return refusal(kerr.InvalidRequest, "this is node %d: ask each node about its own settings", c.node.ID)
}
