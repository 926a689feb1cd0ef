package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/coordination"
)

// freshLimit is how long a member's first join may take. Its client may have given up long since, and tried again
// as yet another member.
const freshLimit = 5 * time.Minute

// The first versions of JoinGroup whose clients ask for an id first, and can lead without assigning.
const (
	asksForIDSince      = 4
	skipsAssigningSince = 9
)

var errNoSharedProtocol = refuse(kerr.InconsistentGroupProtocol, "the member speaks no protocol that all the others do")

// join is a request to join.
type join struct {
	*kmsg.JoinGroupRequest
	// member is as it would be, if it is new.
	member *classicMember
	reply  JoinReply
}

// Join calls reply unless it returns an error.
func (m *Machine) Join(client coordination.Client, request *kmsg.JoinGroupRequest, reply JoinReply) error {
	j := join{request, &classicMember{
		id: request.MemberID, instance: request.InstanceID, client: clipClient(client), protocols: distinct(request.Protocols),
		session: machine.Millis(request.SessionTimeoutMillis), rebalanceTimeout: machine.Millis(max(request.RebalanceTimeoutMillis, 0)),
	}, reply}
	if request.Version == 0 {
		j.member.rebalanceTimeout = j.member.session
	}
	if err := m.checkJoin(j); err != nil {
		return err
	}
	if j.MemberID == "" {
		prefix := j.member.client.ID
		if j.InstanceID != nil {
			prefix = clip(*j.InstanceID, maxClientIDBytes)
		}
		j.member.id = prefix + "-" + m.config.NewID()
	}
	g := m.ensure(j.Group)
	if g.consumer != nil && g.size() > 0 {
		return m.joinMixed(g, j)
	}
	if g.consumer != nil {
		g.classic.sinceMs, g.consumer = g.consumer.emptySinceMs, nil // from when its offsets expire, should the join fail
		m.Write(machine.Record{Key: consumerKey(g.id)}, classicRecord(g))
	}
	return m.joinClassic(g, j)
}

func (m *Machine) checkJoin(j join) error {
	tooLong := func(name string) bool { return len(name) > machine.MaxNameBytes }
	switch g, allowed := m.groups[j.Group], m.config.ClassicSession; {
	case !allowed.Contains(j.member.session) || j.member.session <= 0:
		return refuse(kerr.InvalidSessionTimeout, "the session timeout must be from %s to %s", allowed.Min, allowed.Max)
	case j.MemberID != "" && (g == nil || g.consumer != nil && g.size() == 0):
		return unknownMember(j.MemberID)
	case j.ProtocolType == "" || len(j.Protocols) == 0:
		return errNoSharedProtocol
	case tooLong(j.ProtocolType), tooLong(j.MemberID), tooLong(textOf(j.InstanceID)),
		slices.ContainsFunc(j.Protocols, func(p protocol) bool { return tooLong(p.Name) }):
		return refuse(kerr.InvalidRequest, "a name has more than %d bytes", machine.MaxNameBytes)
	}
	return m.mayCreate(j.Group)
}

func (j join) mustAskForID() bool {
	return j.MemberID == "" && j.InstanceID == nil && j.Version >= asksForIDSince
}

func (m *Machine) joinClassic(g *group, j join) (err error) {
	c := g.classic
	var known *classicMember
	_, promised := c.promised[j.MemberID]
	switch {
	case j.MemberID == "" && j.InstanceID != nil:
		known = c.instances[*j.InstanceID]
	case j.MemberID != "" && (!promised || j.InstanceID != nil):
		known, err = c.find(coordination.Member{ID: j.MemberID, InstanceID: j.InstanceID})
	}
	if _, shared := c.support.shared(j.member.protocols, len(c.members)); len(c.members) > 0 && (!shared || j.ProtocolType != c.protocolType) {
		return errNoSharedProtocol
	} else if err != nil {
		return err
	}
	if err := m.checkRoom(g, j, known); err != nil {
		return err
	}
	switch {
	case j.mustAskForID():
		c.promised[j.member.id] = m.after(g, j.member.session)
		j.reply(failedJoin(j.member.id, kerr.MemberIDRequired.Code))
	case known == nil:
		delete(c.promised, j.MemberID)
		c.protocolType, c.newcomer = j.ProtocolType, true
		j.member.fresh, j.member.expires = true, m.after(g, freshLimit)
		c.add(j.member)
		m.awaitJoin(g, j.member, j.reply, "a member has joined")
	case j.MemberID == "":
		m.replaceInstance(g, known, j)
	case c.state != preparing && sameProtocols(known.protocols, j.member.protocols) && (c.state == completing || known.id != c.leader):
		j.reply(c.joinResponse(known)) // it has missed the last answer
	default:
		c.update(known, j.member)
		m.awaitJoin(g, known, j.reply, "a member has joined again")
	}
	return nil
}

// checkRoom counts, during a rebalance, only those that have joined. So a group that is too large loses the slowest.
func (m *Machine) checkRoom(g *group, j join, known *classicMember) error {
	c := g.classic
	bytes := c.bytes + j.member.bytes() + len(c.promised)*(memberBytes+maxClientIDBytes)
	if known != nil {
		bytes -= known.bytes()
	}
	if bytes > maxGroupBytes {
		return errTooMuchMetadata
	}
	full := known == nil && len(c.members) >= m.config.ClassicMaxSize
	if c.state == preparing {
		full = (known == nil || known.joining == nil) && c.joined >= m.config.ClassicMaxSize
	}
	if !full {
		return nil
	}
	if delete(c.promised, j.MemberID); known != nil {
		c.remove(known)
	}
	m.endJoinIfAllHave(g)
	return refuse(kerr.GroupMaxSizeReached, "group.max.size is %d", m.config.ClassicMaxSize)
}

var errTooMuchMetadata = refuse(kerr.GroupMaxSizeReached, "what the group's members say of themselves would take more than %d MiB", maxGroupBytes>>20)

func (c *classicGroup) update(member, to *classicMember) {
	c.take(member)
	member.id, member.client, member.protocols = to.id, to.client, to.protocols
	member.session, member.rebalanceTimeout = to.session, to.rebalanceTimeout
	c.add(member)
}

func (m *Machine) awaitJoin(g *group, member *classicMember, reply JoinReply, why string) {
	c := g.classic
	c.answerJoin(member, failedJoin(member.id, kerr.RebalanceInProgress.Code))
	member.joining = reply
	c.joined++
	m.rebalance(g, why)
}

// replaceInstance gives a static member that has restarted its old place under a new id, which fences the old one.
func (m *Machine) replaceInstance(g *group, member *classicMember, j join) {
	c := g.classic
	c.release(member, kerr.FencedInstanceID)
	oldID := member.id
	if c.update(member, j.member); c.leader == oldID {
		c.leader = member.id
	}
	if m.keepAlive(g, member); c.state != stable || c.vote() != c.protocol {
		m.awaitJoin(g, member, j.reply, "a static member has restarted")
		return
	}
	m.Write(classicRecord(g))
	response := c.joinResponse(member)
	// An assignment would be ignored now, so the leader must not make one.
	if response.SkipAssignment = member.id == c.leader; response.SkipAssignment && j.Version < skipsAssigningSince {
		response.SkipAssignment, response.LeaderID, response.Members = false, oldID, nil
	}
	j.reply(response)
}

func (c *classicGroup) joinResponse(member *classicMember) *kmsg.JoinGroupResponse {
	response := &kmsg.JoinGroupResponse{
		Generation: c.generation, ProtocolType: new(c.protocolType), Protocol: new(c.protocol), LeaderID: c.leader, MemberID: member.id,
	}
	if member.id == c.leader {
		for _, each := range c.sorted() {
			response.Members = append(response.Members,
				kmsg.JoinGroupResponseMember{MemberID: each.id, InstanceID: each.instance, ProtocolMetadata: each.metadata(c.protocol)})
		}
	}
	return response
}
