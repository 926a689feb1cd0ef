package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/records"
)

// settlingInterval is how soon a member is asked back while it waits for partitions. Kafka has it wait a whole
// heartbeat interval, during which nobody reads them.
const settlingInterval = 250 * time.Millisecond

type heartbeat = kmsg.ConsumerGroupHeartbeatRequest

// claimed is the partitions that a member says it has. Nil is no news.
type claimed map[records.Partition]bool

// ConsumerHeartbeat lets a member of the consumer protocol join, stay or leave, and moves it towards its target.
func (m *Machine) ConsumerHeartbeat(client coordination.Client, request *heartbeat) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	if err := m.checkHeartbeat(request); err != nil {
		return nil, err
	}
	g, err := m.consumerGroupFor(request)
	if err != nil {
		return nil, err
	}
	if request.MemberEpoch < joinEpoch {
		return m.leaveConsumers(g, request)
	}
	defer m.save(g)
	c := g.consumer
	var owned claimed
	if request.Topics != nil {
		owned = claimed{}
	}
	for _, t := range request.Topics {
		for _, index := range t.Partitions {
			owned[records.Partition{Topic: t.TopicID, Index: index}] = true
		}
	}
	member, err := m.identify(c, request, owned)
	if err != nil {
		return nil, err
	}
	restarts := member != nil && (member.id != request.MemberID || member.epoch == awayEpoch)
	if member, err = g.admit(member, m.profileOf(member, client, request)); err != nil {
		return nil, err
	}
	if restarts {
		c.restart(member, joinEpoch)
	}

	before, wasRevoking := member.assigned, len(member.revoking) > 0
	if m.converge(c, member, owned); len(member.revoking) == 0 {
		member.deadline = time.Time{}
	} else if !wasRevoking || !maps.Equal(before, member.assigned) {
		member.deadline = m.after(g, member.rebalanceTimeout)
	}
	m.renew(g, member)

	interval := m.timing(g, configdef.GroupHeartbeatKey, m.config.ConsumerHeartbeat)
	if member.waiting {
		interval = min(interval, settlingInterval)
	}
	response := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: new(member.id), MemberEpoch: member.epoch, HeartbeatIntervalMillis: int32(interval.Milliseconds()),
	}
	// A client says everything again after any failure, in which it may have missed an assignment.
	whole := request.RebalanceTimeoutMillis != -1 && (request.SubscribedTopicNames != nil || request.SubscribedTopicRegex != nil) && owned != nil
	if whole || !maps.Equal(before, member.assigned) {
		response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for id, indexes := range byTopic(member.assigned.sorted()) {
			response.Assignment.Topics = append(response.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: id, Partitions: indexes})
		}
	}
	return response, nil
}

func (m *Machine) checkHeartbeat(request *heartbeat) error {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	invalid := func(why string) error { return refuse(kerr.InvalidRequest, "%s", why) }
	switch joins := request.MemberEpoch == joinEpoch; {
	case blank(&request.MemberID) && (request.Version >= 1 || !joins):
		return invalid("the member id is empty")
	case blank(&request.Group), blank(request.InstanceID), blank(request.RackID):
		return invalid("the group id, the instance id or the rack is empty")
	case len(request.MemberID) > machine.MaxNameBytes, len(textOf(request.InstanceID)) > machine.MaxNameBytes:
		return invalid("the member id or the instance id is too long")
	case joins && request.RebalanceTimeoutMillis == -1:
		return invalid("a member that joins must name its rebalance timeout")
	case joins && (request.Topics == nil || len(request.Topics) > 0):
		return invalid("a member that joins must list its partitions, and have none")
	case joins && request.SubscribedTopicNames == nil && request.SubscribedTopicRegex == nil:
		return invalid("a member that joins must name its topics or a regular expression")
	case request.MemberEpoch == awayEpoch && request.InstanceID == nil:
		return invalid("only a static member can leave and keep its place")
	case request.MemberEpoch < awayEpoch:
		return invalid("the member epoch is below -2")
	case request.ServerAssignor != nil && !slices.Contains(m.config.Assignors, *request.ServerAssignor):
		return refuse(kerr.UnsupportedAssignor, "there is no assignor %.100q, only %s", *request.ServerAssignor, strings.Join(m.config.Assignors, " and "))
	case request.SubscribedTopicRegex != nil:
		_, err := coordination.CompileWhole(*request.SubscribedTopicRegex)
		return err
	}
	return nil
}

// consumerGroupFor lets a member that joins create its group, or change its protocol.
func (m *Machine) consumerGroupFor(request *heartbeat) (*group, error) {
	g := m.groups[request.Group]
	switch {
	case g != nil && g.consumer != nil:
		return g, nil
	case request.MemberEpoch != joinEpoch && g == nil:
		return nil, notFound(request.Group)
	case request.MemberEpoch != joinEpoch:
		return nil, notConsumerGroup(g.id)
	}
	if err := m.mayCreate(request.Group); err != nil {
		return nil, err
	}
	g = m.ensure(request.Group)
	return g, m.upgrade(g)
}

func notConsumerGroup(id string) error {
	return refuse(kerr.GroupIDNotFound, "group %.200q uses the classic protocol", id)
}

// identify finds the member that sent a heartbeat, or whose place it takes. It returns nil for a new one.
func (m *Machine) identify(c *consumerGroup, request *heartbeat, owned claimed) (*consumerMember, error) {
	if request.MemberEpoch == joinEpoch {
		member := c.members[request.MemberID]
		if static := c.instances[textOf(request.InstanceID)]; static != nil && request.InstanceID != nil {
			if member = static; static.id != request.MemberID && static.epoch != awayEpoch && !static.classic() {
				return nil, refuse(kerr.UnreleasedInstanceID, "member %.200q still has the instance id %.200q", static.id, *request.InstanceID)
			}
		}
		return member, m.checkConsumerRoom(c, member)
	}
	member, err := c.find(coordination.Member{ID: request.MemberID, InstanceID: request.InstanceID})
	if err != nil || request.MemberEpoch == member.epoch {
		return member, err
	}
	// The answer that raised its epoch may have been lost.
	missed := request.MemberEpoch < member.epoch && request.MemberEpoch == member.previousEpoch && owned != nil
	for p := range owned {
		_, has := member.assigned[p]
		missed = missed && has
	}
	if !missed {
		return nil, refuse(kerr.FencedMemberEpoch, "the member's epoch is %d, not %d; it must give up its partitions and join again",
			member.epoch, request.MemberEpoch)
	}
	return member, nil
}

func (m *Machine) checkConsumerRoom(c *consumerGroup, known *consumerMember) error {
	if known == nil && len(c.members) >= m.config.ConsumerMaxSize {
		return refuse(kerr.GroupMaxSizeReached, "group.consumer.max.size is %d", m.config.ConsumerMaxSize)
	}
	return nil
}

// profileOf takes what a heartbeat leaves out from the member, which may be nil.
func (m *Machine) profileOf(member *consumerMember, client coordination.Client, request *heartbeat) (p profile) {
	if member != nil {
		p = member.profile
	}
	if p.id, p.client, p.protocols, p.session = request.MemberID, clipClient(client), nil, 0; p.id == "" {
		p.id = m.config.NewID()
	}
	p.instance, p.rack = cmp.Or(request.InstanceID, p.instance), cmp.Or(request.RackID, p.rack)
	if request.MemberEpoch == joinEpoch { // it says everything
		p.topics, p.regex, p.assignor = nil, "", ""
	}
	if request.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeout = machine.Millis(max(request.RebalanceTimeoutMillis, 0))
	}
	if request.SubscribedTopicNames != nil {
		p.topics = sortedSet(slices.Clone(request.SubscribedTopicNames))
	}
	p.regex, p.assignor = *cmp.Or(request.SubscribedTopicRegex, &p.regex), *cmp.Or(request.ServerAssignor, &p.assignor)
	return p
}

func (m *Machine) leaveConsumers(g *group, request *heartbeat) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	member, err := g.consumer.find(coordination.Member{ID: request.MemberID, InstanceID: request.InstanceID})
	switch {
	case err != nil:
		return nil, err
	case request.MemberEpoch == awayEpoch:
		g.consumer.restart(member, awayEpoch)
		m.save(g)
	default:
		m.evict(g, member)
	}
	return &kmsg.ConsumerGroupHeartbeatResponse{MemberID: new(member.id), MemberEpoch: request.MemberEpoch}, nil
}

// converge brings the group's target up to date, and takes a member one step towards it. The member keeps its epoch
// until it has let go of all that it must, and is given nothing that another holds.
func (m *Machine) converge(c *consumerGroup, member *consumerMember, owned claimed) {
	if m.refresh(c); c.epoch > c.targetEpoch {
		m.computeTarget(c)
	}
	if member.epoch == c.targetEpoch && !member.waiting && len(member.revoking) == 0 || owned.any(member.revoking) {
		return
	}
	assigned, revoking, waiting := holding{}, maps.Clone(member.assigned), false
	var free []records.Partition
	for _, p := range member.target {
		if epoch, has := member.assigned[p]; has {
			assigned[p] = epoch
			delete(revoking, p)
		} else if !c.heldAgainst(member)(p) {
			free = append(free, p)
		} else {
			waiting = true
		}
	}
	if owned.any(revoking) {
		member.waiting = false
		c.hold(member, assigned, revoking)
		return
	}
	if member.epoch == c.targetEpoch && waiting && len(free)+len(revoking)+len(member.revoking) == 0 {
		return // and nothing is written
	}
	for _, p := range free {
		assigned[p] = c.targetEpoch
	}
	if member.waiting = waiting; member.epoch != c.targetEpoch {
		member.previousEpoch, member.epoch = member.epoch, c.targetEpoch
	}
	c.hold(member, assigned, nil)
}

// any reports whether the member may still have some of these.
func (owned claimed) any(partitions holding) bool {
	for p := range partitions {
		if owned == nil || owned[p] {
			return true
		}
	}
	return false
}
