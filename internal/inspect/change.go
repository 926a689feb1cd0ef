package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/proto/metadatapb"
)

// change is what happened to the thing at one path. A setting counts as a thing below its resource.
type change struct {
	path string
	// old is nil if the thing was created, and new if it was deleted.
	old, new []field
}

// settingField is the only field of a setting or a quota.
const settingField = "value"

// aclFolder holds the only things that are nothing but their fields.
const aclFolder = "/acls"

// scope is a path, and stands for everything at and below it.
type scope string

func scopeOf(given string) scope { return scope(strings.TrimSuffix(path.Clean("/"+given), "/")) }

// check refuses a scope in which nothing can ever change.
func (s scope) check() error {
	top, _, _ := strings.Cut(strings.TrimPrefix(string(s), "/"), "/")
	if top == "provenance" {
		return errors.New(`/provenance changes with every batch; "log" lists those`)
	}
	_, err := View{Image: image.Empty()}.Root().Find("/" + top)
	return err
}

func (s scope) holds(path string) bool {
	return path == string(s) || strings.HasPrefix(path, string(s)+"/")
}

// changesIn lists what a delta did within a scope. After is the image that it led to.
//
// A topic's scope takes in its settings. Its creation and its deletion stand for those of its partitions,
// unless the scope is one of them.
func changesIn(s scope, d *delta.MetadataDelta, after *image.MetadataImage) []change {
	return firstChangesIn(s, d, after, math.MaxInt)
}

// firstChangesIn is changesIn up to a number, after which it spends nothing on further partitions.
func firstChangesIn(s scope, d *delta.MetadataDelta, after *image.MetadataImage, most int) (all []change) {
	full := func() bool { return len(all) >= most }
	add := func(c change) {
		if full() {
			return
		}
		if s.holds(c.path) || strings.HasPrefix(c.path, "/configs/topic/") && s != "/topics" &&
			s.holds("/topics/"+path.Base(path.Dir(c.path))) {
			all = append(all, c)
		}
	}
	addEach(add, "/features", slices.DeleteFunc(d.Features(), func(c delta.Change[image.Feature]) bool {
		return ownFeature(after, cmp.Or(c.New, c.Old).Name)
	}), feature)
	if was, is := d.Base().Cluster().Identity().ID, after.Cluster().Identity().ID; was != is {
		c := change{path: "/cluster", new: []field{{"id", is}}}
		if was != "" {
			c.old = []field{{"id", was}}
		}
		add(c)
	}
	if was, is := recoveryFields(d.Base()), recoveryFields(after); !reflect.DeepEqual(was, is) {
		add(change{"/cluster/recovery", was, is})
	}
	addEach(add, "/cluster/brokers", d.Cluster().Brokers, broker)
	addEach(add, "/cluster/controllers", d.Cluster().Controllers, controller)
	topics := d.Topics()
	slices.SortFunc(topics.Deleted, func(a, b *image.TopicImage) int { return cmp.Compare(a.Name(), b.Name()) })
	for _, deleted := range topics.Deleted {
		addTopic(add, full, s, d.Base(), after, delta.TopicDelta{Old: deleted})
	}
	slices.SortFunc(topics.Changed, func(a, b delta.TopicDelta) int { return cmp.Compare(a.New.Name(), b.New.Name()) })
	for _, changed := range topics.Changed {
		addTopic(add, full, s, d.Base(), after, changed)
	}
	for _, c := range d.Configs() {
		if c.Old != nil && c.New != nil && sameSecret(c.Old.SecretID, c.New.SecretID) {
			continue
		}
		resource := cmp.Or(c.New, c.Old).Resource
		addEach(add, "/configs/"+resource.Type.String()+"/"+escape(cmp.Or(resource.Name, defaultName)), []delta.Change[image.Config]{c},
			func(config image.Config) (string, Entry) {
				return config.Key, leaf(field{settingField, settings([]image.Config{config}).fields[0].value})
			})
	}
	for _, c := range d.ClientQuotas() {
		addEach(add, "/quotas/"+escape(quotaEntity(*cmp.Or(c.New, c.Old))), []delta.Change[image.ClientQuota]{c},
			func(q image.ClientQuota) (string, Entry) { return q.Key, leaf(field{settingField, q.Value}) })
	}
	if was, is := d.Base().ProducerIDs().Next(), after.ProducerIDs().Next(); was != is {
		add(change{"/producer-ids", []field{{"next", was}}, []field{{"next", is}}})
	}
	addEach(add, aclFolder, d.ACLs(), acl)
	for _, c := range d.SCRAM() {
		if c.Old != nil && c.New != nil && sameSecret(c.Old.SecretID, c.New.SecretID) && c.Old.Iterations == c.New.Iterations {
			continue
		}
		addEach(add, "/scram/"+escape(cmp.Or(c.New, c.Old).User), []delta.Change[image.SCRAMCredential]{c}, credential)
	}
	addEach(add, "/tokens", d.DelegationTokens(), token)
	addFunctions(add, d.Functions())
	return all
}

// sameSecret goes by the ids, since only an image from a directory has the secrets themselves.
func sameSecret(a, b metadatapb.UUID) bool { return a == b && !a.IsZero() }

func addEach[V any](add func(change), folder string, changes []delta.Change[V], describe func(V) (string, Entry)) {
	for _, entity := range changes {
		var c change
		var name string
		var entry Entry
		if entity.Old != nil {
			name, entry = describe(*entity.Old)
			c.old = entry.fields
		}
		if entity.New != nil {
			name, entry = describe(*entity.New)
			c.new = entry.fields
		}
		c.path = folder + "/" + escape(name)
		add(c)
	}
}

// addTopic takes a delta whose New is nil for a deletion.
func addTopic(add func(change), full func() bool, s scope, before, after *image.MetadataImage, t delta.TopicDelta) {
	name := cmp.Or(t.New, t.Old).Name()
	whole := change{path: "/topics/" + name}
	if t.Old != nil {
		_, entry := topic(before, t.Old)
		whole.old = entry.fields
	}
	if t.New != nil {
		_, entry := topic(after, t.New)
		whole.new = entry.fields
	}
	if !reflect.DeepEqual(whole.old, whole.new) {
		add(whole)
	}

	addPartition := func(index int32) {
		c := change{path: whole.path + "/" + strconv.Itoa(int(index))}
		var old, next image.Partition
		var existed, exists bool
		if old, existed = t.Before(index); existed {
			c.old = partition(before, name, index, old).fields
		}
		if t.New != nil {
			if next, exists = t.New.Partition(index); exists {
				c.new = partition(after, name, index, next).fields
			}
		}
		if existed != exists || old != next {
			add(c)
		}
	}
	switch index, err := strconv.ParseInt(strings.TrimPrefix(string(s), whole.path+"/"), 10, 32); {
	case err == nil:
		addPartition(int32(index))
	case s.holds(whole.path) && t.Old != nil && t.New != nil:
		for index := range t.Partitions() {
			if full() {
				return
			}
			addPartition(index)
		}
	}
}

func (c change) kind() string {
	switch {
	case c.old == nil:
		return "created"
	case c.new == nil:
		return "deleted"
	}
	return "changed"
}

// bookkeeping names the fields that change with others, and are left out of a line that has those.
var bookkeeping = []string{"leader_epoch", "partition_epoch", "incarnation", "revision", "run", "former_parallelisms"}

// text describes the change in a few words, such as "leader 2 -> 3".
func (c change) text() string {
	switch {
	case c.new == nil && path.Dir(c.path) == aclFolder: // whose path says nothing
		return "deleted " + pairs(Entry{Path: c.path, fields: c.old}.summary())
	case c.new == nil:
		return "deleted"
	case c.old == nil && c.new[0].name == settingField:
		return "set to " + table.Text(c.new[0].value)
	case c.old == nil:
		return "created " + pairs(Entry{Path: c.path, fields: c.new}.summary())
	}
	var telling, rest []string
	for i, f := range c.new {
		if reflect.DeepEqual(c.old[i].value, f.value) {
			continue
		}
		words := fmt.Sprintf("%s %s -> %s", f.name, table.Text(c.old[i].value), table.Text(f.value))
		if slices.Contains(bookkeeping, f.name) {
			rest = append(rest, words)
		} else {
			telling = append(telling, words)
		}
	}
	return cmp.Or(strings.Join(telling, ", "), strings.Join(rest, ", "), "has a new secret")
}

// writeJSON writes the change as members of an object.
func (c change) writeJSON(j *jsonWriter) {
	j.members(field{"path", c.path}, field{"change", c.kind()})
	for i, fields := range [][]field{c.old, c.new} {
		if j.key([]string{"old", "new"}[i]); fields == nil {
			j.value(nil)
			continue
		}
		j.open('{')
		j.members(fields...)
		j.close('}')
	}
}
