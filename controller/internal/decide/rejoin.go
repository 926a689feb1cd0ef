package decide

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// rejoining is the decision of one request of a broker's.
type rejoining struct {
	img      *image.MetadataImage
	id       int32
	request  *nodepb.RejoinRequest
	recovery image.Recovery
	// closed is set if the cluster has yet to open.
	closed bool
	// foreign is set if the broker comes from another recovery's generation of the same number. Its positions and epochs
	// then look like those of the others, and mean something else.
	foreign bool
	// later is set if the cluster is closed, and the broker's metadata goes on from the recovered one.
	later bool

	records  []*metadatapb.Record
	response *nodepb.RejoinResponse
	// These name partitions or folders, for the cause.
	moved, unknown, late []string
	beyondMargin         bool
}

// Rejoin takes in what a broker brings from an earlier generation, whose metadata may be later than the recovered one.
// Every step is safe to repeat.
func (d *Decider) Rejoin(img *image.MetadataImage, id int32, request *nodepb.RejoinRequest) Outcome {
	before, recovered := img.Cluster().Recovery()
	if !recovered {
		return refuse(Errorf(kerr.InvalidRequest, "the cluster has never been recovered"))
	}
	r := &rejoining{img: img, id: id, request: request, recovery: before, closed: before.Closed(), response: new(nodepb.RejoinResponse)}
	r.foreign = request.GetGeneration() == before.Latest.Generation && metadatapb.UUIDFrom(request.GetRecoveryId()) != before.LatestID
	r.notePosition()
	r.noteDirectories()
	r.liftCounters()
	seen := map[partitionKey]bool{}
	for i, former := range request.GetPartitions() {
		p, found := findPartition(img.Topics().ByID(metadatapb.UUIDFrom(former.GetTopicId())), former.GetPartition())
		switch {
		case !found && former.GetFolder() != "":
			r.unknown = append(r.unknown, former.GetFolder())
		case found && (seen[p.key()] || former.GetLeaderEpoch() == math.MaxInt32):
			return refuse(Errorf(kerr.InvalidRequest, "partition %s is reported twice, or with the last leader epoch there is", p))
		case found:
			seen[p.key()] = true
			r.notePartition(i, p, former)
		}
	}
	if r.response.Latest {
		r.takeSettings()
	}
	if r.later && len(r.unknown) > 0 && !before.AllowOlder { // a recovery from its metadata would keep them
		r.recovery.Later = with(r.recovery.Later, id)
	}
	if request.GetComplete() && (r.closed || r.recovery.GivenUp.Contains(id) || request.GetGeneration() > 0) {
		next := &r.recovery
		next.Awaited, next.GivenUp, next.Rejoined = without(next.Awaited, id), without(next.GivenUp, id), with(next.Rejoined, id)
	}
	if r.recovery != before || len(r.unknown)+len(r.late) > 0 { // the cause is the only account of those
		r.records = append(r.records, r.recovery.Record())
	}
	r.response.Awaited, r.response.Later = r.recovery.Awaited.Slice(), r.recovery.Later.Slice()
	return Outcome{Records: r.records, Cause: r.cause(), Reply: &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_Rejoin{Rejoin: r.response}}}
}

// notePosition sees whether the broker's metadata is the latest, and awaits the brokers that only later metadata knows of.
func (r *rejoining) notePosition() {
	at, next := raftlog.PositionFrom(r.request.GetPosition()), &r.recovery
	if !r.closed || r.foreign || at.Generation != r.request.GetGeneration() || !next.From.Before(at) {
		return
	}
	r.later = true
	for _, id := range r.request.GetBrokers() {
		if !next.Rejoined.Contains(id) && !next.GivenUp.Contains(id) {
			next.Awaited = with(next.Awaited, id)
		}
	}
	if r.response.Latest = !at.Before(next.Latest); r.response.Latest {
		next.Latest, next.LatestID = at, metadatapb.UUIDFrom(r.request.GetRecoveryId())
	}
}

// noteDirectories keeps a disk that was replaced after the recovered position from being taken for empty.
func (r *rejoining) noteDirectories() {
	broker, registered := r.img.Cluster().Broker(r.id)
	had := len(broker.Directories)
	for _, field := range r.request.GetDirectories() {
		if id := metadatapb.UUIDFrom(field); !slices.Contains(broker.Directories, id) {
			broker.Directories = append(slices.Clip(broker.Directories), id)
		}
	}
	if registered && len(broker.Directories) > had {
		r.records = append(r.records, broker.Record())
	}
}

func (r *rejoining) liftCounters() {
	epoch, next := r.request.GetLastBrokerEpoch(), r.request.GetNextProducerId()
	r.beyondMargin = epoch >= r.recovery.BrokerEpoch || next > r.recovery.ProducerID
	if identity := r.img.Cluster().Identity(); epoch > identity.LastBrokerEpoch {
		identity.LastBrokerEpoch = epoch
		r.records = append(r.records, identity.Record())
	}
	if next > r.img.ProducerIDs().Next() {
		r.records = append(r.records, image.ProducerIDs{Next: next}.Record())
	}
}

// notePartition settles what becomes of the broker's log. One that the metadata has no account of stands in the
// partition's election, if that is still to come and can judge it. Otherwise it is set aside, as it may have records
// that the leader lacks, and following would cut them off.
func (r *rejoining) notePartition(i int, p partition, former *nodepb.FormerPartition) {
	next, pending := p, awaitsRecovery(r.img, p)
	beyond := former.GetLeaderEpoch() >= r.recovery.LeaderEpoch
	if sets := former.GetSets(); r.response.Latest && pending && len(sets.GetReplicas()) > 0 {
		next = next.placedAs(sets)
	}
	// A whole generation may have gone on without a log, and the margin is all that orders a late one among the others.
	judgeable := pending && !r.foreign && r.request.GetGeneration() >= r.recovery.Latest.Generation && (r.closed || !beyond)
	// Metadata from before two recoveries forked trusts the logs of both.
	trusted := pending && next.trusted(r.id) && (!r.foreign || r.recovery.From.Generation == r.request.GetGeneration())
	switch {
	case former.GetFolder() == "":
	case judgeable && (former.GetAhead() || !r.closed && !trusted):
		next = next.alsoAwaiting(r.id)
	case judgeable || trusted:
		// The sets decide. A replica that is known to have been out of sync can have the highest epoch, and lack records.
	default:
		r.response.SetAside, r.late = append(r.response.SetAside, uint32(i)), append(r.late, former.GetFolder())
	}
	if next.Replicas != p.Replicas {
		r.moved = append(r.moved, p.String())
	}
	r.beyondMargin = r.beyondMargin || beyond
	if beyond && former.GetLeaderEpoch() >= next.LeaderEpoch { // clients ignore a leader of an epoch before one that they have seen
		next.LeaderEpoch = former.GetLeaderEpoch() + 1
	}
	if next.Partition != p.Partition {
		next.PartitionEpoch++
		r.records = append(r.records, image.PartitionsRecord(p.topic.ID(), p.index, []image.Partition{next.Partition}))
	}
}

// placedAs gives a partition the replicas that later metadata shows. Those that already stand in its election stay.
func (p partition) placedAs(sets *metadatapb.ReplicaSets) partition {
	next, among := p, func(ids ...[]int32) func(int32) bool { return image.BrokerListOf(slices.Concat(ids...)...).Contains }
	next.Replicas = image.BrokerListOf(sets.GetReplicas()...)
	next.Adding, next.Removing = next.Replicas.Filter(among(sets.GetAdding())), next.Replicas.Filter(among(sets.GetRemoving()))
	next.ELR = next.Replicas.Filter(among(sets.GetIsr(), sets.GetElr()))
	next.LastKnown = next.Replicas.Filter(among(sets.GetLastKnown())).Filter(not(next.ELR.Contains))
	for id := range p.LastKnown.All() {
		next = next.alsoAwaiting(id)
	}
	return next
}

// alsoAwaiting has a partition's election hear a broker. One that is no replica becomes one that is being moved away
// from, and so keeps its log until the others are in sync.
func (p partition) alsoAwaiting(id int32) partition {
	p.ELR = without(p.ELR, id)
	if !p.Replicas.Contains(id) {
		p.Replicas, p.Removing = image.BrokerListOf(append(p.Replicas.Slice(), id)...), image.BrokerListOf(append(p.Removing.Slice(), id)...)
	}
	p.LastKnown = p.Replicas.Filter(func(member int32) bool { return member == id || p.LastKnown.Contains(member) })
	return p
}

// takeSettings keeps an outdated retention from deleting records.
func (r *rejoining) takeSettings() {
	for _, former := range r.request.GetSettings() {
		resource := image.ConfigResource{Type: image.ResourceBroker, Name: former.GetBroker()}
		if _, ofTopic := former.GetResource().(*nodepb.FormerSettings_TopicId); ofTopic {
			topic := r.img.Topics().ByID(metadatapb.UUIDFrom(former.GetTopicId()))
			if topic == nil {
				continue
			}
			resource = image.TopicResource(topic.Name())
		}
		for _, key := range configdef.KeepingKeys(resource.Type) {
			value, set := former.GetValues()[key]
			if current, had := r.img.Configs().Get(resource, key); had == set && current.Value == value {
				continue
			}
			record := image.Config{Resource: resource, Key: key, Value: value}.Record()
			if !set {
				record.GetConfig().Value = nil
			}
			r.records = append(r.records, record)
		}
	}
}

func (r *rejoining) cause() *metadatapb.Cause {
	var facts []string
	if at := raftlog.PositionFrom(r.request.GetPosition()); r.foreign {
		facts = append(facts, fmt.Sprintf("it comes from another recovery's generation %d", r.request.GetGeneration()))
	} else if r.recovery.From.Before(at) {
		facts = append(facts, fmt.Sprintf("its metadata had reached %s, past the recovered %s", at, r.recovery.From))
	}
	if r.beyondMargin {
		facts = append(facts, "its epochs or producer ids are beyond the margin")
	}
	for _, list := range []struct {
		format, noun string
		names        []string
	}{
		{"it shows other replicas for %s", "partition", r.moved},
		{"it has %s, which the recovered metadata does not know", "log", r.unknown},
		{"it sets aside %s, which the election cannot take in", "log", r.late},
	} {
		if len(list.names) > 0 {
			facts = append(facts, fmt.Sprintf(list.format, named(list.noun, list.names)))
		}
	}
	summary := fmt.Sprintf("broker %d rejoined", r.id)
	if !r.request.GetComplete() {
		summary = fmt.Sprintf("broker %d is rejoining", r.id)
	}
	if len(facts) > 0 {
		summary += ": " + strings.Join(facts, "; ")
	}
	return nodeCause(metadatapb.CauseKind_CAUSE_KIND_RECOVERY, r.id, "%s", summary)
}
