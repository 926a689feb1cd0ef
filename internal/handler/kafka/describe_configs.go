package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
)

var describeConfigsAPI = api{
	key: kmsg.DescribeConfigs, minVersion: 1, maxVersion: 4, answer: typed(describeConfigs),
	layout: structure(
		array(structure(int8Field, stringField, nullableArray(stringField))), // type, name, keys
		boolField, since(3, boolField), // include synonyms and documentation
	),
}

func describeConfigs(
	ctx context.Context, c *call, request *kmsg.DescribeConfigsRequest, response *kmsg.DescribeConfigsResponse,
) error {
	img := c.service.Image()
	unknownType := slices.IndexFunc(request.Resources, func(r kmsg.DescribeConfigsRequestResource) bool {
		return !slices.Contains(resourceTypes, image.ResourceType(r.ResourceType))
	})
	for _, asked := range request.Resources {
		resourceType := asked.ResourceType
		if unknownType >= 0 { // it fails the whole request
			resourceType = request.Resources[unknownType].ResourceType
		}
		entries, refused := c.configsOf(img, image.ConfigResource{Type: image.ResourceType(resourceType), Name: asked.ResourceName})
		// Entries that the client does not want count too, which bounds the time as well as the memory.
		if err := c.claim.grow(ctx, entriesBytes(entries)); err != nil {
			return err
		}
		resource := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		resource.ErrorCode, resource.ErrorMessage = errorFields(refused)
		slices.Sort(asked.ConfigNames)
		for _, entry := range entries {
			if _, named := slices.BinarySearch(asked.ConfigNames, entry.Key); named || len(asked.ConfigNames) == 0 {
				resource.Configs = append(resource.Configs, c.describeEntry(entry, asked.ResourceType, request))
			}
		}
		response.Resources = append(response.Resources, resource)
	}
	return nil
}

func (c *call) configsOf(img *image.MetadataImage, resource image.ConfigResource) ([]configdef.Entry, *nodepb.Error) {
	switch forbidden := c.access.Refusal(acl.DescribeConfigs, acl.Configured(resource)); {
	case forbidden != nil:
		return nil, forbidden
	case resource.Type == image.ResourceTopic:
		topic := img.Topics().ByName(resource.Name)
		if topic == nil {
			return nil, noSuchTopic(resource.Name)
		}
		first, _ := topic.Partition(0)
		return c.resolver(img).Topic(configdef.SetOn(img.Configs(), resource.Name), first.Replicas.Len()-first.Adding.Len()), nil
	case resource == image.ClusterResource():
		return c.resolver(img).Cluster(), nil
	case resource.Type == image.ResourceGroup && resource.Name == "":
		return nil, refusal(kerr.InvalidRequest, "the group id is empty")
	case resource.Type == image.ResourceGroup:
		return c.resolver(img).Group(resource.Name), nil
	case resource.Type != image.ResourceBroker && resource.Type != loggerResource:
		return nil, refusal(kerr.InvalidRequest,
			"only topics, groups, brokers and loggers have settings, not resources of type %s", resource.Type)
	case !c.isSelf(resource.Name):
		return nil, c.notSelf()
	case resource.Type == loggerResource:
		return c.loggerConfigs(), nil
	}
	return c.nodeConfigs(img), nil
}

func (c *call) describeEntry(
	entry configdef.Entry, of kmsg.ConfigResourceType, request *kmsg.DescribeConfigsRequest,
) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.DescribeConfigsResponseResourceConfig{
		Name: *clipped(&entry.Key), Value: clipped(entry.Value), Source: kmsg.ConfigSource(entry.Source),
		ConfigType: kmsg.ConfigType(entry.Type), ReadOnly: !entry.Dynamic, IsSensitive: entry.Secret,
	}
	if of == kmsg.ConfigResourceTypeTopic && len(entry.Synonyms) == 0 {
		described.Source = kmsg.ConfigSourceDefaultConfig // so Kafka says of a value from, say, log.retention.hours
	}
	if request.IncludeDocumentation {
		described.Documentation = c.documentation(entry, of)
	}
	if request.IncludeSynonyms {
		for _, s := range entry.Synonyms {
			described.ConfigSynonyms = append(described.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
					Name: *clipped(&s.Key), Value: clipped(s.Value), Source: kmsg.ConfigSource(s.Source),
				})
		}
	}
	return described
}

// entriesBytes is the memory that settings take in an answer, as structs and encoded.
func entriesBytes(entries []configdef.Entry) (bytes int64) {
	for _, entry := range entries {
		bytes += itemBytes
		for _, synonym := range entry.Synonyms {
			if synonym.Value != nil {
				bytes += 4 * int64(len(*synonym.Value))
			}
		}
	}
	return bytes
}
