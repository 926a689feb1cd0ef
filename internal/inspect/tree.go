package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	redacted = "[redacted]"
	// defaultName stands for the empty name of a default, such as that of all brokers.
	defaultName = "@default"
)

// Root returns the top of the view's tree.
func (v View) Root() Entry {
	img := v.Image
	root := folder(
		named{"provenance", provenance(v)},
		named{"features", features(img)},
		named{"cluster", cluster(img)},
		named{"topics", each(img.Topics().All(), func(t *image.TopicImage) (string, Entry) { return topic(img, t) })},
		named{"configs", configs(img.Configs())},
		named{"quotas", grouped(img.ClientQuotas().All(), quotaEntity, quotas)},
		named{"producer-ids", leaf(field{"next", img.ProducerIDs().Next()})},
		named{"acls", each(img.ACLs().All(), acl)},
		named{"scram", grouped(img.SCRAM().All(), func(c image.SCRAMCredential) string { return c.User }, credentials)},
		named{"tokens", each(img.DelegationTokens().All(), token)},
		named{"functions", functions(img)},
		named{"workers", each(img.Functions().Workers(), worker)},
	)
	root.Path = "/"
	return root
}

func provenance(v View) Entry {
	p := v.Image.Provenance()
	return leaf(withoutOwn(v.Image, []field{
		{"node", v.NodeID},
		{"generation", p.Position.Generation},
		{"offset", p.Position.Offset},
		{"time", timeText(p.Time)},
		{"controller", p.Controller.ID},
		{"controller_epoch", p.Controller.Epoch},
		{"fingerprint", v.Image.Fingerprint().String()},
	})...)
}

func timeText(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func features(img *image.MetadataImage) Entry {
	shown := slices.DeleteFunc(slices.Collect(img.Features().All()), func(f image.Feature) bool { return ownFeature(img, f.Name) })
	return each(slices.Values(shown), feature)
}

func feature(f image.Feature) (string, Entry) { return f.Name, leaf(field{"level", f.Level}) }

func cluster(img *image.MetadataImage) Entry {
	c := img.Cluster()
	children := []named{{"brokers", each(c.Brokers(), broker)}, {"controllers", each(c.Controllers(), controller)}}
	if fields := recoveryFields(img); fields != nil {
		children = append(children, named{"recovery", leaf(fields...)})
	}
	entry := folder(children...)
	entry.fields = withoutOwn(img, []field{{"id", c.Identity().ID}, {"last_broker_epoch", c.Identity().LastBrokerEpoch}})
	return entry
}

func broker(b image.Broker) (string, Entry) {
	return strconv.Itoa(int(b.ID)), leaf(
		field{"id", b.ID},
		field{"epoch", b.Epoch},
		field{"fenced", b.Fenced},
		field{"shutting_down", b.ShuttingDown},
		field{"rack", b.Rack},
		field{"endpoints", texts(b.Endpoints, endpointText)},
		field{"inter_broker_listener", b.InterBrokerListener},
		field{"incarnation", b.Incarnation.String()},
		field{"directories", texts(b.Directories, metadatapb.UUID.String)},
		field{"protocols", texts(b.Protocols, func(p image.Protocol) string { return strings.TrimSuffix(p.Name+"="+p.Data, "=") })},
		field{"features", texts(b.Features, rangeText)},
		field{"worker", b.Worker},
	)
}

func controller(c image.Controller) (string, Entry) {
	return strconv.Itoa(int(c.ID)), leaf(
		field{"id", c.ID},
		field{"endpoints", texts(c.Endpoints, endpointText)},
		field{"incarnation", c.Incarnation.String()},
		field{"features", texts(c.Features, rangeText)},
	)
}

func endpointText(e image.Endpoint) string { return e.Listener + "://" + e.Address() }

func rangeText(r image.FeatureRange) string { return fmt.Sprintf("%s=%d-%d", r.Name, r.Min, r.Max) }

func texts[V any](values []V, text func(V) string) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = text(value)
	}
	return all
}

func topic(img *image.MetadataImage, t *image.TopicImage) (string, Entry) {
	entry := leaf(field{"name", t.Name()}, field{"id", t.ID().String()}, field{"partition_count", t.PartitionCount()})
	entry.list = "partitions"
	entry.children = func(yield func(string, Entry) bool) {
		for index, p := range t.Partitions() {
			if !yield(strconv.Itoa(int(index)), partition(img, t.Name(), index, p)) {
				return
			}
		}
	}
	return t.Name(), entry
}

func partition(img *image.MetadataImage, topic string, index int32, p image.Partition) Entry {
	var least any = unknown{}
	if n, known := minISR(img, topic, p); known {
		least = n
	}
	return leaf(
		field{"partition", index},
		field{"leader", p.Leader},
		field{"replicas", p.Replicas.Slice()},
		field{"isr", p.ISR.Slice()},
		field{"elr", p.ELR.Slice()},
		field{"last_known", p.LastKnown.Slice()},
		field{"leader_epoch", p.LeaderEpoch},
		field{"partition_epoch", p.PartitionEpoch},
		field{"min_isr", least},
		field{"recovering", p.Recovering},
		field{"adding", p.Adding.Slice()},
		field{"removing", p.Removing.Slice()},
	)
}

// configs always has the folders of topics and brokers, and those of other kinds once they are used.
func configs(c *image.ConfigsImage) Entry {
	byType := map[image.ResourceType][]image.Config{image.ResourceTopic: nil, image.ResourceBroker: nil}
	for config := range c.All() {
		byType[config.Resource.Type] = append(byType[config.Resource.Type], config)
	}
	return each(slices.Values(slices.Sorted(maps.Keys(byType))), func(kind image.ResourceType) (string, Entry) {
		name := func(config image.Config) string { return cmp.Or(config.Resource.Name, defaultName) }
		return kind.String(), grouped(slices.Values(byType[kind]), name, settings)
	})
}

func settings(configs []image.Config) Entry {
	entry := Entry{settings: true}
	for _, config := range configs {
		if !config.SecretID.IsZero() {
			config.Value = redacted
		}
		entry.fields = append(entry.fields, field{config.Key, config.Value})
	}
	return entry
}

func quotaEntity(q image.ClientQuota) string {
	var parts []string
	add := func(kind string, name image.QuotaName) {
		if name.Present {
			parts = append(parts, kind+"="+cmp.Or(name.Name, defaultName))
		}
	}
	add("user", q.Entity.User)
	add("client-id", q.Entity.ClientID)
	add("ip", q.Entity.IP)
	return cmp.Or(strings.Join(parts, ","), defaultName)
}

func quotas(all []image.ClientQuota) Entry {
	entry := Entry{settings: true}
	for _, quota := range all {
		entry.fields = append(entry.fields, field{quota.Key, quota.Value})
	}
	return entry
}

func acl(a image.ACL) (string, Entry) {
	return a.ID.String(), leaf(
		field{"id", a.ID.String()},
		field{"principal", a.Principal},
		field{"host", a.Host},
		field{"permission", kmsg.ACLPermissionType(a.Permission).String()},
		field{"operation", kmsg.ACLOperation(a.Operation).String()},
		field{"resource_type", kmsg.ACLResourceType(a.ResourceType).String()},
		field{"pattern_type", kmsg.ACLResourcePatternType(a.PatternType).String()},
		field{"resource_name", a.ResourceName},
	)
}

func credentials(all []image.SCRAMCredential) Entry {
	return each(slices.Values(all), credential)
}

func credential(c image.SCRAMCredential) (string, Entry) {
	mechanism := map[int32]string{1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}[c.Mechanism]
	return cmp.Or(mechanism, strconv.Itoa(int(c.Mechanism))), leaf(field{"iterations", c.Iterations}, field{"keys", redacted})
}

func token(t image.DelegationToken) (string, Entry) {
	return t.ID, leaf(
		field{"id", t.ID},
		field{"owner", t.Owner},
		field{"requester", t.Requester},
		field{"renewers", append([]string{}, t.Renewers...)},
		field{"issued", timeText(t.Issued)},
		field{"expires", timeText(t.Expires)},
		field{"max_expires", timeText(t.MaxExpires)},
	)
}
