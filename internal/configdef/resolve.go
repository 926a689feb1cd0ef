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
)

// Entry is a key with the value that applies to it.
type Entry struct {
	Def
	// Value is nil if there is none, or if it must not be shown.
	Value  *string
	Source Source
	// Synonyms are all the values on offer, strongest first, each under its own key and in its own unit.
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
	NodeID  int32
	// Static holds the settings that the node was started with.
	Static map[string]string
}

// Topic returns, by key, what applies to a topic that has these settings of its own, and this many
// replicas of each partition. The topic need not exist.
func (r Resolver) Topic(own map[string]string, replicas int) []Entry {
	entries := make([]Entry, 0, len(topicKeys))
	for _, def := range topicKeys {
		var synonyms []Synonym
		if value, set := own[def.Key]; set {
			synonyms = append(synonyms, def.synonym(value, SourceTopic))
		} else if def.hidden {
			continue
		}
		// Like Kafka, leave out a default that only restates the topic key's under a weaker key.
		if offers := r.offers(def.inherits, replicas); len(offers) > 1 || len(def.inherits) == 1 {
			synonyms = append(synonyms, offers...)
		}
		entry := Entry{Def: def, Value: def.Default, Source: SourceDefault, Synonyms: synonyms}
		entry.Dynamic = true
		if len(synonyms) > 0 {
			winner := synonyms[0]
			entry.Value, entry.Source = winner.Value, winner.Source
			for _, key := range def.inherits {
				if key.key == winner.Key && winner.Value != nil {
					entry.Value = new(key.convert(*winner.Value))
				}
			}
		}
		entries = append(entries, entry)
	}
	return entries
}

// Broker returns, by key, the node's defaults for topics. Replicas is the replication factor that a
// new topic would get.
func (r Resolver) Broker(replicas int) []Entry {
	brokerDefs := brokerKeys()
	entries := make([]Entry, 0, len(brokerDefs))
	for _, key := range slices.Sorted(maps.Keys(brokerDefs)) {
		def := brokerDefs[key]
		if !def.TopicDefault() {
			continue
		}
		// What is on offer under another key is listed after this key's own value, but never stands in for it.
		synonyms := r.offers(def.inherits, replicas)
		for len(synonyms) > 0 && synonyms[0].Key != key {
			synonyms = synonyms[1:]
		}
		entries = append(entries, def.entry(synonyms))
	}
	return entries
}

// Cluster returns, by key, the defaults that were set at run time for every broker.
func (r Resolver) Cluster() []Entry {
	var entries []Entry
	for config := range r.Configs.Of(image.ClusterResource()) {
		def, known := Lookup(image.ResourceBroker, config.Key)
		if !known { // a later release wrote it
			def = Def{Key: config.Key, Secret: true}
		}
		entries = append(entries, def.entry([]Synonym{def.synonym(config.Value, SourceCluster)}))
	}
	return entries
}

// StaticEntry describes a key that only a node's own settings can give a value.
func (d Def) StaticEntry(static map[string]string) Entry {
	var synonyms []Synonym
	if value, set := static[d.Key]; set {
		synonyms = append(synonyms, d.synonym(value, SourceStatic))
	}
	if d.Default != nil {
		synonyms = append(synonyms, d.synonym(*d.Default, SourceDefault))
	}
	return d.entry(synonyms)
}

// entry gives the key the first of the values on offer.
func (d Def) entry(synonyms []Synonym) Entry {
	if len(synonyms) == 0 {
		return Entry{Def: d, Source: SourceDefault}
	}
	return Entry{Def: d, Value: synonyms[0].Value, Source: synonyms[0].Source, Synonyms: synonyms}
}

// offers lists the values that some broker keys have, strongest first.
func (r Resolver) offers(keys []brokerKey, replicas int) (synonyms []Synonym) {
	for source := SourceBroker; source <= SourceDefault; source++ {
		for _, key := range keys {
			def := brokerKeys()[key.key]
			if value, set := r.value(def, source, replicas); set {
				synonyms = append(synonyms, def.synonym(value, source))
			}
		}
	}
	return synonyms
}

func (r Resolver) value(def Def, source Source, replicas int) (value string, set bool) {
	switch {
	case source == SourceBroker && !def.clusterWide:
		resource := image.ConfigResource{Type: image.ResourceBroker, Name: strconv.Itoa(int(r.NodeID))}
		config, found := r.Configs.Get(resource, def.Key)
		return config.Value, found
	case source == SourceCluster:
		config, found := r.Configs.Get(image.ClusterResource(), def.Key)
		return config.Value, found
	case source == SourceStatic && def.Key != minISRKey:
		// A static minimum counts only through the cluster's default, which registration makes of it.
		value, set = r.Static[def.Key]
		return value, set
	case source == SourceDefault && def.Key == minISRKey:
		partition := image.Partition{}
		partition.Replicas = image.BrokerListOf(make([]int32, max(replicas, 0))...)
		return strconv.Itoa(image.Empty().MinISR("", partition)), true
	case source == SourceDefault && def.Default != nil:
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
