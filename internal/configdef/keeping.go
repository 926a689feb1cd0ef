package configdef

import (
	"slices"

	"github.com/balsa/balsa/image"
)

// keepingKeys are the settings of a topic whose outdated value could cost it records.
var keepingKeys = []string{"cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms", "retention.bytes", "retention.ms"}

// KeepingKeys returns the keys that say how long records are kept, for a topic or for brokers.
func KeepingKeys(resourceType image.ResourceType) (keys []string) {
	if resourceType == image.ResourceTopic {
		return slices.Clone(keepingKeys)
	}
	for _, def := range topicKeys {
		if slices.Contains(keepingKeys, def.Key) {
			for _, inherited := range def.inherits {
				keys = append(keys, inherited.key)
			}
		}
	}
	return keys
}
