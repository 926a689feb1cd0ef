package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// ElectLeaders holds the elections that an operator asks for: of the preferred replica, or, for
// partitions that have no leader, of any replica.
func (d *Decider) ElectLeaders(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	request := submitted.GetElectLeaders()
	b := ballot{elector: d.elector(img), won: map[partitionKey]bool{}}
	b.forced = request.GetUnclean()

	response := &nodepb.ElectLeadersResponse{}
	if request.GetAll() {
		response.Topics = b.holdAll()
	} else {
		for _, wanted := range request.GetTopics() {
			response.Topics = append(response.Topics, b.holdNamed(wanted))
		}
	}

	kind := "a preferred"
	if b.forced {
		kind = "an unclean"
	}
	out := b.changes.outcome(requestCause(submitted, "%s election was held for %s", kind, named("partition", b.names)))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_ElectLeaders{ElectLeaders: response}}
	return d.whole(out, false)
}

// ballot gathers the elections of one request.
type ballot struct {
	*elector
	changes changes
	won     map[partitionKey]bool
	names   []string
}

func (b *ballot) holdAll() (all []*nodepb.TopicElections) {
	for topic := range b.img.Topics().All() {
		var results []*nodepb.PartitionResult
		for index, state := range topic.Partitions() {
			if p := (partition{state, topic, index}); b.needed(p) {
				results = append(results, &nodepb.PartitionResult{Partition: index, Error: b.hold(p)})
			}
		}
		if len(results) > 0 {
			all = append(all, &nodepb.TopicElections{Name: topic.Name(), Partitions: results})
		}
	}
	return all
}

func (b *ballot) holdNamed(wanted *nodepb.TopicPartitions) *nodepb.TopicElections {
	topic := b.img.Topics().ByName(wanted.GetName())
	results := &nodepb.TopicElections{Name: wanted.GetName()}
	for _, index := range wanted.GetPartitions() {
		result := &nodepb.PartitionResult{Partition: index}
		switch p, found := findPartition(topic, index); {
		case topic == nil:
			result.Error = unknownTopic(wanted.GetName())
		case !found:
			result.Error = Errorf(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", topic.Name(), index)
		case !b.needed(p) || b.won[p.key()]:
			result.Error = Errorf(kerr.ElectionNotNeeded, "partition %s needs no such election", p)
		default:
			result.Error = b.hold(p)
		}
		results.Partitions = append(results.Partitions, result)
	}
	return results
}

func (b *ballot) needed(p partition) bool {
	if b.forced {
		return p.Leader == image.NoLeader
	}
	return p.Leader != p.Replicas.At(0)
}

func (b *ballot) hold(p partition) *nodepb.Error {
	next, how := p, PreferredElection
	if b.forced {
		if next, how = b.settle(p); how == noElection {
			return Errorf(kerr.EligibleLeadersNotAvailable, "no replica of partition %s is on an active broker", p)
		}
	} else if next.Leader = p.Replicas.At(0); !b.active(next.Leader) || !p.ISR.Contains(next.Leader) {
		return Errorf(kerr.PreferredLeaderNotAvailable,
			"broker %d, the preferred leader of partition %s, is not active and in sync", next.Leader, p)
	}
	b.changes.add(p, next, how)
	b.won[p.key()] = true
	b.names = append(b.names, p.String())
	return nil
}

// BalanceLeaders takes one step towards every partition being led by its preferred replica, where that is in
// sync. It leaves alone those that are being moved, whose preferred replica may be about to change.
func (d *Decider) BalanceLeaders(img *image.MetadataImage) Outcome {
	var c changes
	active := d.elector(img).active
	c.sweep(allTopics(img), d.stepBytes(), func(p partition) (partition, Election) {
		if preferred := p.Replicas.At(0); preferred != p.Leader && p.ISR.Contains(preferred) && active(preferred) && !p.moving() {
			p.Leader = preferred
		}
		return p, PreferredElection
	})
	return c.outcome(nodeCause(metadatapb.CauseKind_CAUSE_KIND_LEADER_BALANCE, d.NodeID,
		"partitions went back to their preferred leaders (auto.leader.rebalance.enable)"))
}
