package group

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const (
	// maxPatterns bounds the different regular expressions of one group.
	maxPatterns = 100
	// restPerTopic is how long, for each topic in the cluster, a regular expression is left alone after a search.
	restPerTopic = 100 * time.Microsecond
)

// subscriptions is what the members of a consumer group subscribe to, together.
type subscriptions struct {
	// named counts the members that name each topic.
	named    map[string]int
	patterns map[string]*pattern
	// topics has, by name, those of them that exist. It is as of the metadata at a position, unless it is stale.
	topics map[string]topic
	asOf   raftlog.Position
	stale  bool
}

type topic struct {
	id         metadatapb.UUID
	partitions int32
}

type pattern struct {
	members  int
	compiled *regexp.Regexp
	// matches is in order.
	matches   []string
	asOf      raftlog.Position
	restUntil time.Time
}

func newSubscriptions() subscriptions {
	return subscriptions{named: map[string]int{}, patterns: map[string]*pattern{}, stale: true}
}

func (s *subscriptions) subscribe(p *profile, n int) {
	s.stale = true
	for _, name := range p.topics {
		if s.named[name] += n; s.named[name] == 0 {
			delete(s.named, name)
		}
	}
	if p.regex == "" {
		return
	}
	if s.patterns[p.regex] == nil {
		compiled, _ := coordination.CompileWhole(p.regex) // it was checked when it came
		s.patterns[p.regex] = &pattern{compiled: compiled}
	}
	s.patterns[p.regex].members += n
}

// refresh looks at the topics if they may have changed, and raises the group's epoch if they have.
func (m *Machine) refresh(c *consumerGroup) {
	all, position := m.Image.Topics(), m.Image.Provenance().Position
	for regex, p := range c.patterns {
		if p.members == 0 {
			delete(c.patterns, regex)
		} else if p.compiled != nil && (p.restUntil.IsZero() || p.asOf != position && m.Passed(p.restUntil)) {
			p.matches, p.asOf, p.restUntil, c.stale = nil, position, m.Now.Add(time.Duration(all.Len())*restPerTopic), true
			for t := range all.All() {
				if p.compiled.MatchString(t.Name()) {
					p.matches = append(p.matches, t.Name())
				}
			}
		}
	}
	if !c.stale && c.asOf == position {
		return
	}
	c.topics, c.asOf, c.stale = map[string]topic{}, position, false
	var hash uint64
	find := func(name string) {
		if _, seen := c.topics[name]; !seen {
			if t := all.ByName(name); t != nil {
				id := t.ID()
				c.topics[name] = topic{id, t.PartitionCount()}
				hash += xxhash.Sum64(binary.BigEndian.AppendUint32(id[:], uint32(t.PartitionCount())))
			}
		}
	}
	for name := range c.named {
		find(name)
	}
	for _, p := range c.patterns {
		for _, name := range p.matches {
			find(name)
		}
	}
	if m.config.Policy.Enforce && len(c.patterns) > 0 { // any change of the rules may change what those find
		hash += m.Image.ACLs().Sum()
	}
	if hash != c.topicsHash {
		c.topicsHash, c.epoch = hash, max(c.epoch, c.stored.epoch+1)
	}
}

// topicsOf returns, in order, the names of the topics that a member subscribes to. Some may not exist. Its regular
// expression finds only those that it may describe.
func (m *Machine) topicsOf(c *consumerGroup, p *profile) []string {
	if p.regex == "" {
		return p.topics
	}
	access := m.config.Policy.For(m.Image, p.client.Principal, strings.TrimPrefix(p.client.Host, "/"))
	found := slices.DeleteFunc(slices.Clone(c.patterns[p.regex].matches), func(name string) bool { return !access.May(acl.Describe, acl.Topic(name)) })
	return sortedSet(append(found, p.topics...))
}

// covers reports whether some member subscribes to a topic.
func (s *subscriptions) covers(name string) bool {
	for _, p := range s.patterns {
		if p.members > 0 && p.compiled != nil && p.compiled.MatchString(name) {
			return true
		}
	}
	return s.named[name] > 0
}

// sortedSet changes the slice.
func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// subscribedTopics reads what every version of a classic consumer's metadata begins with.
func subscribedTopics(metadata []byte) ([]string, bool) {
	var subscription kmsg.ConsumerMemberMetadata
	if len(metadata) < 2 || subscription.ReadFrom(slices.Concat([]byte{0, 0}, metadata[2:])) != nil {
		return nil, false
	}
	return subscription.Topics, true
}

// readSubscription reads all of a classic consumer's metadata.
func readSubscription(metadata []byte) (subscription kmsg.ConsumerMemberMetadata, readable bool) {
	if subscription.ReadFrom(metadata) != nil || subscription.Version < 0 {
		return subscription, false
	}
	for i, name := range subscription.Topics {
		subscription.Topics[i] = strings.ToValidUTF8(name, "?")
	}
	if subscription.Topics = sortedSet(subscription.Topics); subscription.Rack != nil {
		subscription.Rack = new(strings.ToValidUTF8(*subscription.Rack, "?"))
	}
	return subscription, true
}
