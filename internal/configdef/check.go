package configdef

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/image"
)

// Check says why a topic, a group, a broker or the cluster cannot be given a value at run time, or returns nil
// if it can. Like Kafka's, a broker takes keys that it does not know.
func Check(resource image.ConfigResource, key, value string) error {
	def, known := Lookup(resource.Type, key)
	if resource.Type == image.ResourceTopic && !known {
		return fmt.Errorf("%.100q is not a topic setting", key)
	}
	if resource.Type == image.ResourceGroup && !known {
		return notGroupKey(key)
	}
	if resource.Type == image.ResourceBroker {
		if why := def.obstacle(key, known, resource == image.ClusterResource()); why != "" {
			return fmt.Errorf("%.100s cannot be %s", key, why)
		}
	}
	if !known {
		return nil
	}
	usual, err := def.Parse(value)
	if err == nil && resource.Type == image.ResourceBroker {
		err = def.checkAtRunTime(usual)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// sharedListenerKeys can be set for the listeners of one name on all brokers.
var sharedListenerKeys = []string{"max.connections", "max.connection.creation.rate", "num.network.threads"}

// obstacle says why a broker key cannot be set at run time, whatever its value, or returns "".
func (d Def) obstacle(key string, known, forCluster bool) string {
	const static = "changed at run time: change the node's own settings, and restart it"
	switch prefixed := listenerKey.MatchString(key); {
	case prefixed && forCluster && !slices.Contains(sharedListenerKeys, d.plainKey), d.perBroker && forCluster:
		return "set for the whole cluster: set it for each broker"
	case strings.HasPrefix(key, "balsa."), key == "listeners", key == "listener.security.protocol.map":
		return static
	case prefixed || !known:
		return ""
	case !d.Dynamic && d.TopicDefault():
		return "changed at run time: set " + d.inherits[0].key + " instead"
	case !d.Dynamic:
		return static
	case d.perListener:
		return "changed at run time for all listeners: put listener.name.NAME. before it"
	}
	return ""
}

// checkAtRunTime has the rules for a broker key's value that go beyond its type and range.
func (d Def) checkAtRunTime(usual string) error {
	key := cmp.Or(d.plainKey, d.Key)
	switch {
	case (d.Type == Class || key == "metric.reporters") && usual != "" && (d.Default == nil || usual != *d.Default):
		return fmt.Errorf("%.100q is not allowed, because balsa loads no Java classes", usual)
	case (key == "max.connections" || key == "max.connection.creation.rate") && usual == "0":
		return errors.New("0 is not allowed, because it would turn every client away")
	case d.Key == "log.retention.ms" && usual == "0":
		return errors.New("0 is not allowed: want a whole number of at least 1, or -1 for no limit")
	}
	return nil
}

// CheckTopic says why the values of a topic's own settings, each of them good, do not go together.
func CheckTopic(own map[string]string) error {
	const least, most = "min.compaction.lag.ms", "max.compaction.lag.ms"
	number := func(key string) int64 {
		def, _ := Lookup(image.ResourceTopic, key)
		n, _ := strconv.ParseInt(strings.TrimSpace(cmp.Or(own[key], *def.Default)), 10, 64)
		return n
	}
	if number(least) > number(most) {
		return fmt.Errorf("%s is %d, and must not be above %s, which is %d", least, number(least), most, number(most))
	}
	return nil
}
