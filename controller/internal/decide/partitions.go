package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/controller/internal/placement"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
)

const (
	defaultFactor = 3
	// minPartitionBytes is a byte in each column of a Partitions record.
	minPartitionBytes = 4
)

// layout describes partitions that are to be made.
type layout struct {
	count, factor int32
	// manual has an assignment for each partition, or is nil.
	manual []*nodepb.Assignment
	// everyBroker says that the factor was derived from the number of registered brokers, so that
	// those that are shutting down may be needed to reach it.
	everyBroker bool
}

// leastBytes is what partitions are charged before anything is allocated for them. It also counts
// their replicas, which take memory even where the record stores them once.
func leastBytes(img *image.MetadataImage, l layout) int64 {
	return int64(max(l.count, 0)) * int64(max(minPartitionBytes, brokersUpTo(img, l.factor)))
}

// brokersUpTo counts the registered brokers, but no further than limit.
func brokersUpTo(img *image.MetadataImage, limit int32) (count int32) {
	for range img.Cluster().Brokers() {
		if count >= limit {
			break
		}
		count++
	}
	return count
}

// CreatePartitions grows topics. The new partitions have as many replicas as partition 0, or as it is being moved to.
func (d *Decider) CreatePartitions(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	request := submitted.GetCreatePartitions()
	var (
		out      Outcome
		response = &nodepb.CreatePartitionsResponse{}
		grown    []string
		twice    = repeated(request.GetTopics(), (*nodepb.NewPartitions).GetName)
		least    int64
	)
	for _, wanted := range request.GetTopics() {
		result := &nodepb.TopicResult{Name: wanted.GetName()}
		response.Results = append(response.Results, result)
		if twice[wanted.GetName()] {
			result.Error = repeatedTopic(wanted.GetName())
			continue
		}
		topic := img.Topics().ByName(wanted.GetName())
		var growth layout
		growth, result.Error = growthOf(topic, wanted)
		if least += leastBytes(img, growth); least > int64(d.MaxBytes) {
			return d.TooLarge()
		}
		if result.Error != nil {
			continue
		}
		var partitions []image.Partition
		if partitions, result.Error = d.newPartitions(img, growth); result.Error != nil {
			continue
		}
		result.Id, result.Partitions, result.ReplicationFactor = topic.ID().Bytes(), wanted.GetCount(), growth.factor
		out.Records = append(out.Records, image.PartitionsRecord(topic.ID(), topic.PartitionCount(), partitions))
		grown = append(grown, topic.Name())
	}
	out.Cause = requestCause(submitted, "added partitions to %s", named("topic", grown))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_CreatePartitions{CreatePartitions: response}}
	return d.whole(out, request.GetValidateOnly())
}

func growthOf(topic *image.TopicImage, wanted *nodepb.NewPartitions) (layout, *nodepb.Error) {
	first, found := findPartition(topic, 0)
	if !found {
		return layout{}, unknownTopic(wanted.GetName())
	}
	if topicname.Coordinated(topic.Name()) {
		return layout{}, Errorf(kerr.InvalidPartitions, "topic %q cannot grow, because its coordinators would look for their state in other partitions", topic.Name())
	}
	if wanted.GetCount() <= topic.PartitionCount() {
		return layout{}, Errorf(kerr.InvalidPartitions, "topic %q has %d partition(s), so %d would not be an increase",
			topic.Name(), topic.PartitionCount(), wanted.GetCount())
	}
	growth := layout{count: wanted.GetCount() - topic.PartitionCount(), factor: int32(first.Replicas.Len() - first.Removing.Len())}
	if wanted.GetManual() {
		if growth.manual = wanted.GetAssignments(); len(growth.manual) != int(growth.count) {
			return growth, Errorf(kerr.InvalidReplicaAssignment,
				"the request adds %d partition(s), but has %d assignment(s)", growth.count, len(growth.manual))
		}
	}
	return growth, nil
}

// newPartitions gives partitions their first state: the active replicas are in sync, and the first
// of them leads.
func (d *Decider) newPartitions(img *image.MetadataImage, l layout) ([]image.Partition, *nodepb.Error) {
	replicasOf, err := d.assign(img, l)
	if err != nil {
		return nil, err
	}
	active := d.elector(img).active
	partitions := make([]image.Partition, l.count)
	for i := range partitions {
		replicas := image.BrokerListOf(replicasOf(i)...)
		isr := replicas.Filter(active)
		if isr.Len() == 0 {
			return nil, Errorf(kerr.InvalidReplicaAssignment, "all of the brokers %s are fenced or shutting down", replicas)
		}
		partitions[i] = image.Partition{ReplicaSets: image.ReplicaSets{Replicas: replicas, ISR: isr}, Leader: isr.At(0)}
	}
	return partitions, nil
}

// assign checks a layout, and returns a function to be called for each partition in turn.
func (d *Decider) assign(img *image.MetadataImage, l layout) (func(i int) []int32, *nodepb.Error) {
	switch {
	case l.manual != nil:
		return func(i int) []int32 { return l.manual[i].GetReplicas() }, checkAssignments(img, l)
	case l.factor < 1:
		return nil, Errorf(kerr.InvalidReplicationFactor,
			"the replication factor is %d; it must be at least 1, or -1 for the default", l.factor)
	case l.count < 1:
		return nil, Errorf(kerr.InvalidPartitions,
			"the partition count is %d; it must be at least 1, or -1 for the default", l.count)
	}
	var usable, stopping []placement.Broker
	for b := range img.Cluster().Brokers() {
		candidate := placement.Broker{ID: b.ID, Rack: b.Rack, Fenced: !b.Active()}
		if b.ShuttingDown && !b.Fenced {
			stopping = append(stopping, candidate)
		} else {
			usable = append(usable, candidate)
		}
	}
	if l.everyBroker && len(usable) < int(l.factor) {
		usable = append(usable, stopping...)
	}
	placer, err := placement.New(usable, int(l.factor), d.Rand)
	if err != nil {
		return nil, Errorf(kerr.InvalidReplicationFactor, "a replication factor of %d cannot be reached: %v", l.factor, err)
	}
	return func(int) []int32 { return placer.Next() }, nil
}

func checkAssignments(img *image.MetadataImage, l layout) *nodepb.Error {
	for _, assignment := range l.manual {
		replicas := assignment.GetReplicas()
		if len(replicas) == 0 {
			return Errorf(kerr.InvalidReplicaAssignment, "an assignment has no replicas")
		}
		if len(replicas) != int(l.factor) {
			return Errorf(kerr.InvalidReplicaAssignment,
				"an assignment has %d replica(s), where other partitions of the topic have %d", len(replicas), l.factor)
		}
		for i, id := range replicas {
			if _, registered := img.Cluster().Broker(id); !registered {
				return Errorf(kerr.InvalidReplicaAssignment, "an assignment names broker %d, which is not registered", id)
			}
			if slices.Contains(replicas[:i], id) {
				return Errorf(kerr.InvalidReplicaAssignment, "an assignment names broker %d more than once", id)
			}
		}
	}
	return nil
}
