package group

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/machinetest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/coordination"
)

// The scripts are about one group. A client is a name, and remembers its member id and its generation, unless a
// command gives id= or gen=. Partitions are TOPIC:INDEX, and a client whose name begins with s is static.
//
//	join WHO [v=] [protocols=] [type=] [topics=] [owns=] [session=] [userdata]     sync WHO [OTHER=PARTITIONS]...
//	heartbeat, leave, restart (forgets its id) WHO
//	beat WHO [epoch=] [topics=] [regex=] [assignor=] [owns=]     (the consumer protocol)
//	commit WHO|- PARTITION=OFFSET [txn=PRODUCER] [large=PARTITION] [keep=MS] [old]     marker PRODUCER commit|abort
//	fetch [PARTITION]... [stable] [as=WHO]     delete-offsets PARTITION...     delete     clean-up     show     records
//	set delay=MS | size=N | migration=off | KEY=VALUE of the group's own
type bench struct {
	machinetest.Bench[*Machine]
	settings config.Groups
	clients  map[string]*coordination.Member
	ids      int
}

func newBench(t *testing.T) *bench {
	b := &bench{}
	b.T, b.Do, b.Lasting = t, b.do, lasting
	b.New = func() *Machine {
		return New(Config{Groups: b.settings, NewID: func() string { b.ids++; return strconv.Itoa(b.ids) }, Logger: slog.New(slog.DiscardHandler)})
	}
	return b
}

func (b *bench) reset() {
	b.clients, b.ids, b.settings = map[string]*coordination.Member{}, 0, config.Groups{
		ClassicSession: config.Allowed{Min: 6 * time.Second, Max: 30 * time.Minute}, ClassicMaxSize: 100, ConsumerMaxSize: 100,
		ConsumerSession:   config.Allowed{Usual: 45 * time.Second, Min: 10 * time.Second, Max: time.Minute},
		ConsumerHeartbeat: config.Allowed{Usual: 5 * time.Second, Min: time.Second, Max: 15 * time.Second},
		Assignors:         []string{config.UniformAssignor, config.RangeAssignor}, Upgrade: true, Downgrade: true,
		MaxMetadataBytes: 10, RetentionMinutes: 60, RetentionInterval: 10 * time.Minute,
	}
}

func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		b := newBench(t)
		b.Run(path, b.reset)
	})
}

// lasting is the offsets, and all of a group of the consumer protocol. A classic one is stored only now and then.
func lasting(m *Machine) string {
	var text strings.Builder
	g := m.groups["g"]
	if g == nil {
		return ""
	}
	list := func(producerID int64, offsets map[coordination.Partition]offset) {
		for _, p := range slices.SortedFunc(maps.Keys(offsets), coordination.Partition.Compare) {
			fmt.Fprintln(&text, producerID, offsetRecord("", p, offsets[p]))
		}
	}
	list(-1, g.offsets)
	for _, producerID := range slices.Sorted(maps.Keys(g.pending)) {
		list(producerID, g.pending[producerID])
	}
	if c := g.consumer; c != nil {
		fmt.Fprintln(&text, c.consumerHead, c.bytes, c.classics, c.support, c.named, slices.Sorted(maps.Keys(c.instances)))
		for _, member := range c.sorted() {
			fmt.Fprintln(&text, memberRecord("", member.id, member))
		}
		held := holding{}
		for p := range c.holders {
			held[p] = 0
		}
		for _, p := range held.sorted() {
			fmt.Fprintln(&text, p, c.holders[p].id)
		}
	}
	return text.String()
}

func (b *bench) client(name string, c machinetest.Command) coordination.Member {
	if name == "-" {
		return coordination.Member{Generation: -1}
	}
	if b.clients[name] == nil {
		if b.clients[name] = (&coordination.Member{}); name[0] == 's' {
			b.clients[name].InstanceID = &name
		}
	}
	who := *b.clients[name]
	if id, given := c.Text("id"); given {
		who.ID = id
	}
	who.Generation = int32(c.Number("gen", int(who.Generation)))
	return who
}

func partitionsIn(words []string) (partitions []coordination.Partition) {
	for _, word := range words {
		if topic, index, found := strings.Cut(word, ":"); found {
			n, _ := strconv.Atoi(index)
			partitions = append(partitions, coordination.Partition{Topic: topic, Index: int32(n)})
		}
	}
	return partitions
}

func spell(topic string, indexes []int32) (words []string) {
	for _, index := range indexes {
		words = append(words, fmt.Sprintf("%s:%d", topic, index))
	}
	return words
}

func (b *bench) do(c machinetest.Command) {
	m, name := b.Machine, append(c.Words, "-")[0]
	switch c.Name {
	case "join":
		b.join(name, c)
	case "sync":
		b.sync(name, c)
	case "heartbeat":
		b.Say("%s %s", name, machinetest.Code(m.Heartbeat("g", b.client(name, c))))
	case "leave":
		b.Say("%s %s", name, machinetest.Code(m.Leave("g", []coordination.Member{b.client(name, c)})[0]))
	case "restart":
		delete(b.clients, name)
	case "beat":
		b.beat(name, c)
	case "commit":
		b.commit(name, c)
	case "marker":
		id, _ := strconv.ParseInt(name, 10, 64)
		b.AppendMarker(id, c.Has("commit"))
	case "fetch":
		b.fetch(c)
	case "delete-offsets":
		codes, err := m.DeleteOffsets("g", partitionsIn(c.Words))
		b.Say("%s %v", machinetest.Code(err), names(codes))
	case "delete":
		b.Say("%s", machinetest.Code(m.Delete("g")))
	case "clean-up":
		m.DropDeletedTopics()
	case "records":
		b.Say("%d", b.Records())
	case "show":
		b.show()
	case "set":
		b.set(c)
	default:
		b.T.Fatalf("no command %q", c.Name)
	}
}

func names(codes []int16) (named []string) {
	for _, code := range codes {
		named = append(named, machinetest.CodeName(code))
	}
	return named
}

func (b *bench) set(c machinetest.Command) {
	s := &b.settings
	s.InitialDelay = time.Duration(c.Number("delay", int(s.InitialDelay.Milliseconds()))) * time.Millisecond
	s.ClassicMaxSize, s.ConsumerMaxSize = c.Number("size", s.ClassicMaxSize), c.Number("size", s.ConsumerMaxSize)
	s.Upgrade, s.Downgrade = !c.Has("migration"), !c.Has("migration")
	b.Machine.config.Groups = *s
	for _, key := range []string{"consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"} {
		if value, given := c.Text(key); given {
			b.Metadata.Append(image.Config{Resource: image.ConfigResource{Type: image.ResourceGroup, Name: "g"}, Key: key, Value: value}.Record())
		}
	}
}

func (b *bench) join(name string, c machinetest.Command) {
	who, subscription := b.client(name, c), kmsg.ConsumerMemberMetadata{Version: 1, Topics: c.List("topics", "a")}
	for _, p := range partitionsIn(c.List("owns", "")) {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: p.Topic, Partitions: []int32{p.Index}})
	}
	request := &kmsg.JoinGroupRequest{
		Version: int16(c.Number("v", 3)), Group: "g", MemberID: who.ID, InstanceID: who.InstanceID, ProtocolType: c.List("type", consumerType)[0],
		SessionTimeoutMillis: int32(c.Number("session", 10_000)), RebalanceTimeoutMillis: 30_000,
	}
	for _, protocolName := range c.List("protocols", "range") {
		request.Protocols = append(request.Protocols, protocol{Name: protocolName, Metadata: subscription.AppendTo(nil)})
	}
	self, began := b.clients[name], b.Elapsed()
	if err := b.Machine.Join(coordination.Client{ID: name}, request, func(r *kmsg.JoinGroupResponse) {
		self.ID = r.MemberID
		said := r.MemberID + " " + machinetest.CodeName(r.ErrorCode)
		if r.ErrorCode == 0 {
			self.Generation, said = r.Generation, fmt.Sprintf("%s is in generation %d with %s, led by %q", r.MemberID, r.Generation, *r.Protocol, r.LeaderID)
		}
		for _, member := range r.Members {
			said += ", sees " + member.MemberID
		}
		if r.SkipAssignment {
			said += ", skips"
		}
		if waited := b.Elapsed() - began; waited > 0 {
			said += ", after " + waited.String()
		}
		b.Say("%s", said)
	}); err != nil {
		b.Say("%s %s", name, machinetest.Code(err))
	}
}

func (b *bench) sync(name string, c machinetest.Command) {
	who := b.client(name, c)
	request := &kmsg.SyncGroupRequest{Group: "g", MemberID: who.ID, InstanceID: who.InstanceID, Generation: who.Generation}
	if protocolName, given := c.Text("protocol"); given {
		request.Protocol = &protocolName
	}
	for other, member := range b.clients {
		var assignment kmsg.ConsumerMemberAssignment
		for _, p := range partitionsIn(c.List(other, "")) {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: p.Topic, Partitions: []int32{p.Index}})
		}
		if c.Has("userdata") {
			assignment.UserData = []byte{1}
		}
		if c.Has(other) && assignment.Topics != nil {
			request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.ID, MemberAssignment: assignment.AppendTo(nil)})
		}
	}
	if err := b.Machine.Sync(request, func(r *kmsg.SyncGroupResponse) {
		var assignment kmsg.ConsumerMemberAssignment
		if len(r.MemberAssignment) > 0 {
			require.NoError(b.T, assignment.ReadFrom(r.MemberAssignment))
		}
		var words []string
		for _, t := range assignment.Topics {
			words = append(words, spell(t.Topic, t.Partitions)...)
		}
		b.Say("%s %s %v", name, machinetest.CodeName(r.ErrorCode), words)
	}); err != nil {
		b.Say("%s %s", name, machinetest.Code(err))
	}
}

func (b *bench) beat(name string, c machinetest.Command) {
	who, topics := b.client(name, c), b.Metadata.Image().Topics()
	request := &heartbeat{
		Version: 1, Group: "g", MemberID: cmp.Or(who.ID, name), InstanceID: who.InstanceID, MemberEpoch: int32(c.Number("epoch", int(who.Generation))),
		RebalanceTimeoutMillis: -1, SubscribedTopicNames: c.List("topics", ""),
	}
	if regex, given := c.Text("regex"); given {
		request.SubscribedTopicRegex = &regex
	}
	if assignor, given := c.Text("assignor"); given {
		request.ServerAssignor = &assignor
	}
	if request.MemberEpoch == 0 || c.Has("owns") {
		request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	if request.MemberEpoch == 0 {
		if request.RebalanceTimeoutMillis = 30_000; !c.Has("regex") {
			request.SubscribedTopicNames = c.List("topics", "a")
		}
	}
	for _, p := range partitionsIn(c.List("owns", "")) {
		request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topics.ByName(p.Topic).ID(), Partitions: []int32{p.Index}})
	}
	r, err := b.Machine.ConsumerHeartbeat(coordination.Client{ID: name}, request)
	if err != nil {
		b.Say("%s %s", name, machinetest.Code(err))
		return
	}
	b.clients[name].ID, b.clients[name].Generation = *r.MemberID, max(r.MemberEpoch, 0)
	said := fmt.Sprintf("%s is at epoch %d", *r.MemberID, r.MemberEpoch)
	if r.Assignment != nil {
		var words []string
		for _, t := range r.Assignment.Topics {
			words = append(words, spell(topics.ByID(t.TopicID).Name(), t.Partitions)...)
		}
		said += fmt.Sprint(" with ", words)
	}
	if ms := r.HeartbeatIntervalMillis; ms != 5000 && ms != 0 {
		said += fmt.Sprintf(", back in %d ms", ms)
	}
	b.Say("%s", said)
}

func (b *bench) commit(name string, c machinetest.Command) {
	commit := coordination.Commit{Group: "g", Member: b.client(name, c), KnowsEpochs: !c.Has("old")}
	for _, word := range []string{"a:0", "a:1", "a:2", "a:3", "b:0", "b:1"} {
		if c.Has(word) {
			o := coordination.Offset{Partition: partitionsIn([]string{word})[0], Offset: int64(c.Number(word, 0))}
			if large, _ := c.Text("large"); large == word {
				o.Metadata = "eleven long"
			}
			commit.Offsets = append(commit.Offsets, o)
		}
	}
	if c.Has("keep") {
		commit.Retention = new(time.Duration(c.Number("keep", 0)) * time.Millisecond)
	}
	var err error
	if c.Has("txn") {
		commit.Producer = &coordination.Producer{ID: int64(c.Number("txn", 0))}
		decided, refused := b.Machine.DecideCommit(commit)
		b.AppendInTransaction(commit.Producer.ID, decided)
		err = refused
	} else {
		err = b.Machine.Commit(commit)
	}
	said := machinetest.Code(err)
	for _, o := range commit.Offsets {
		if o.Code != 0 {
			said += fmt.Sprintf(", but %s:%d %s", o.Topic, o.Index, machinetest.CodeName(o.Code))
		}
	}
	b.Say("%s", said)
}

func (b *bench) fetch(c machinetest.Command) {
	query := coordination.OffsetQuery{Group: "g", Partitions: partitionsIn(c.Words), OnlyStable: c.Has("stable")}
	if name, given := c.Text("as"); given {
		query.Member = new(b.client(name, c))
	}
	query.All = query.Partitions == nil
	offsets, err := b.Machine.Offsets(query)
	said := machinetest.Code(err)
	for _, o := range offsets {
		if said += fmt.Sprintf(" %s:%d=%d", o.Topic, o.Index, o.Offset); o.Code != 0 {
			said += "(" + machinetest.CodeName(o.Code) + ")"
		}
	}
	b.Say("%s", said)
}

func (b *bench) show() {
	listed := b.Machine.List()
	if len(listed) == 0 {
		b.Say("no group")
		return
	}
	said := listed[0].GroupType + " " + listed[0].GroupState
	classic, _ := b.Machine.DescribeClassic("g")
	for _, member := range classic.Members {
		said += " " + member.MemberID
	}
	consumer, _ := b.Machine.DescribeConsumer("g")
	for _, member := range consumer.Members {
		var words []string
		for _, t := range member.Assignment.TopicPartitions {
			words = append(words, spell(t.Topic, t.Partitions)...)
		}
		said += fmt.Sprintf(" %s@%d%v", member.MemberID, member.MemberEpoch, words)
	}
	b.Say("%s", said)
}

func TestARecordOfALaterFormatStopsTheLoad(t *testing.T) {
	later := offsetRecord("g", coordination.Partition{Topic: "a"}, offset{expiresMs: never})
	later.Value[1]++
	assert.ErrorIs(t, New(Config{}).Replay(later, -1), errUnknownFormat)
	later.Key = groupKey(memberKind+1, "g")
	assert.ErrorIs(t, New(Config{}).Replay(later, -1), errUnknownFormat)
}
