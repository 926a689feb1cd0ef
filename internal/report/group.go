package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// The protocols by which a group's members share their work.
const (
	ProtocolClassic  = "classic"
	ProtocolConsumer = "consumer"
)

// GroupSummary is what a list shows of a group.
type GroupSummary struct {
	Group    string `json:"group"`
	Protocol string `json:"protocol"`
	// Type is what the members are, such as "consumer" or "connect".
	Type        string `json:"type"`
	State       string `json:"state"`
	Coordinator int32  `json:"coordinator"`
	MemberCount int    `json:"member_count"`
	// Lag is nil if the group has no offset, or the end of a partition in which it has one is not known.
	Lag *int64 `json:"lag"`
}

// Group is a consumer group, of either protocol.
type Group struct {
	GroupSummary
	Assignor string            `json:"assignor"`
	Configs  map[string]string `json:"configs"`
	// Partitions has those with an offset or an owner, in order.
	Partitions []GroupPartition `json:"partitions"`
	Members    []GroupMember    `json:"members"`
}

// GroupPartition is a group's place in a partition. What is not known is nil.
type GroupPartition struct {
	Place
	Committed *int64  `json:"committed"`
	End       *int64  `json:"end"`
	Lag       *int64  `json:"lag"`
	Owner     *string `json:"owner"`
}

// GroupMember is a client in a group.
type GroupMember struct {
	ID         string  `json:"id"`
	Instance   *string `json:"instance"`
	Client     string  `json:"client"`
	Host       string  `json:"host"`
	Partitions []Place `json:"partitions"`
}

// Committed returns the group's offset in a partition, or nil.
func (g *Group) Committed(p Place) *int64 {
	if i, found := slices.BinarySearchFunc(g.Partitions, p, func(have GroupPartition, p Place) int { return have.Compare(p) }); found {
		return g.Partitions[i].Committed
	}
	return nil
}

// Coordinators asks the brokers about groups.
type Coordinators struct {
	Client *kadm.Client
	// Step returns the context of one exchange.
	Step func() (context.Context, context.CancelFunc)
	// Explain words the failure of one, and returns nil for nil.
	Explain func(doing string, err error) error
}

// Describe leaves out the groups that do not exist, and with an error those that it cannot learn of.
func (c Coordinators) Describe(ids []string) (groups []*Group, _ error) {
	found, failure := c.describeMembers(ids)
	ctx, cancel := c.Step()
	defer cancel()
	ids = slices.Sorted(maps.Keys(found))
	fetched := c.Client.FetchManyOffsets(ctx, ids...)
	for _, id := range ids {
		if err := cmp.Or(fetched[id].Err, fetched[id].Fetched.Error()); err != nil {
			failure = cmp.Or(failure, c.Explain(fmt.Sprintf("reading the offsets of group %q", id), err))
			continue
		}
		found[id].setPartitions(fetched[id].Fetched)
		groups = append(groups, found[id])
	}
	return groups, failure
}

// describeMembers asks in both protocols, each of which denies the groups of the other.
func (c Coordinators) describeMembers(ids []string) (map[string]*Group, error) {
	ctx, cancel := c.Step()
	defer cancel()
	found, others := map[string]*Group{}, []string{}
	classic, failure := c.Client.DescribeGroups(ctx, ids...)
	for id, d := range classic {
		if errors.Is(d.Err, kerr.GroupIDNotFound) || d.Err == nil && d.State == "Dead" {
			others = append(others, id)
		} else if failure = cmp.Or(failure, d.Err); d.Err == nil {
			found[id] = fromClassic(d)
		}
	}
	if len(others) > 0 { // or else it would describe all
		consumers, err := c.Client.DescribeConsumerGroups(ctx, others...)
		failure = cmp.Or(failure, err)
		for id, d := range consumers {
			if d.Err == nil {
				found[id] = fromConsumer(d)
			} else if !errors.Is(d.Err, kerr.GroupIDNotFound) {
				failure = cmp.Or(failure, d.Err)
			}
		}
	}
	return found, c.Explain("asking a group's coordinator", failure)
}

func fromClassic(d kadm.DescribedGroup) *Group {
	g := &Group{
		GroupSummary: GroupSummary{d.Group, ProtocolClassic, d.ProtocolType, d.State, d.Coordinator.NodeID, len(d.Members), nil},
		Assignor:     d.Protocol, Members: []GroupMember{},
	}
	for _, m := range d.Members {
		alone := kadm.DescribedGroup{Members: []kadm.DescribedGroupMember{m}}
		g.Members = append(g.Members, GroupMember{m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, PlacesOf(alone.AssignedPartitions())})
	}
	return g
}

func fromConsumer(d kadm.DescribedConsumerGroup) *Group {
	g := &Group{
		GroupSummary: GroupSummary{d.Group, ProtocolConsumer, "consumer", d.State, d.Coordinator.NodeID, len(d.Members), nil},
		Assignor:     d.AssignorName, Members: []GroupMember{},
	}
	for _, m := range d.Members {
		g.Members = append(g.Members, GroupMember{m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, PlacesOf(m.Assignment)})
	}
	return g
}

func (g *Group) setPartitions(offsets kadm.OffsetResponses) {
	partitions := map[Place]GroupPartition{}
	offsets.Each(func(o kadm.OffsetResponse) {
		if at := (Place{o.Topic, o.Partition}); o.At >= 0 {
			partitions[at] = GroupPartition{Place: at, Committed: &o.At}
		}
	})
	for _, m := range g.Members {
		for _, at := range m.Partitions {
			partitions[at] = GroupPartition{Place: at, Committed: partitions[at].Committed, Owner: &m.ID}
		}
	}
	g.Partitions = slices.AppendSeq([]GroupPartition{}, maps.Values(partitions))
	slices.SortFunc(g.Partitions, func(a, b GroupPartition) int { return a.Compare(b.Place) })
}

// MeasureLag fills in the ends and the lags that it can. It returns, in order, the partitions whose end no leader told.
func MeasureLag(ctx context.Context, client *kadm.Client, groups []*Group) []Place {
	topics := map[string]bool{}
	for _, g := range groups {
		for _, p := range g.Partitions {
			topics[p.Topic] = true
		}
	}
	if len(topics) == 0 { // which would ask about all
		return nil
	}
	ends, _ := client.ListEndOffsets(ctx, slices.Collect(maps.Keys(topics))...) // what failed is missing
	unknown := map[Place]bool{}
	for _, g := range groups {
		total, counted, whole := int64(0), false, true
		for i := range g.Partitions {
			p := &g.Partitions[i]
			if end, found := ends.Lookup(p.Topic, p.Partition); !found || end.Err != nil {
				unknown[p.Place], whole = true, whole && p.Committed == nil
			} else if p.End = &end.Offset; p.Committed != nil {
				p.Lag = new(max(end.Offset-*p.Committed, 0))
				total, counted = total+*p.Lag, true
			}
		}
		if counted && whole {
			g.Lag = &total
		}
	}
	return slices.SortedFunc(maps.Keys(unknown), Place.Compare)
}
