package kafka

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/proto/nodepb"
)

func (c *call) resolver(img *image.MetadataImage) configdef.Resolver {
	return configdef.Resolver{Configs: img.Configs(), NodeID: c.node.ID, Static: c.node.Settings}
}

// nodeConfigs lists, by key, Kafka's broker keys, balsa's own, and whatever else the node was given.
func (c *call) nodeConfigs(img *image.MetadataImage) []configdef.Entry {
	replicas := max(1, min(3, len(slices.Collect(img.Cluster().Brokers()))))
	resolver := c.resolver(img)
	resolver.Static, resolver.Own = maps.Clone(c.node.Settings), map[string]configdef.Def{}
	resolver.Static["node.id"], resolver.Static["broker.id"] = strconv.Itoa(int(c.node.ID)), strconv.Itoa(int(c.node.ID))
	for _, own := range config.Honoured() {
		def, inKafka := configdef.Lookup(image.ResourceBroker, own.Key)
		switch {
		case !inKafka:
			def = own
		case own.Key == "default.replication.factor":
			def.Default = new(strconv.Itoa(replicas))
		case own.Default != nil || own.Key == "initial.broker.registration.timeout.ms": // which has no limit
			def.Default = own.Default
		}
		resolver.Own[own.Key] = def
	}
	return resolver.Broker(cmp.Or(int(c.node.ReplicationFactor), replicas))
}

// documentation says, of a broker key, whether it has an effect.
func documentation(def configdef.Def, of kmsg.ConfigResourceType) *string {
	text := def.Doc
	if of == kmsg.ConfigResourceTypeBroker && !strings.HasPrefix(def.Key, "listener.name.") {
		effect := "It has an effect in balsa."
		if why := config.WhyIgnored(def.Key); why != "" {
			effect = "It has no effect in balsa (" + why + ")."
		}
		text = strings.TrimSpace(text + " " + effect)
	}
	if text == "" {
		return nil
	}
	return &text
}

// checkAgainstOwn refuses a change to this broker's settings, or the cluster's, whose values do not go
// with the broker's others. The controller, which checks the rest, does not know those.
func (c *call) checkAgainstOwn(change *nodepb.ResourceChange, replace bool) *nodepb.Error {
	img := c.service.Image()
	proposed := maps.Clone(c.node.Settings)
	maps.Copy(proposed, c.resolver(img).Dynamic())
	if config.CheckValues(proposed) != nil {
		return nil // any change may be the one that mends it
	}
	revert := func(key string) {
		if delete(proposed, key); c.node.Settings[key] != "" {
			proposed[key] = c.node.Settings[key]
		}
	}
	if replace {
		for setting := range img.Configs().Of(image.ConfigResource{Type: image.ResourceBroker, Name: change.ResourceName}) {
			revert(setting.Key)
		}
	}
	for _, setting := range change.Changes {
		switch operation := kmsg.IncrementalAlterConfigOp(setting.Operation); {
		case operation == kmsg.IncrementalAlterConfigOpDelete:
			revert(setting.Key)
		case operation == kmsg.IncrementalAlterConfigOpSet && setting.Value != nil:
			proposed[setting.Key] = *setting.Value
		}
	}
	if err := config.CheckValues(proposed); err != nil {
		return refusal(kerr.InvalidRequest, "%v", err)
	}
	return nil
}
