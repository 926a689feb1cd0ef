package delta

import (
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// ConfigsDelta lists the settings that changed, those of deleted topics included.
type ConfigsDelta []Change[image.Config]

type configKey struct {
	resource image.ConfigResource
	key      string
}

func configKeyOf(c image.Config) configKey { return configKey{c.Resource, c.Key} }

// Configs says what changed among the settings.
func (d *MetadataDelta) Configs() ConfigsDelta {
	return changes(d, d.configs, func(img *image.MetadataImage, k configKey) (image.Config, bool) {
		return img.Configs().Get(k.resource, k.key)
	})
}

func (d *MetadataDelta) setConfig(r *metadatapb.Config) {
	config := image.Config{
		Resource: image.ConfigResource{Type: image.ResourceType(r.GetResourceType()), Name: r.GetResourceName()},
		Key:      r.GetKey(),
		Value:    r.GetValue(),
		SecretID: metadatapb.UUIDFrom(r.GetSecretId()),
	}
	d.configs.add(configKeyOf(config))
	if r.Value == nil {
		d.builder.Remove(config)
	} else {
		d.builder.Put(config)
	}
}
