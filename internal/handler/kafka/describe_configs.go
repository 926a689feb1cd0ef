package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/proto/nodepb"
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
	for _, asked := range request.Resources {
		entries, refused := c.configsOf(img, image.ConfigResource{
			Type: image.ResourceType(asked.ResourceType), Name: asked.ResourceName,
		})
		// Entries that the client does not want count too, which bounds the time as well as the memory.
		if err := c.claim.grow(ctx, entriesBytes(entries)); err != nil {
			return err
		}
		resource := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		resource.ErrorCode, resource.ErrorMessage = errorFields(refused)
		for _, entry := range entries {
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, entry.Key) {
				resource.Configs = append(resource.Configs, describeEntry(entry, request))
			}
		}
		response.Resources = append(response.Resources, resource)
	}
	return nil
}

func (c *call) resolver(img *image.MetadataImage) configdef.Resolver {
	return configdef.Resolver{Configs: img.Configs(), NodeID: c.node.ID, Static: c.node.Settings}
}

func (c *call) configsOf(img *image.MetadataImage, resource image.ConfigResource) ([]configdef.Entry, *nodepb.Error) {
	switch {
	case resource.Type == image.ResourceTopic:
		topic := img.Topics().ByName(resource.Name)
		if topic == nil {
			return nil, noSuchTopic(resource.Name)
		}
		own := map[string]string{}
		for setting := range img.Configs().Of(resource) {
			own[setting.Key] = setting.Value
		}
		first, _ := topic.Partition(0)
		return c.resolver(img).Topic(own, first.Replicas.Len()-first.Adding.Len()), nil
	case resource.Type != image.ResourceBroker:
		return nil, refusal(kerr.InvalidRequest,
			"only topics and brokers have settings, not resources of type %s", resource.Type)
	case resource == image.ClusterResource():
		return c.resolver(img).Cluster(), nil
	}
	if id, err := strconv.Atoi(resource.Name); err != nil || id != int(c.node.ID) {
		return nil, refusal(kerr.InvalidRequest, "a node describes only its own settings: want %d, or an empty name for "+
			"the cluster's defaults", c.node.ID)
	}
	return c.nodeConfigs(img), nil
}

// nodeConfigs lists, by key, the node's defaults for topics, the keys that it honours, and whatever
// else it was given. Those others may hold anything, so they count as secrets.
func (c *call) nodeConfigs(img *image.MetadataImage) []configdef.Entry {
	// The controller's defaults, unless its own settings say otherwise.
	replicas := max(1, min(3, len(slices.Collect(img.Cluster().Brokers()))))
	defaults := map[string]string{"num.partitions": "1", "default.replication.factor": strconv.Itoa(replicas)}

	entries := map[string]configdef.Entry{}
	for key := range c.node.Settings {
		entries[key] = configdef.Def{Key: key, Secret: true}.StaticEntry(c.node.Settings)
	}
	for _, def := range config.Honoured() {
		if value, found := defaults[def.Key]; found {
			def.Default = &value
		}
		entries[def.Key] = def.StaticEntry(c.node.Settings)
	}
	for _, entry := range c.resolver(img).Broker(cmp.Or(int(c.node.ReplicationFactor), replicas)) {
		entries[entry.Key] = entry
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b configdef.Entry) int { return cmp.Compare(a.Key, b.Key) })
}

func describeEntry(entry configdef.Entry, request *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.DescribeConfigsResponseResourceConfig{
		Name: *clipped(&entry.Key), Value: clipped(entry.Value), Source: kmsg.ConfigSource(entry.Source),
		ConfigType: kmsg.ConfigType(entry.Type), ReadOnly: !entry.Dynamic, IsSensitive: entry.Secret,
	}
	if request.IncludeDocumentation && entry.Doc != "" {
		described.Documentation = new(entry.Doc)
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
