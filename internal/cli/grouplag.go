package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/topicname"
)

const (
	// The protocols by which a group's members share their work.
	protocolClassic  = "classic"
	protocolConsumer = "consumer"
	// adminPage is how many groups, transactions or partitions one request asks about.
	adminPage = 5000
)

type groupSummary struct {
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

type groupDescription struct {
	groupSummary
	Assignor string            `json:"assignor"`
	Configs  map[string]string `json:"configs"`
	// Partitions has those with an offset or an owner, in order.
	Partitions []groupPartition `json:"partitions"`
	Members    []groupMember    `json:"members"`
}

type groupPartition struct {
	topicPartition
	Committed *int64  `json:"committed"`
	End       *int64  `json:"end"`
	Lag       *int64  `json:"lag"`
	Owner     *string `json:"owner"`
}

type groupMember struct {
	ID         string           `json:"id"`
	Instance   *string          `json:"instance"`
	Client     string           `json:"client"`
	Host       string           `json:"host"`
	Partitions []topicPartition `json:"partitions"`
}

func (g *groupDescription) committed(p topicPartition) *int64 {
	if i, found := slices.BinarySearchFunc(g.Partitions, p, func(have groupPartition, p topicPartition) int { return have.compare(p) }); found {
		return g.Partitions[i].Committed
	}
	return nil
}

// allGroups returns the groups that it can learn of, with their lag, and an error if there may be others.
func (a *admin) allGroups() (groups []*groupDescription, incomplete error) {
	_, incomplete = a.coordinatorTerms(topicname.Offsets)
	ctx, cancel := a.step()
	listed, err := a.kadm.ListGroups(ctx)
	cancel()
	incomplete = cmp.Or(incomplete, a.brokers.explain("listing the groups", err))
	for ids := range slices.Chunk(listed.Groups(), adminPage) {
		page, err := a.describeGroups(ids)
		groups, incomplete = append(groups, page...), cmp.Or(incomplete, err)
	}
	if a.measureLag(groups); incomplete != nil {
		return groups, fmt.Errorf("groups may be missing: %w", incomplete)
	}
	return groups, nil
}

func (a *admin) existingGroup(id string) (*groupDescription, error) {
	groups, err := a.describeGroups([]string{id})
	if len(groups) == 0 {
		return nil, cmp.Or(err, unknownGroup(id))
	}
	return groups[0], nil
}

// describeGroups leaves out the groups that do not exist, and with an error those that it cannot learn of.
func (a *admin) describeGroups(ids []string) (groups []*groupDescription, _ error) {
	found, failure := a.describeMembers(ids)
	ctx, cancel := a.step()
	defer cancel()
	ids = slices.Sorted(maps.Keys(found))
	fetched := a.kadm.FetchManyOffsets(ctx, ids...)
	for _, id := range ids {
		if err := cmp.Or(fetched[id].Err, fetched[id].Fetched.Error()); err != nil {
			failure = cmp.Or(failure, a.brokers.explain(fmt.Sprintf("reading the offsets of group %q", id), err))
			continue
		}
		found[id].setPartitions(fetched[id].Fetched)
		groups = append(groups, found[id])
	}
	return groups, failure
}

// describeMembers asks in both protocols, each of which denies the groups of the other.
func (a *admin) describeMembers(ids []string) (map[string]*groupDescription, error) {
	ctx, cancel := a.step()
	defer cancel()
	found, others := map[string]*groupDescription{}, []string{}
	classic, failure := a.kadm.DescribeGroups(ctx, ids...)
	for id, d := range classic {
		if errors.Is(d.Err, kerr.GroupIDNotFound) || d.Err == nil && d.State == "Dead" {
			others = append(others, id)
		} else if failure = cmp.Or(failure, d.Err); d.Err == nil {
			found[id] = fromClassic(d)
		}
	}
	if len(others) > 0 { // or else it would describe all
		consumers, err := a.kadm.DescribeConsumerGroups(ctx, others...)
		failure = cmp.Or(failure, err)
		for id, d := range consumers {
			if d.Err == nil {
				found[id] = fromConsumer(d)
			} else if !errors.Is(d.Err, kerr.GroupIDNotFound) {
				failure = cmp.Or(failure, d.Err)
			}
		}
	}
	return found, a.brokers.explain("asking a group's coordinator", failure)
}

func fromClassic(d kadm.DescribedGroup) *groupDescription {
	g := &groupDescription{
		groupSummary: groupSummary{d.Group, protocolClassic, d.ProtocolType, d.State, d.Coordinator.NodeID, len(d.Members), nil},
		Assignor:     d.Protocol, Members: []groupMember{},
	}
	for _, m := range d.Members {
		alone := kadm.DescribedGroup{Members: []kadm.DescribedGroupMember{m}}
		g.Members = append(g.Members, groupMember{m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, placesOf(alone.AssignedPartitions())})
	}
	return g
}

func fromConsumer(d kadm.DescribedConsumerGroup) *groupDescription {
	g := &groupDescription{
		groupSummary: groupSummary{d.Group, protocolConsumer, "consumer", d.State, d.Coordinator.NodeID, len(d.Members), nil},
		Assignor:     d.AssignorName, Members: []groupMember{},
	}
	for _, m := range d.Members {
		g.Members = append(g.Members, groupMember{m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, placesOf(m.Assignment)})
	}
	return g
}

func (g *groupDescription) setPartitions(offsets kadm.OffsetResponses) {
	partitions := map[topicPartition]groupPartition{}
	offsets.Each(func(o kadm.OffsetResponse) {
		if at := (topicPartition{o.Topic, o.Partition}); o.At >= 0 {
			partitions[at] = groupPartition{topicPartition: at, Committed: &o.At}
		}
	})
	for _, m := range g.Members {
		for _, at := range m.Partitions {
			partitions[at] = groupPartition{topicPartition: at, Committed: partitions[at].Committed, Owner: &m.ID}
		}
	}
	g.Partitions = slices.AppendSeq([]groupPartition{}, maps.Values(partitions))
	slices.SortFunc(g.Partitions, func(a, b groupPartition) int { return a.compare(b.topicPartition) })
}

// measureLag fills in the ends and the lags that it can, and warns of the rest.
func (a *admin) measureLag(groups []*groupDescription) {
	topics := map[string]bool{}
	for _, g := range groups {
		for _, p := range g.Partitions {
			topics[p.Topic] = true
		}
	}
	if len(topics) == 0 { // which would ask about all
		return
	}
	ctx, cancel := a.step()
	defer cancel()
	ends, _ := a.kadm.ListEndOffsets(ctx, slices.Collect(maps.Keys(topics))...) // what failed is missing
	unknown := map[topicPartition]bool{}
	for _, g := range groups {
		total, counted, whole := int64(0), false, true
		for i := range g.Partitions {
			p := &g.Partitions[i]
			if end, found := ends.Lookup(p.Topic, p.Partition); !found || end.Err != nil {
				unknown[p.topicPartition], whole = true, whole && p.Committed == nil
			} else if p.End = &end.Offset; p.Committed != nil {
				p.Lag = new(max(end.Offset-*p.Committed, 0))
				total, counted = total+*p.Lag, true
			}
		}
		if counted && whole {
			g.Lag = &total
		}
	}
	if len(unknown) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Keys(unknown)), topicPartition.compare)
		warn(a.command, fmt.Errorf(`no leader told the end of %s, such as %q, so some lag is not known; see "balsa partition status --troubled"`,
			count(len(unknown), "partition"), first))
	}
}
