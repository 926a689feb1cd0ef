package configdef

import (
	"maps"
	"slices"
	"strconv"

	"github.com/balsa/balsa/image"
)

// Source is where a value comes from. The numbers are Kafka's, and a lower one wins.
type Source int8

// The sources of a value.
const (
	SourceTopic   Source = 1
	SourceBroker  Source = 2 // set at run time for one broker
	SourceCluster Source = 3 // set at run time for every broker
	SourceStatic  Source = 4 // the node's own settings
	SourceDefault Source = 5
	SourceLogger  Source = 6 // a log level
	SourceGroup   Source = 8 // a group's own, which wins despite its number
)

// Entry is a key with the value that applies to it.
type Entry struct {
	Def
	// Value is nil if there is none, or if it must not be shown.
	Value  *string
	Source Source
	// Synonyms are the values on offer, strongest first, each under its own key and in its own unit. As
	// in Kafka, those of weaker keys are listed only after one of the strongest key.
	Synonyms []Synonym
}

// Synonym is one of the values that could apply to a key.
type Synonym struct {
	Key    string
	Value  *string
	Source Source
}

// Resolver works out which values apply on one node.
type Resolver struct {
	Configs *image.ConfigsImage
	// NodeID is the broker whose own run-time settings count, or -1.
	NodeID int32
	// Static holds the settings that the node was started with.
	Static map[string]string
	// Own holds, by key, the broker keys that are not Kafka's or have another default than there.
	Own map[string]Def
}

// Topic returns, by key, what applies to a topic that has these settings of its own, and this many
// replicas of each partition. The topic need not exist.
func (r Resolver) Topic(own map[string]string, replicas int) []Entry {
	entries := make([]Entry, 0, len(topicKeys))
	for _, def := range topicKeys {
		def.Dynamic = true
		entry := Entry{Def: def, Value: def.Default, Source: SourceDefault}
		if offers := r.offers(def.brokerKeys(), replicas); len(offers) > 0 {
			entry.Value, entry.Source = new(def.inherited(offers[0])), offers[0].Source
			entry.Synonyms = fromKey(offers, def.inherits[0].key)
		}
		if value, set := own[def.Key]; set {
			entry = def.entry(slices.Insert(entry.Synonyms, 0, def.synonym(value, SourceTopic)))
		} else if def.hidden {
			continue
		}
		entries = append(entries, entry)
	}
	return entries
}

// Broker returns, by key, all the node's settings. Replicas is the replication factor that a new topic
// would get.
func (r Resolver) Broker(replicas int) []Entry {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(r.Own)), maps.Keys(r.Static))
	for key, def := range brokerKeys() {
		if !def.hidden && !def.runtimeOnly {
			keys = append(keys, key)
		}
	}
	keys = slices.AppendSeq(keys, maps.Keys(r.Dynamic()))
	slices.Sort(keys)

	var entries []Entry
	for _, key := range slices.Compact(keys) {
		def, related := r.def(key), []string{key}
		if def.TopicDefault() {
			related = def.brokerKeys()
		} else if def.plainKey != "" {
			related = append(related, def.plainKey)
		}
		entries = append(entries, def.entry(fromKey(r.offers(related, replicas), key)))
	}
	return entries
}

// SetOn returns the settings that a topic has of its own.
func SetOn(configs *image.ConfigsImage, topic string) map[string]string {
	own := map[string]string{}
	for config := range configs.Of(image.TopicResource(topic)) {
		own[config.Key] = config.Value
	}
	return own
}

// MaxMessageBytes returns the max.message.bytes that applies to a topic.
func (r Resolver) MaxMessageBytes(topic string) (bytes int) {
	for _, entry := range r.Topic(SetOn(r.Configs, topic), 0) {
		if entry.Key == "max.message.bytes" {
			bytes, _ = strconv.Atoi(*entry.Value) // it was checked when it was set
		}
	}
	return bytes
}

// Value returns what applies to the node for a broker key that has no synonym, or "".
func (r Resolver) Value(key string) string {
	if value := r.def(key).entry(r.offers([]string{key}, 0)).Value; value != nil {
		return *value
	}
	return ""
}

// Cluster returns, by key, the defaults that were set at run time for every broker.
func (r Resolver) Cluster() (entries []Entry) {
	for config := range r.Configs.Of(image.ClusterResource()) {
		def := r.def(config.Key)
		entries = append(entries, def.entry([]Synonym{def.synonym(config.Value, SourceCluster)}))
	}
	return entries
}

// Dynamic returns the run-time settings that apply to the node.
func (r Resolver) Dynamic() map[string]string {
	settings := map[string]string{}
	for _, resource := range []image.ConfigResource{image.ClusterResource(), r.resource()} {
		for config := range r.Configs.Of(resource) {
			settings[config.Key] = config.Value
		}
	}
	return settings
}

func (r Resolver) resource() image.ConfigResource {
	return image.ConfigResource{Type: image.ResourceBroker, Name: strconv.Itoa(int(r.NodeID))}
}

// def describes any broker key. One that is unknown may hold anything, so it counts as a secret.
func (r Resolver) def(key string) Def {
	if def, own := r.Own[key]; own {
		return def
	}
	def, known := lookupBroker(key)
	switch {
	case !known:
		return Def{Key: key, Secret: true}
	case def.plainKey != "":
		def.Default, def.Dynamic = nil, false // so Kafka describes it, though it can be changed
	case def.runtimeOnly:
		def.Default = nil
	}
	return def
}

// fromKey drops the values that come before the first of one key.
func fromKey(synonyms []Synonym, key string) []Synonym {
	if first := slices.IndexFunc(synonyms, func(s Synonym) bool { return s.Key == key }); first >= 0 {
		return synonyms[first:]
	}
	return nil
}

// entry gives the key the first of the values on offer.
func (d Def) entry(synonyms []Synonym) Entry {
	if len(synonyms) == 0 {
		return Entry{Def: d, Source: SourceDefault}
	}
	return Entry{Def: d, Value: synonyms[0].Value, Source: synonyms[0].Source, Synonyms: synonyms}
}

// offers lists the values that some broker keys have, strongest first.
func (r Resolver) offers(keys []string, replicas int) (synonyms []Synonym) {
	for source := SourceBroker; source <= SourceDefault; source++ {
		for _, key := range keys {
			def := r.def(key)
			if value, set := r.value(def, source, replicas); set {
				synonyms = append(synonyms, def.synonym(value, source))
			}
		}
	}
	return synonyms
}

func (r Resolver) value(def Def, source Source, replicas int) (value string, set bool) {
	switch {
	case source == SourceBroker:
		config, found := r.Configs.Get(r.resource(), def.Key)
		return config.Value, found
	case source == SourceCluster:
		config, found := r.Configs.Get(image.ClusterResource(), def.Key)
		return config.Value, found
	case source == SourceStatic:
		// A static minimum never wins: registration has made it the cluster's, or found one there.
		value, set = r.Static[def.Key]
		return value, set
	case def.Key == MinISRKey:
		partition := image.Partition{}
		partition.Replicas = image.BrokerListOf(make([]int32, max(replicas, 0))...)
		return strconv.Itoa(image.Empty().MinISR("", partition)), true
	case def.Default != nil:
		return *def.Default, true
	}
	return "", false
}

func (d Def) synonym(value string, source Source) Synonym {
	if d.Secret {
		return Synonym{Key: d.Key, Source: source}
	}
	if usual, err := d.Parse(value); err == nil {
		value = usual
	}
	return Synonym{Key: d.Key, Value: &value, Source: source}
}
