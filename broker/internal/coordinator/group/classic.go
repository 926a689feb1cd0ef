package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

// classicState is a classic group's phase, by Kafka's name for it.
type classicState string

const (
	empty      classicState = "Empty"
	preparing  classicState = "PreparingRebalance"
	completing classicState = "CompletingRebalance"
	stable     classicState = "Stable"
)

type (
	protocol = kmsg.JoinGroupRequestProtocol
	// JoinReply is called once, in this step or a later one.
	JoinReply func(*kmsg.JoinGroupResponse)
	// SyncReply is as JoinReply.
	SyncReply func(*kmsg.SyncGroupResponse)
)

// classicGroup is stored when it becomes stable or empty. A new coordinator goes on from there.
type classicGroup struct {
	state classicState
	// sinceMs is when the state began.
	sinceMs                        int64
	protocolType, protocol, leader string
	generation                     int32

	members   map[string]*classicMember
	instances map[string]*classicMember
	// promised has the ids that have been handed out, and when they lapse unless they are used to join.
	promised map[string]time.Time
	support  support
	// joined counts the members that wait in a join, arrivals all there have been, and bytes what they take.
	joined, arrivals, bytes int

	// deadline ends the wait for the members to join, or after that to sync.
	deadline time.Time
	// gatherUntil is set during the first rebalance, whose deadline is put off, at most until then, while there
	// are newcomers.
	gatherUntil time.Time
	newcomer    bool
}

type classicMember struct {
	id       string
	instance *string
	client   coordination.Client
	arrival  int

	session, rebalanceTimeout time.Duration
	protocols                 []protocol
	assignment                []byte

	joining JoinReply
	syncing SyncReply
	// fresh is set until its first join is answered, and unsynced from each until it asks for its assignment.
	fresh, unsynced bool
	expires         time.Time
}

func newClassicGroup() *classicGroup {
	return &classicGroup{
		state: empty, members: map[string]*classicMember{}, instances: map[string]*classicMember{},
		promised: map[string]time.Time{}, support: support{},
	}
}

// support counts the members that speak each protocol.
type support map[string]int

func (s support) add(protocols []protocol, n int) {
	for _, p := range protocols {
		if s[p.Name] += n; s[p.Name] == 0 {
			delete(s, p.Name)
		}
	}
}

// shared finds the first of some protocols that all of so many members speak.
func (s support) shared(protocols []protocol, members int) (string, bool) {
	for _, p := range protocols {
		if s[p.Name] == members {
			return p.Name, true
		}
	}
	return "", false
}

// distinct copies protocols, with each name once.
func distinct(protocols []protocol) (copied []protocol) {
	seen := map[string]bool{}
	for _, p := range protocols {
		if !seen[p.Name] {
			seen[p.Name], copied = true, append(copied, protocol{Name: p.Name, Metadata: append([]byte{}, p.Metadata...)})
		}
	}
	return copied
}

func sameProtocols(a, b []protocol) bool {
	return slices.EqualFunc(a, b, func(a, b protocol) bool { return a.Name == b.Name && string(a.Metadata) == string(b.Metadata) })
}

func protocolBytes(protocols []protocol) (bytes int) {
	for _, p := range protocols {
		bytes += 64 + len(p.Name) + len(p.Metadata)
	}
	return bytes
}

func (member *classicMember) bytes() int {
	return memberBytes + len(member.id) + len(textOf(member.instance)) + len(member.client.ID) + protocolBytes(member.protocols)
}

func (member *classicMember) metadata(name string) []byte {
	for _, p := range member.protocols {
		if p.Name == name {
			return p.Metadata
		}
	}
	return nil
}

func (c *classicGroup) add(member *classicMember) {
	if member.arrival == 0 {
		c.arrivals++
		member.arrival = c.arrivals
	}
	if c.members[member.id] = member; member.instance != nil {
		c.instances[*member.instance] = member
	}
	c.support.add(member.protocols, 1)
	c.bytes += member.bytes()
}

// take leaves the member as it is, so that it can be changed and added again.
func (c *classicGroup) take(member *classicMember) {
	if delete(c.members, member.id); member.instance != nil {
		delete(c.instances, *member.instance)
	}
	c.support.add(member.protocols, -1)
	c.bytes -= member.bytes()
}

func (c *classicGroup) remove(member *classicMember) {
	c.release(member, kerr.UnknownMemberID)
	c.take(member)
}

// release fails whatever a member waits for.
func (c *classicGroup) release(member *classicMember, why *kerr.Error) {
	c.answerJoin(member, failedJoin(member.id, why.Code))
	member.answerSync(failedSync(why.Code))
}

func (c *classicGroup) answerJoin(member *classicMember, response *kmsg.JoinGroupResponse) {
	if reply := member.joining; reply != nil {
		member.joining = nil
		c.joined--
		reply(response)
	}
}

func (member *classicMember) answerSync(response *kmsg.SyncGroupResponse) {
	if reply := member.syncing; reply != nil {
		member.syncing = nil
		reply(response)
	}
}

func failedJoin(memberID string, code int16) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1, MemberID: memberID}
}

func failedSync(code int16) *kmsg.SyncGroupResponse { return &kmsg.SyncGroupResponse{ErrorCode: code} }

// sorted returns the members, the oldest first.
func (c *classicGroup) sorted() []*classicMember {
	return slices.SortedFunc(maps.Values(c.members), func(a, b *classicMember) int { return cmp.Compare(a.arrival, b.arrival) })
}

func unknownMember(id string) error {
	return refuse(kerr.UnknownMemberID, "the group has no member %.200q", id)
}

// findMember looks a member of either kind of group up, by its instance id if it names one.
func findMember[M any](members, instances map[string]*M, who coordination.Member) (*M, error) {
	member := members[who.ID]
	if who.InstanceID != nil {
		if member = instances[*who.InstanceID]; member != nil && member != members[who.ID] {
			return nil, refuse(kerr.FencedInstanceID, "another member has taken over the instance id %.200q", *who.InstanceID)
		}
	}
	if member == nil {
		return nil, unknownMember(who.ID)
	}
	return member, nil
}

func (c *classicGroup) find(who coordination.Member) (*classicMember, error) {
	return findMember(c.members, c.instances, who)
}

// current is find for a member that must be of the current generation.
func (c *classicGroup) current(who coordination.Member) (*classicMember, error) {
	member, err := c.find(who)
	if err == nil && who.Generation != c.generation {
		return nil, illegalGeneration(who.Generation, c.generation)
	}
	return member, err
}

func illegalGeneration(named, current int32) error {
	return refuse(kerr.IllegalGeneration, "the generation is %d, not %d", current, named)
}

// vote returns the protocol that most members prefer among those that all speak. The older member breaks a tie.
func (c *classicGroup) vote() (winner string) {
	votes, members := map[string]int{}, c.sorted()
	for _, member := range members {
		name, _ := c.support.shared(member.protocols, len(members))
		votes[name]++
	}
	most := 0
	for _, p := range members[0].protocols {
		if votes[p.Name] > most {
			winner, most = p.Name, votes[p.Name]
		}
	}
	return winner
}

func (c *classicGroup) rebalanceTimeout() (longest time.Duration) {
	for _, member := range c.members {
		longest = max(longest, member.rebalanceTimeout)
	}
	return longest
}

// subscriptions returns the topics that the members read, or false if that cannot be told.
func (c *classicGroup) subscriptions() (map[string]bool, bool) {
	topics := map[string]bool{}
	for _, member := range c.members {
		for _, p := range member.protocols {
			names, readable := subscribedTopics(p.Metadata)
			if !readable || c.protocolType != consumerType {
				return nil, false
			}
			for _, name := range names {
				topics[name] = true
			}
		}
	}
	return topics, true
}
