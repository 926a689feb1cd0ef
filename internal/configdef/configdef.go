// Package configdef knows the settings that can be changed while a cluster runs: Kafka's topic
// keys, and the broker keys that give them their defaults. It says which values each takes, and
// which value applies.
//
// Its tables never change, so everything here is safe for concurrent use.
package configdef

import (
	"fmt"

	"github.com/balsa/balsa/image"
)

// Type is the kind of value that a key takes. The numbers are those of Kafka's DescribeConfigs.
type Type int8

// The types of value. A List is separated by commas.
const (
	Unknown Type = 0
	Boolean Type = 1
	String  Type = 2
	Int     Type = 3
	Long    Type = 5
	Double  Type = 6
	List    Type = 7
)

// Def describes one key.
type Def struct {
	Key  string
	Type Type
	// Default is nil if the key has none of its own.
	Default *string
	Doc     string
	// Secret keys never have their value shown.
	Secret bool
	// Dynamic keys can be changed while the cluster runs.
	Dynamic bool

	// rule narrows what Type allows. It may be nil.
	rule *rule
	// lacks names the feature, missing from balsa, that the value "true" would switch on.
	lacks string
	// clusterWide keys feed the controller's decisions, so no broker may have a value of its own.
	clusterWide bool
	// hidden keys are described only where they are set.
	hidden bool
	// inherits lists, strongest first, the broker keys that give a topic key its default.
	inherits []brokerKey
}

// Lookup finds a topic key, or a broker key that gives a topic key its default.
func Lookup(resourceType image.ResourceType, key string) (Def, bool) {
	def, found := defs[resourceType][key]
	return def, found
}

// Check says why a resource cannot be given a value at run time, or returns nil if it can.
func Check(resource image.ConfigResource, key, value string) error {
	def, found := Lookup(resource.Type, key)
	switch {
	case resource.Type != image.ResourceTopic && resource.Type != image.ResourceBroker:
		return fmt.Errorf("only topics and brokers have settings, not resources of type %s", resource.Type)
	case !found && resource.Type == image.ResourceTopic:
		return fmt.Errorf("%.100q is not a topic setting", key)
	case !found:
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

var defs = index(topicKeys)

// index files the topic keys, and derives from each the definitions of its broker keys.
func index(topics []Def) map[image.ResourceType]map[string]Def {
	byType := map[image.ResourceType]map[string]Def{image.ResourceTopic: {}, image.ResourceBroker: {}}
	for _, topic := range topics {
		topic.Dynamic = true
		byType[image.ResourceTopic][topic.Key] = topic
		for _, key := range topic.inherits {
			byType[image.ResourceBroker][key.key] = key.def(topic)
		}
	}
	return byType
}
