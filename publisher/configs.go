package publisher

import (
	"slices"
	"strconv"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
)

// Reconfigurable is the part of a node that acts on broker settings which change at run time.
type Reconfigurable interface {
	// Reconfigure is given all such settings that apply to the node, whenever any may have changed:
	// its own, and the cluster's where it has none. It may keep the map, and must not wait for
	// anything slow.
	Reconfigure(settings map[string]string)
}

// NewConfigs returns a publisher that keeps a node's run-time settings current.
func NewConfigs(nodeID int32, target Reconfigurable) loader.MetadataPublisher {
	own := image.ConfigResource{Type: image.ResourceBroker, Name: strconv.Itoa(int(nodeID))}
	return configs{resources: []image.ConfigResource{image.ClusterResource(), own}, target: target}
}

type configs struct {
	// resources has the weaker first.
	resources []image.ConfigResource
	target    Reconfigurable
}

func (configs) Name() string { return "configs" }

func (c configs) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	if !slices.ContainsFunc(d.Configs(), c.concerns) {
		return nil
	}
	settings := map[string]string{}
	for _, resource := range c.resources {
		for config := range img.Configs().Of(resource) {
			settings[config.Key] = config.Value
		}
	}
	c.target.Reconfigure(settings)
	return nil
}

func (c configs) concerns(change delta.Change[image.Config]) bool {
	config := change.New
	if config == nil {
		config = change.Old
	}
	return slices.Contains(c.resources, config.Resource)
}
