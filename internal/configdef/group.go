package configdef

import (
	"fmt"
	"slices"

	"github.com/balsa/balsa/image"
)

// The settings of a group that has the consumer protocol.
const (
	GroupSessionKey   = "consumer.session.timeout.ms"
	GroupHeartbeatKey = "consumer.heartbeat.interval.ms"
)

// groupKeys take their defaults from the broker keys that have "group." before their names.
var groupKeys = []Def{
	{Key: GroupHeartbeatKey, Type: Int, Dynamic: true, rule: atLeast(1),
		Doc: "How often a member of the consumer protocol is asked to send a heartbeat."},
	{Key: GroupSessionKey, Type: Int, Dynamic: true, rule: atLeast(1),
		Doc: "How long a member of the consumer protocol may be silent before it is removed."},
}

func lookupGroup(key string) (Def, bool) {
	if i := slices.IndexFunc(groupKeys, func(d Def) bool { return d.Key == key }); i >= 0 {
		return groupKeys[i], true
	}
	return Def{}, false
}

func notGroupKey(key string) error {
	return fmt.Errorf("%.100q is not a group setting in balsa, which has no share or streams groups and computes assignments at once: "+
		"a group takes %s and %s", key, GroupSessionKey, GroupHeartbeatKey)
}

// Group returns, by key, what applies to a group, which need not exist.
func (r Resolver) Group(id string) (entries []Entry) {
	for _, def := range groupKeys {
		offers := r.offers([]string{"group." + def.Key}, 0)
		if own, set := r.Configs.Get(image.ConfigResource{Type: image.ResourceGroup, Name: id}, def.Key); set {
			offers = slices.Insert(offers, 0, def.synonym(own.Value, SourceGroup))
		}
		entries = append(entries, def.entry(offers))
	}
	return entries
}
