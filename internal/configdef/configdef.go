// Package configdef knows Kafka's topic, broker and group keys. It says which values each takes, which
// can be changed while a cluster runs, and which value applies.
//
// Its tables never change, so everything here is safe for concurrent use.
package configdef

import (
	"slices"
	"strings"

	"github.com/balsa/balsa/image"
)

// Type is the kind of value that a key takes. The numbers are those of Kafka's DescribeConfigs.
type Type int8

// The types of value. A List is separated by commas, and a Class is the name of a Java class.
const (
	Unknown  Type = 0
	Boolean  Type = 1
	String   Type = 2
	Int      Type = 3
	Short    Type = 4
	Long     Type = 5
	Double   Type = 6
	List     Type = 7
	Class    Type = 8
	Password Type = 9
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
	// idle keys are checked and stored, and have no effect.
	idle bool
	// clusterWide keys feed the controller's decisions, so no broker may have a value of its own.
	clusterWide bool
	// perBroker keys have no default for the whole cluster.
	perBroker bool
	// perListener keys can be changed at run time only under a listener's prefix.
	perListener bool
	// runtimeOnly keys cannot be among a node's own settings.
	runtimeOnly bool
	// hidden keys are described only where they are set.
	hidden bool
	// inherits lists, strongest first, the broker keys that give a topic key its default.
	inherits []brokerKey
	// plainKey is set for a key of the form listener.name.NAME.KEY, to its KEY.
	plainKey string
}

// TopicDefault reports whether a broker key gives a topic key its default.
func (d Def) TopicDefault() bool { return len(d.inherits) > 0 && d.plainKey == "" }

// Idle reports whether a topic key has no effect.
func (d Def) Idle() bool { return d.idle }

// GuidesLogs reports whether a broker's logs follow a broker key, at the start and when it changes.
func (d Def) GuidesLogs() bool {
	return d.TopicDefault() && !d.idle || d.Key == ProducerExpiryKey || d.Key == LeaderRateKey || d.Key == FollowerRateKey
}

// GuidesController reports whether the controller's decisions depend on a key.
func (d Def) GuidesController() bool { return d.clusterWide && d.plainKey == "" }

// RuntimeOnly reports whether a broker key means nothing among a node's own settings.
func (d Def) RuntimeOnly() bool { return d.runtimeOnly }

// Lookup finds one of Kafka's topic keys or broker keys, or a group key that balsa has. A broker key may have a listener's prefix.
func Lookup(resourceType image.ResourceType, key string) (Def, bool) {
	switch resourceType {
	case image.ResourceBroker:
		return lookupBroker(key)
	case image.ResourceGroup:
		return lookupGroup(key)
	case image.ResourceTopic:
		i, found := slices.BinarySearchFunc(topicKeys, key, func(d Def, key string) int { return strings.Compare(d.Key, key) })
		if found {
			def := topicKeys[i]
			def.Dynamic = true
			return def, true
		}
	}
	return Def{}, false
}

// TopicKeys returns every topic key of Kafka 4.4, by name.
func TopicKeys() []Def { return slices.Clone(topicKeys) }
