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
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/reconfig"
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

// documentation also says, of a broker key, whether its value has an effect.
func (c *call) documentation(entry configdef.Entry, of kmsg.ConfigResourceType) *string {
	text := entry.Doc
	if of == kmsg.ConfigResourceTypeBroker && entry.Type != configdef.Unknown {
		effect := "It has an effect in balsa."
		setAtRunTime := entry.Source == configdef.SourceBroker || entry.Source == configdef.SourceCluster
		switch why := c.node.WhyIgnored(entry.Key); {
		case why != "":
			effect = "It has no effect in balsa (" + why + ")."
		case setAtRunTime && !reconfig.HasEffect(c.node, entry.Key):
			effect = "On this node it has an effect only among the settings that it starts with."
		}
		text = strings.TrimSpace(text + " " + effect)
	}
	if of == kmsg.ConfigResourceTypeTopic && entry.Idle() {
		text += " It has no effect in balsa."
	}
	if text == "" {
		return nil
	}
	return &text
}

// checkAgainstOwn refuses a change to this node's settings, or the cluster's, whose values do not go
// with the node's others. The controller, which checks the rest, does not know those.
func (c *call) checkAgainstOwn(change *nodepb.ResourceChange, replace bool) *nodepb.Error {
	img := c.service.Image()
	proposed := maps.Clone(c.node.Settings)
	maps.Copy(proposed, c.resolver(img).Dynamic())
	current := maps.Clone(proposed)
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
			if err := c.node.CheckRuntimeKey(setting.Key); err != nil {
				return refusal(kerr.InvalidRequest, "%v", err)
			}
			proposed[setting.Key] = *setting.Value
		}
	}
	if err := cmp.Or(config.CheckChange(current, proposed), c.node.CheckStores(current, proposed)); err != nil {
		return refusal(kerr.InvalidRequest, "%v", err)
	}
	return nil
}
