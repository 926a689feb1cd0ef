package image

import (
	"cmp"
	"iter"
	"strconv"

	"github.com/balsa/balsa/proto/metadatapb"
)

// ResourceType is the kind of thing that a setting belongs to. The numbers are Kafka's.
type ResourceType int32

// The kinds of resource that have settings.
const (
	ResourceTopic         ResourceType = 2
	ResourceBroker        ResourceType = 4
	ResourceClientMetrics ResourceType = 16
	ResourceGroup         ResourceType = 32
)

func (t ResourceType) String() string {
	switch t {
	case ResourceTopic:
		return "topic"
	case ResourceBroker:
		return "broker"
	case ResourceClientMetrics:
		return "client-metrics"
	case ResourceGroup:
		return "group"
	}
	return strconv.Itoa(int(t))
}

// ConfigResource is a thing that has settings.
type ConfigResource struct {
	Type ResourceType
	Name string
}

// TopicResource names a topic's settings.
func TopicResource(topic string) ConfigResource { return ConfigResource{ResourceTopic, topic} }

// ClusterResource names the settings that are the default for every broker.
func ClusterResource() ConfigResource { return ConfigResource{Type: ResourceBroker} }

// Config is one setting of a resource.
type Config struct {
	Resource ConfigResource
	Key      string
	Value    string
	// SecretID is set if Value is a secret, and is new for each new value.
	SecretID metadatapb.UUID
}

// ConfigsImage holds the settings that were made at run time, and not in a node's files.
type ConfigsImage struct {
	values tree[Config]
}

// Get finds one setting.
func (c *ConfigsImage) Get(resource ConfigResource, key string) (Config, bool) {
	return find(c.values, Config{Resource: resource, Key: key})
}

// Of yields the settings of one resource by key.
func (c *ConfigsImage) Of(resource ConfigResource) iter.Seq[Config] {
	return eachFrom(c.values, Config{Resource: resource}, func(config Config) bool { return config.Resource == resource })
}

// All yields every setting, by resource and key.
func (c *ConfigsImage) All() iter.Seq[Config] { return each(c.values) }

// Record implements [Entity].
func (c Config) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_Config{Config: &metadatapb.Config{
		ResourceType: int32(c.Resource.Type),
		ResourceName: c.Resource.Name,
		Key:          c.Key,
		Value:        new(c.Value),
		SecretId:     c.SecretID.Bytes(),
	}}}
}

func (c Config) hash() uint64 {
	d := newDigest("config").number(int64(c.Resource.Type)).text(c.Resource.Name).text(c.Key).id(c.SecretID)
	if c.SecretID.IsZero() {
		d = d.text(c.Value)
	}
	return d.sum()
}

func (c Config) compare(other Config) int {
	return cmp.Or(
		cmp.Compare(c.Resource.Type, other.Resource.Type),
		cmp.Compare(c.Resource.Name, other.Resource.Name),
		cmp.Compare(c.Key, other.Key),
	)
}

func (c Config) putInto(m *MetadataImage, e edit)         { put(&m.configs.values, e, c) }
func (c Config) removeFrom(m *MetadataImage, e edit) bool { return remove(&m.configs.values, e, c) }
