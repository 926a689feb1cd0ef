package group

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"slices"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

// share is a member's part while a target is computed.
type share struct {
	member *consumerMember
	// rank breaks ties, and load counts its partitions.
	rank, load int
}

// division is one topic's partitions, and who may have them.
type division struct {
	id          metadatapb.UUID
	subscribers []*share
	// owners is by index.
	owners []*share
}

// assignor returns the one that most members ask for, or else the first that is configured.
func (m *Machine) assignor(c *consumerGroup) string {
	votes := map[string]int{}
	for _, member := range c.members {
		votes[member.assignor]++
	}
	return slices.MaxFunc(m.config.Assignors, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}

func (m *Machine) computeTarget(c *consumerGroup) {
	// A static member keeps its rank, and so its range, through a restart.
	members := c.sorted()
	slices.SortStableFunc(members, func(a, b *consumerMember) int {
		if a.instance == nil || b.instance == nil {
			return cmp.Compare(min(len(textOf(b.instance)), 1), min(len(textOf(a.instance)), 1))
		}
		return cmp.Compare(*a.instance, *b.instance)
	})
	byID := map[metadatapb.UUID]*division{}
	for rank, member := range members {
		s := &share{member: member, rank: rank}
		for _, name := range m.topicsOf(c, &member.profile) {
			if t, exists := c.topics[name]; exists {
				if byID[t.id] == nil {
					byID[t.id] = &division{id: t.id, owners: make([]*share, t.partitions)}
				}
				byID[t.id].subscribers = append(byID[t.id].subscribers, s)
			}
		}
		for _, p := range member.target {
			if d := byID[p.Topic]; d != nil && d.subscribers[len(d.subscribers)-1] == s && int(p.Index) < len(d.owners) && d.owners[p.Index] == nil {
				d.give(int(p.Index), s)
			}
		}
	}
	divisions := slices.SortedFunc(maps.Values(byID), func(a, b *division) int { return a.id.Compare(b.id) })
	if m.assignor(c) == config.RangeAssignor {
		assignRanges(divisions)
	} else {
		assignUniformly(slices.Clone(divisions), len(members))
	}

	targets := map[*consumerMember][]records.Partition{}
	for _, d := range divisions {
		for index, owner := range d.owners {
			targets[owner.member] = append(targets[owner.member], records.Partition{Topic: d.id, Index: int32(index)})
		}
	}
	for _, member := range members {
		if !slices.Equal(member.target, targets[member]) {
			member.target, c.changed[member.id] = targets[member], true
		}
	}
	c.targetEpoch = c.epoch
}

func (d *division) give(index int, to *share) {
	if from := d.owners[index]; from != nil {
		from.load--
	}
	d.owners[index] = to
	to.load++
}

// assignRanges cuts each topic into runs, so that topics of equal size and subscribers are divided alike.
func assignRanges(divisions []*division) {
	for _, d := range divisions {
		each, extra, next := len(d.owners)/len(d.subscribers), len(d.owners)%len(d.subscribers), 0
		for i, s := range d.subscribers {
			for range each + min(max(extra-i, 0), 1) {
				d.give(next, s)
				next++
			}
		}
	}
}

// assignUniformly leaves no partition with a member that has two more than another subscriber of its topic. If all
// subscribe alike, it moves as few as that allows.
func assignUniformly(divisions []*division, members int) {
	slices.SortStableFunc(divisions, func(a, b *division) int { return cmp.Compare(len(a.subscribers), len(b.subscribers)) })
	total := 0
	for _, d := range divisions {
		total += len(d.owners)
		d.level(func(owner, _ *share) bool { return owner == nil })
	}
	// Those above the average give first, or others would give what they later get back.
	for floor, moved := (total+members-1)/max(members, 1), true; moved || floor >= 0; floor = min(floor, 1) - 1 {
		moved = false
		for _, d := range divisions {
			moved = d.level(func(owner, least *share) bool { return owner.load > max(floor, least.load+1) }) || moved
		}
	}
}

// level offers each partition, the last first, to the subscriber that has the fewest. It reports whether any moved.
func (d *division) level(moves func(owner, least *share) bool) (moved bool) {
	queue := lightestFirst(slices.Clone(d.subscribers))
	heap.Init(&queue)
	// One that gives keeps its place in the queue, and may then be lighter than it looks. The next round sees that.
	for index, owner := range slices.Backward(d.owners) {
		if moves(owner, queue[0]) {
			d.give(index, queue[0])
			heap.Fix(&queue, 0)
			moved = true
		}
	}
	return moved
}

// lightestFirst is a heap that never changes its length.
type lightestFirst []*share

func (q lightestFirst) Len() int      { return len(q) }
func (q lightestFirst) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q lightestFirst) Push(any)      {}
func (q lightestFirst) Pop() any      { return nil }
func (q lightestFirst) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(q[i].load, q[j].load), cmp.Compare(q[i].rank, q[j].rank)) < 0
}

func (h holding) sorted() []records.Partition {
	return slices.SortedFunc(maps.Keys(h), records.Partition.Compare)
}

// byTopic yields the indexes of each topic among partitions that are in order.
func byTopic(partitions []records.Partition) iter.Seq2[metadatapb.UUID, []int32] {
	return func(yield func(metadatapb.UUID, []int32) bool) {
		var indexes []int32
		for i, p := range partitions {
			if indexes = append(indexes, p.Index); i+1 < len(partitions) && partitions[i+1].Topic == p.Topic {
				continue
			}
			if !yield(p.Topic, indexes) {
				return
			}
			indexes = nil
		}
	}
}
