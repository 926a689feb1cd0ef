package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

// leastJoinWait keeps a group whose members have no rebalance timeout from being looked at without a pause.
const leastJoinWait = 100 * time.Millisecond

var errRebalancing = refuse(kerr.RebalanceInProgress, "the group is rebalancing")

func (m *Machine) enter(g *group, state classicState) {
	g.classic.state, g.classic.sinceMs = state, m.Now.UnixMilli()
}

func (m *Machine) keepAlive(g *group, member *classicMember) {
	member.expires = m.after(g, member.session)
}

// rebalance follows any change to the members.
func (m *Machine) rebalance(g *group, why string) {
	if g.classic.state == preparing {
		m.endJoinIfAllHave(g)
	} else {
		m.beginRebalance(g, why)
	}
}

func (m *Machine) beginRebalance(g *group, why string) {
	c := g.classic
	m.config.Logger.Info("a group is rebalancing", "group", g.id, "generation", c.generation, "because", why)
	for _, member := range c.sorted() {
		if c.state == completing { // it is two generations old
			member.assignment = nil
		}
		if member.unsynced = false; member.syncing != nil {
			member.answerSync(failedSync(kerr.RebalanceInProgress.Code))
			m.keepAlive(g, member)
		}
	}
	wait := c.rebalanceTimeout()
	if c.state == empty && m.config.InitialDelay > 0 {
		c.gatherUntil, c.newcomer, wait = m.Now.Add(wait), false, m.config.InitialDelay
	}
	c.deadline = m.after(g, wait)
	m.enter(g, preparing)
	m.endJoinIfAllHave(g)
}

func (m *Machine) endJoinIfAllHave(g *group) {
	if c := g.classic; c.state == preparing && c.gatherUntil.IsZero() && c.joined == len(c.members) && len(c.promised) == 0 {
		m.endJoin(g)
	}
}

// endJoin begins the next generation. A static member keeps its place for as long as its session lasts.
func (m *Machine) endJoin(g *group) {
	c := g.classic
	c.gatherUntil, c.deadline = time.Time{}, time.Time{}
	for _, member := range c.sorted() {
		if member.joining == nil && member.instance == nil {
			m.config.Logger.Info("a member has not joined its group's rebalance in time", "group", g.id, "member", member.id)
			c.remove(member)
		}
	}
	members := c.sorted()
	if len(members) == 0 {
		c.generation, c.protocol, c.leader = c.generation+1, "", ""
		m.enter(g, empty)
		m.Write(classicRecord(g))
		return
	}
	c.deadline = m.after(g, max(c.rebalanceTimeout(), leastJoinWait))
	if c.joined == 0 {
		return
	}
	if leader := c.members[c.leader]; leader == nil || leader.joining == nil {
		c.leader = members[slices.IndexFunc(members, func(member *classicMember) bool { return member.joining != nil })].id
	}
	c.generation, c.protocol = c.generation+1, c.vote()
	m.enter(g, completing)
	for _, member := range members {
		if member.fresh, member.unsynced = false, true; member.joining != nil {
			c.answerJoin(member, c.joinResponse(member))
			m.keepAlive(g, member)
		}
	}
}

// Sync calls reply unless it returns an error.
func (m *Machine) Sync(request *kmsg.SyncGroupRequest, reply SyncReply) error {
	g, who := m.groups[request.Group], coordination.Member{ID: request.MemberID, InstanceID: request.InstanceID, Generation: request.Generation}
	if g == nil {
		return unknownMember(who.ID)
	} else if g.consumer != nil {
		return m.syncMixed(g, who, request, reply)
	}
	c := g.classic
	member, err := c.current(who)
	switch {
	case err != nil:
		return err
	case request.ProtocolType != nil && *request.ProtocolType != c.protocolType, request.Protocol != nil && *request.Protocol != c.protocol:
		return errNoSharedProtocol
	case c.state == preparing:
		return errRebalancing
	}
	member.answerSync(failedSync(kerr.RebalanceInProgress.Code))
	member.syncing, member.unsynced = reply, false
	if c.state == stable {
		m.tellAssignment(g, member)
	} else if member.id == c.leader {
		m.assign(g, request.GroupAssignment)
	}
	return nil
}

func (m *Machine) assign(g *group, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	c, bytes := g.classic, 0
	for _, a := range assignments {
		bytes += len(a.MemberAssignment)
	}
	if bytes > maxGroupBytes {
		c.members[c.leader].answerSync(failedSync(kerr.GroupMaxSizeReached.Code))
		m.beginRebalance(g, "its leader's assignments are too large")
		return
	}
	for _, member := range c.members {
		member.assignment = nil
	}
	for _, a := range assignments {
		if member := c.members[a.MemberID]; member != nil {
			member.assignment = slices.Clone(a.MemberAssignment)
		}
	}
	m.enter(g, stable)
	m.Write(classicRecord(g))
	for _, member := range c.sorted() {
		if member.syncing != nil {
			m.tellAssignment(g, member)
		}
	}
}

func (m *Machine) tellAssignment(g *group, member *classicMember) {
	c := g.classic
	member.answerSync(&kmsg.SyncGroupResponse{ProtocolType: new(c.protocolType), Protocol: new(c.protocol), MemberAssignment: member.assignment})
	m.keepAlive(g, member)
}

// Heartbeat keeps a member of the classic protocol alive.
func (m *Machine) Heartbeat(id string, who coordination.Member) error {
	g := m.groups[id]
	if g == nil {
		return unknownMember(who.ID)
	} else if g.consumer != nil {
		return m.heartbeatMixed(g, who)
	}
	member, err := g.classic.current(who)
	if err != nil {
		return err
	}
	if m.keepAlive(g, member); g.classic.state == preparing {
		return errRebalancing
	}
	return nil
}

// Leave removes members of the classic protocol, or static ones of either by their instance ids alone. It returns an
// error or nil for each.
func (m *Machine) Leave(id string, leaving []coordination.Member) []error {
	g, results := m.groups[id], make([]error, len(leaving))
	if g != nil && g.consumer != nil {
		return m.leaveMixed(g, leaving)
	}
	changed := false
	for i, who := range leaving {
		if g == nil {
			results[i] = unknownMember(who.ID)
			continue
		}
		c := g.classic
		if _, promised := c.promised[who.ID]; promised {
			delete(c.promised, who.ID)
			m.endJoinIfAllHave(g)
			continue
		}
		if member := c.instances[textOf(who.InstanceID)]; who.ID == "" && member != nil {
			who.ID = member.id
		}
		var member *classicMember
		if member, results[i] = c.find(who); member != nil {
			c.remove(member)
			changed = true
		}
	}
	if changed {
		m.rebalance(g, "a member has left")
	}
	return results
}

func (m *Machine) tickClassic(g *group) {
	c, lost := g.classic, ""
	maps.DeleteFunc(c.promised, func(_ string, lapses time.Time) bool { return m.Passed(lapses) })
	for _, member := range c.sorted() {
		switch waits := member.joining != nil && !member.fresh || member.syncing != nil; {
		case member.unsynced && m.Passed(c.deadline):
			c.remove(member)
			lost = "member " + member.id + " has not asked for its assignment in time"
		case !m.Passed(member.expires):
		case waits:
			m.keepAlive(g, member)
		default:
			c.remove(member)
			lost = "the session of member " + member.id + " has timed out"
		}
	}
	switch {
	case c.state != preparing && lost != "":
		m.beginRebalance(g, lost)
	case !m.Passed(c.deadline):
		m.endJoinIfAllHave(g)
	case c.state != preparing:
		c.deadline = time.Time{}
	case c.newcomer && c.gatherUntil.After(m.Now):
		c.deadline, c.newcomer = m.Now.Add(min(m.config.InitialDelay, c.gatherUntil.Sub(m.Now))), false
	default:
		m.endJoin(g)
	}
	m.WakeBy(g.id, c.deadline)
	for _, member := range c.members {
		m.WakeBy(g.id, member.expires)
	}
	for _, lapses := range c.promised {
		m.WakeBy(g.id, lapses)
	}
}
