package publisher

import (
	"slices"
	"strconv"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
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
	return configs{nodeID, target}
}

type configs struct {
	nodeID int32
	target Reconfigurable
}

func (configs) Name() string { return "configs" }

func (c configs) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	if !slices.ContainsFunc(d.Configs(), c.concerns) {
		return nil
	}
	c.target.Reconfigure(configdef.Resolver{Configs: img.Configs(), NodeID: c.nodeID}.Dynamic())
	return nil
}

func (c configs) concerns(change delta.Change[image.Config]) bool {
	config := change.New
	if config == nil {
		config = change.Old
	}
	return config.Resource.Type == image.ResourceBroker && (config.Resource.Name == "" || config.Resource.Name == strconv.Itoa(int(c.nodeID)))
}
