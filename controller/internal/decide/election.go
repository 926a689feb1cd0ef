package decide

import (
	"strings"

	"github.com/balsa/balsa/image"
)

const uncleanElectionKey = "unclean.leader.election.enable"

// Election is the ground on which a leader was chosen.
type Election int

// The grounds, from the safest down.
const (
	noElection Election = iota
	PreferredElection
	InSyncElection
	EligibleElection
	BestLogElection
	UncleanElection
)

func (e Election) String() string {
	return [...]string{"none", "preferred", "in_sync", "eligible", "best_log", "unclean"}[e]
}

// Elections is a count for each [Election].
type Elections [UncleanElection + 1]int

// elector chooses leaders against one image.
type elector struct {
	*Decider
	img *image.MetadataImage
	// epochs has the active brokers.
	epochs map[int32]int64
	// forced allows unclean elections whatever the settings say.
	forced bool
	// minISR is the last answer of [image.MetadataImage.MinISR], and what it depends on.
	minISR struct {
		topic           *image.TopicImage
		replicas, value int
	}
}

func (d *Decider) elector(img *image.MetadataImage) *elector {
	e := &elector{Decider: d, img: img, epochs: map[int32]int64{}}
	for broker := range img.Cluster().Brokers() {
		if broker.Active() {
			e.epochs[broker.ID] = broker.Epoch
		}
	}
	return e
}

func (e *elector) active(id int32) bool {
	_, active := e.epochs[id]
	return active
}

func (e *elector) minISROf(p partition) int {
	if last, replicas := &e.minISR, p.Replicas.Len()-p.Adding.Len(); last.topic != p.topic || last.replicas != replicas {
		last.topic, last.replicas, last.value = p.topic, replicas, e.img.MinISR(p.topic.Name(), p.Partition)
	}
	return e.minISR.value
}

// settle is the [rule] that takes inactive brokers out of a partition's ISR, and finds it a leader
// if that leaves it with none. A healthy partition, which is nearly every one, costs no allocation
// and no look at the settings.
func (e *elector) settle(p partition) (partition, Election) {
	isr := p.ISR.Filter(e.active)
	if isr == p.ISR && p.Leader != image.NoLeader {
		return p, noElection
	}
	minISR := e.minISROf(p)
	if p = p.withISR(isr, minISR); isr.Contains(p.Leader) {
		return p, noElection
	}
	p.Leader = image.NoLeader
	p, how := e.elect(p, minISR)
	if how == EligibleElection { // the one election that adds to the ISR, and has no proposal after it
		p, _ = e.finishMove(p)
	}
	return p, how
}

func (e *elector) elect(p partition, minISR int) (partition, Election) {
	if id, found := e.firstActive(p, p.ISR); found {
		p.Leader = id
		return p, InSyncElection
	}
	if id, found := e.firstActive(p, p.ELR); found {
		return p.ledAlone(id, minISR), EligibleElection
	}
	if id, found := e.Reports.best(p, e.epochs); found {
		p.Recovering = true
		return p.ledAlone(id, minISR), BestLogElection
	}

	// A replica that was in sync not long ago is likely to lose less than one that was not.
	id, found := e.firstActive(p, p.LastKnown)
	if !found {
		id, found = e.firstActive(p, p.Replicas)
	}
	if !found || !e.mayLoseData(p.topic) || !e.forced && awaitsRecovery(e.img, p) {
		return p, noElection
	}
	p.Recovering, p.ELR, p.LastKnown = true, image.BrokerList{}, image.BrokerList{}
	return p.ledAlone(id, minISR), UncleanElection
}

// firstActive finds the active member of a set that comes first in the assignment.
func (e *elector) firstActive(p partition, set image.BrokerList) (int32, bool) {
	for id := range p.Replicas.All() {
		if set.Contains(id) && e.active(id) {
			return id, true
		}
	}
	return image.NoLeader, false
}

func (e *elector) mayLoseData(topic *image.TopicImage) bool {
	if e.forced {
		return true
	}
	for _, resource := range [...]image.ConfigResource{image.TopicResource(topic.Name()), image.ClusterResource()} {
		if config, set := e.img.Configs().Get(resource, uncleanElectionKey); set {
			return strings.EqualFold(config.Value, "true")
		}
	}
	return e.UncleanElection
}
