package configdef

import (
	"fmt"

	"github.com/balsa/balsa/image"
)

// Check says why a resource cannot be given a value at run time, or returns nil if it can.
func Check(resource image.ConfigResource, key, value string) error {
	def, found := Lookup(resource.Type, key)
	switch {
	case resource.Type != image.ResourceTopic && resource.Type != image.ResourceBroker:
		return fmt.Errorf("only topics and brokers have settings, not resources of type %s", resource.Type)
	case !found && resource.Type == image.ResourceTopic:
		return fmt.Errorf("%.100q is not a topic setting", key)
	case !found || resource.Type == image.ResourceBroker && !def.TopicDefault():
		return fmt.Errorf("%.100q cannot be changed at run time: the only broker settings that can are the defaults "+
			"of topic settings, such as log.retention.ms", key)
	case !def.Dynamic:
		return fmt.Errorf("%s cannot be changed at run time: set %s instead", key, def.inherits[0].key)
	case def.clusterWide && resource.Type == image.ResourceBroker && resource.Name != "":
		return fmt.Errorf("%s cannot be set for one broker: set it for the whole cluster, or for a topic", key)
	}
	if _, err := def.Parse(value); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}
