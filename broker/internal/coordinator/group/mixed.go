package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

// A classic member of a group of the consumer protocol never leads and never waits. Its join is its step towards the
// target, its generation is its epoch, and its heartbeat tells it to join whenever there is a step to take.

func (m *Machine) joinMixed(g *group, j join) (err error) {
	c := g.consumer
	p, subscription, readable := j.member.profile()
	if _, shared := c.support.shared(p.protocols, c.classics); !shared || !readable || j.ProtocolType != consumerType {
		return errNoSharedProtocol
	}
	member := c.members[j.MemberID]
	if j.InstanceID != nil && j.MemberID == "" {
		member = c.instances[*j.InstanceID]
	} else if j.InstanceID != nil {
		member, err = c.find(coordination.Member{ID: j.MemberID, InstanceID: j.InstanceID})
	}
	if err == nil {
		err = m.checkConsumerRoom(c, member)
	}
	if err != nil {
		return err
	} else if j.mustAskForID() {
		j.reply(failedJoin(p.id, kerr.MemberIDRequired.Code))
		return nil
	}

	restarts := member != nil && member.id != p.id
	if member, err = g.admit(member, p); err != nil {
		return err
	}
	if restarts {
		c.restart(member, joinEpoch)
	}
	if m.mayDowngrade(c) { // it has taken the place of the last that was not classic
		m.downgrade(g)
		m.awaitJoin(g, g.classic.members[p.id], j.reply, "its last member of the consumer protocol has been replaced")
		return nil
	}
	owned := claimed{}
	for _, t := range subscription.OwnedPartitions {
		maps.Copy(owned, m.partitionsOf(t.Topic, t.Partitions))
	}
	m.converge(c, member, owned)
	m.renew(g, member)
	member.deadline = m.after(g, max(member.rebalanceTimeout, leastJoinWait))
	m.save(g)
	j.reply(&kmsg.JoinGroupResponse{Generation: member.epoch, ProtocolType: new(consumerType), Protocol: new(p.protocols[0].Name), MemberID: p.id})
	return nil
}

// currentClassic finds a classic member of the current generation.
func (c *consumerGroup) currentClassic(who coordination.Member) (*consumerMember, error) {
	member, err := c.find(who)
	switch {
	case err != nil:
		return nil, err
	case !member.classic():
		return nil, unknownMember(who.ID)
	case who.Generation != member.epoch:
		return nil, illegalGeneration(who.Generation, member.epoch)
	}
	return member, nil
}

func (m *Machine) syncMixed(g *group, who coordination.Member, request *kmsg.SyncGroupRequest, reply SyncReply) error {
	c := g.consumer
	member, err := c.currentClassic(who)
	switch {
	case err != nil:
		return err
	case request.ProtocolType != nil && *request.ProtocolType != consumerType,
		request.Protocol != nil && !slices.ContainsFunc(member.protocols, func(p protocol) bool { return p.Name == *request.Protocol }):
		return errNoSharedProtocol
	case member.epoch < c.targetEpoch && len(member.revoking) == 0:
		return errRebalancing
	}
	m.renew(g, member)
	member.deadline = time.Time{}
	reply(&kmsg.SyncGroupResponse{ProtocolType: request.ProtocolType, Protocol: request.Protocol, MemberAssignment: m.classicAssignment(member)})
	return nil
}

func (m *Machine) heartbeatMixed(g *group, who coordination.Member) error {
	c := g.consumer
	member, err := c.currentClassic(who)
	if err != nil {
		return err
	}
	m.renew(g, member)
	m.refresh(c)
	m.save(g)
	released := member.waiting && !slices.ContainsFunc(member.target, c.heldAgainst(member))
	if member.epoch == c.epoch && len(member.revoking) == 0 && !released {
		return nil
	}
	if member.deadline.IsZero() {
		member.deadline = m.after(g, max(member.rebalanceTimeout, leastJoinWait))
	}
	return errRebalancing
}

func (m *Machine) leaveMixed(g *group, leaving []coordination.Member) []error {
	c, results := g.consumer, make([]error, len(leaving))
	var gone []*consumerMember
	seen := map[*consumerMember]bool{}
	for i, who := range leaving {
		if member := c.instances[textOf(who.InstanceID)]; who.ID == "" && member != nil {
			who.ID = member.id
		}
		var member *consumerMember
		if member, results[i] = c.find(who); member != nil && !seen[member] {
			seen[member], gone = true, append(gone, member)
		}
	}
	if len(gone) > 0 {
		m.evict(g, gone...)
	}
	return results
}
