package metatest

import (
	"maps"
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Histories generates logs that begin with [Founding] and replay without an error. They use every
// kind of record. Names and ids come from small pools, so that records often meet on one key.
//
// A history is valid for replay, but is not what a controller would decide: an ISR, for instance,
// may name a broker that never registered. Outside a property test, use the generator's Example.
func Histories() *rapid.Generator[[]*metadatapb.Record] {
	// Each step is one seed. That lets rapid shrink a history by dropping steps, and keeps a record
	// of thousands of partitions from costing thousands of draws.
	return rapid.Custom(func(t *rapid.T) []*metadatapb.Record {
		steps := rapid.SliceOfN(rapid.SliceOfN(rapid.Uint64(), 1, 40), 1, 8).Draw(t, "steps")
		g := generator{brokers: map[int32]int64{}, controllers: map[int32]bool{}, topics: map[string]*topicState{}, functions: map[string][]int32{}}
		history := []*metadatapb.Record{Founding()}
		for i, seed := range slices.Concat(steps...) {
			g.Rand = rand.New(rand.NewPCG(seed, uint64(i)))
			history = append(history, Record(g.next()))
		}
		return history
	})
}

// Cut splits a history into batches at random places. None is empty.
func Cut(t *rapid.T, history []*metadatapb.Record) (batches [][]*metadatapb.Record) {
	for len(history) > 0 {
		n := rapid.IntRange(1, len(history)).Draw(t, "batch size")
		batches, history = append(batches, history[:n]), history[n:]
	}
	return batches
}

// generator knows just enough of the state to keep the next record valid.
type generator struct {
	*rand.Rand
	lastID      int
	brokerEpoch int64
	producerID  int64
	brokers     map[int32]int64 // to their epochs
	controllers map[int32]bool
	topics      map[string]*topicState
	acls        []metadatapb.UUID
	functions   map[string][]int32 // to their instances that are assigned
}

type topicState struct {
	id         metadatapb.UUID
	partitions int32
}

var topicNames = []string{"orders", "a.b", "a_b", "a.b.c", "a_b.c", "__consumer_offsets"}

func (g *generator) next() proto.Message {
	// Each returns nil if the state does not allow it. Each comes as often as it is listed.
	steps := []func() proto.Message{
		g.feature, g.cluster, g.recovery, g.broker, g.broker, g.controller, g.config, g.quota, g.producerIDs, g.acl, g.scram, g.token,
		g.topic, g.topic, g.partitions, g.partitions, g.partitions, g.patches, g.patches, g.function, g.assignment, g.worker,
	}
	for {
		if body := pick(g, steps...)(); body != nil {
			return body
		}
	}
}

func pick[V any](g *generator, values ...V) V { return values[g.IntN(len(values))] }

func maybe[V any](g *generator, value V) *V { return pick(g, nil, &value) }

func some[V any](g *generator, value func() V) (values []V) {
	for range g.IntN(3) {
		values = append(values, value())
	}
	return values
}

func (g *generator) flip() bool    { return g.IntN(2) == 0 }
func (g *generator) node() int32   { return g.Int32N(4) }
func (g *generator) word() string  { return pick(g, "", "x", "y", "größe") }
func (g *generator) bytes() []byte { return []byte(g.word()) }

func (g *generator) newID() []byte {
	g.lastID++
	return ID(g.lastID).Bytes()
}

func (g *generator) feature() proto.Message {
	return &metadatapb.FeatureLevel{Name: pick(g, "a.version", "group.version"), Level: g.Int32N(3)}
}

func (g *generator) cluster() proto.Message {
	g.brokerEpoch += g.Int64N(2)
	return &metadatapb.Cluster{ClusterId: g.word(), LastBrokerEpoch: g.brokerEpoch}
}

func (g *generator) recovery() proto.Message {
	return &metadatapb.Recovery{
		Id: g.newID(), Offset: g.Int64N(3), Source: g.word(), FromGeneration: g.Uint32N(3), FromOffset: g.Int64N(3),
		LatestGeneration: g.Uint32N(3), LatestOffset: g.Int64N(3), LeaderEpoch: g.Int32N(3), BrokerEpoch: g.Int64N(3), ProducerId: g.Int64N(3),
		LatestId: g.newID(), Awaited: some(g, g.node), Rejoined: some(g, g.node), GivenUp: some(g, g.node),
		Later: some(g, g.node), AllowOlder: g.IntN(2) == 0,
	}
}

func (g *generator) endpoint() *metadatapb.Endpoint {
	return &metadatapb.Endpoint{Listener: g.word(), Host: g.word(), Port: g.Int32N(65536), SecurityProtocol: g.word()}
}

func (g *generator) featureRange() *metadatapb.FeatureRange {
	return &metadatapb.FeatureRange{Name: g.word(), Min: g.Int32N(2), Max: 1 + g.Int32N(2)}
}

func (g *generator) broker() proto.Message {
	id := g.node()
	if epoch, registered := g.brokers[id]; registered {
		switch g.IntN(4) {
		case 0:
			delete(g.brokers, id)
			return &metadatapb.UnregisterBroker{Id: id, Epoch: epoch}
		case 1, 2:
			return &metadatapb.ChangeBroker{
				Id: id, Epoch: epoch, Fenced: maybe(g, g.flip()), ShuttingDown: maybe(g, g.flip()),
			}
		}
	}
	g.brokerEpoch++
	g.brokers[id] = g.brokerEpoch
	return &metadatapb.RegisterBroker{
		Id: id, Epoch: g.brokerEpoch, Incarnation: g.newID(), Endpoints: some(g, g.endpoint),
		InterBrokerListener: g.word(), Rack: g.word(), Features: some(g, g.featureRange), Directories: some(g, g.newID),
		Protocols: some(g, func() *metadatapb.Protocol { return &metadatapb.Protocol{Name: g.word(), Data: g.word()} }),
		Fenced:    g.flip(), ShuttingDown: g.flip(), Worker: g.flip(),
	}
}

func (g *generator) controller() proto.Message {
	id := g.node()
	if g.controllers[id] = !g.controllers[id] || g.flip(); !g.controllers[id] {
		return &metadatapb.UnregisterController{Id: id}
	}
	return &metadatapb.RegisterController{
		Id: id, Incarnation: g.newID(), Endpoints: some(g, g.endpoint), Features: some(g, g.featureRange),
	}
}

func (g *generator) topic() proto.Message {
	name := pick(g, topicNames...)
	if topic := g.topics[name]; topic != nil {
		delete(g.topics, name)
		return &metadatapb.RemoveTopic{Id: topic.id.Bytes()}
	}
	g.topics[name] = &topicState{id: metadatapb.UUIDFrom(g.newID())}
	return &metadatapb.Topic{Id: g.topics[name].id.Bytes(), Name: name}
}

// anyTopic returns nil if there is none.
func (g *generator) anyTopic() *topicState {
	if len(g.topics) == 0 {
		return nil
	}
	return g.topics[pick(g, slices.Sorted(maps.Keys(g.topics))...)]
}

func (g *generator) partitions() proto.Message {
	topic := g.anyTopic()
	if topic == nil {
		return nil
	}
	first := pick(g, topic.partitions, g.Int32N(topic.partitions+1))
	record := &metadatapb.Partitions{TopicId: topic.id.Bytes(), First: first}
	for range 1 + g.IntN(3) {
		record.Sets = append(record.Sets, &metadatapb.ReplicaSets{
			Replicas: some(g, g.node), Isr: some(g, g.node), Elr: some(g, g.node), LastKnown: some(g, g.node),
			Adding: some(g, g.node), Removing: some(g, g.node), Recovering: g.flip(),
		})
	}
	// The large counts lie around the sizes of an image's chunks and of a snapshot's records.
	count := 1 + g.Int32N(4)
	if rarity := g.IntN(24); rarity == 0 {
		count += 4094
	} else if rarity < 5 {
		count += 254
	}
	for range count {
		record.SetIndexes = append(record.SetIndexes, g.Uint32N(uint32(len(record.Sets))))
		record.Leaders = append(record.Leaders, pick(g, image.NoLeader, g.node(), g.node()))
		record.LeaderEpochs = append(record.LeaderEpochs, g.Int32N(3))
		record.PartitionEpochs = append(record.PartitionEpochs, g.Int32N(3))
	}
	topic.partitions = max(topic.partitions, record.First+count)
	return record
}

func (g *generator) patches() proto.Message {
	list := func() *metadatapb.BrokerList { return pick(g, nil, Brokers(some(g, g.node)...)) }
	patch := func() *metadatapb.PartitionPatch {
		return &metadatapb.PartitionPatch{
			Leader:   maybe(g, pick(g, image.NoLeader, g.node(), g.node())),
			Replicas: list(), Isr: list(), Elr: list(), LastKnown: list(), Adding: list(), Removing: list(),
			Recovering: maybe(g, g.flip()),
		}
	}
	record := &metadatapb.PartitionChanges{Patches: append(some(g, patch), patch())}
	for _, topic := range append(some(g, g.anyTopic), g.anyTopic()) {
		if topic == nil || topic.partitions == 0 {
			continue
		}
		index := func() int32 { return pick(g, 0, topic.partitions-1, g.Int32N(topic.partitions)) }
		patched := &metadatapb.PatchedTopic{Id: topic.id.Bytes(), Partitions: append(some(g, index), index())}
		for range patched.Partitions {
			patched.PatchIndexes = append(patched.PatchIndexes, g.Uint32N(uint32(len(record.Patches))))
		}
		record.Topics = append(record.Topics, patched)
	}
	if record.Topics == nil {
		return nil
	}
	return record
}

func (g *generator) config() proto.Message {
	record := &metadatapb.Config{
		ResourceType: int32(image.ResourceBroker), ResourceName: pick(g, "", "1"),
		Key: pick(g, "min.insync.replicas", "retention.ms"), Value: pick(g, nil, new(""), new("1"), new("2")),
	}
	if name := pick(g, topicNames...); g.topics[name] != nil {
		record.ResourceType, record.ResourceName = int32(image.ResourceTopic), name
	}
	if record.Value != nil && g.IntN(4) == 0 {
		record.SecretId = g.newID()
	}
	return record
}

func (g *generator) quota() proto.Message {
	return &metadatapb.ClientQuota{
		Entity: pick(g,
			&metadatapb.QuotaEntity{User: new(pick(g, "", "x")), ClientId: maybe(g, "")},
			&metadatapb.QuotaEntity{Ip: new("")}),
		Key: "producer_byte_rate", Value: pick(g, nil, new(0.0), new(1.5)),
	}
}

func (g *generator) producerIDs() proto.Message {
	g.producerID += 1000
	return &metadatapb.ProducerIds{Next: g.producerID}
}

func (g *generator) acl() proto.Message {
	if len(g.acls) > 0 && g.flip() {
		i := g.IntN(len(g.acls))
		record := &metadatapb.RemoveAcl{Id: g.acls[i].Bytes()}
		g.acls = slices.Delete(g.acls, i, i+1)
		return record
	}
	id := g.newID()
	g.acls = append(g.acls, metadatapb.UUIDFrom(id))
	return &metadatapb.Acl{
		Id: id, ResourceType: g.Int32N(7), ResourceName: g.word(), PatternType: g.Int32N(5),
		Principal: g.word(), Host: g.word(), Operation: g.Int32N(13), Permission: g.Int32N(4),
	}
}

func (g *generator) scram() proto.Message {
	user, mechanism := pick(g, "x", "y"), 1+g.Int32N(2)
	if g.IntN(3) == 0 {
		return &metadatapb.RemoveScramCredential{User: user, Mechanism: mechanism}
	}
	return &metadatapb.ScramCredential{
		User: user, Mechanism: mechanism, Iterations: 4096 + g.Int32N(2),
		Salt: g.bytes(), StoredKey: g.bytes(), ServerKey: g.bytes(), SecretId: g.newID(),
	}
}

func (g *generator) token() proto.Message {
	id := pick(g, "x", "y")
	if g.IntN(3) == 0 {
		return &metadatapb.RemoveDelegationToken{Id: id}
	}
	return &metadatapb.DelegationToken{
		Id: id, Owner: g.word(), Requester: g.word(), Renewers: some(g, g.word),
		IssueTimeMs: g.Int64N(1 << 41), ExpiryTimeMs: g.Int64N(1 << 41), MaxTimeMs: g.Int64N(1 << 41),
	}
}
