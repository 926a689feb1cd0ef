package kafka

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
)

var listConfigResourcesAPI = api{
	key: kmsg.ListConfigResources, minVersion: 0, maxVersion: 1, answer: typed(listConfigResources),
	layout: structure(since(1, array(int8Field))),
}

// resourceTypes is every kind of resource that Kafka's protocol knows.
var resourceTypes = []image.ResourceType{
	image.ResourceTopic, image.ResourceBroker, loggerResource, image.ResourceClientMetrics, image.ResourceGroup,
}

func listConfigResources(
	ctx context.Context, c *call, request *kmsg.ListConfigResourcesRequest, response *kmsg.ListConfigResourcesResponse,
) error {
	if response.ErrorCode = codeOf(c.access.Check(acl.DescribeConfigs, acl.Cluster)); response.ErrorCode != 0 {
		return nil
	}
	if request.Version == 0 { // it lists only subscriptions to clients' metrics, of which there are none
		return nil
	}
	if slices.ContainsFunc(request.ResourceTypes, func(t int8) bool { return !slices.Contains(resourceTypes, image.ResourceType(t)) }) {
		response.ErrorCode = kerr.UnsupportedVersion.Code
		return nil
	}
	img := c.service.Image()
	for _, kind := range resourceTypes {
		if len(request.ResourceTypes) > 0 && !slices.Contains(request.ResourceTypes, int8(kind)) {
			continue
		}
		names := c.resourceNames(img, kind)
		if err := c.claim.growAtMostAll(ctx, itemBytes*int64(len(names))); err != nil {
			return err
		}
		for _, name := range names {
			response.ConfigResources = append(response.ConfigResources,
				kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	return nil
}

func (c *call) resourceNames(img *image.MetadataImage, kind image.ResourceType) (names []string) {
	switch kind {
	case image.ResourceTopic:
		for topic := range img.Topics().All() {
			names = append(names, topic.Name())
		}
	case image.ResourceGroup:
		return configuredGroups(img)
	case image.ResourceBroker, loggerResource:
		for _, b := range c.brokers(img) {
			names = append(names, strconv.Itoa(int(b.id)))
		}
	}
	return names
}
