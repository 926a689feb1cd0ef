package decide

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// useDefault stands for a count or a factor that the request leaves to the cluster.
	useDefault = -1

	// kafkaMetadataTopic is the name under which Kafka's tools ask about the quorum.
	kafkaMetadataTopic = "__cluster_metadata"
	// minTopicBytes is less than the records of a topic take, apart from its partitions.
	minTopicBytes = 50
)

// CreateTopics creates the topics that pass their checks. The others leave no record.
func (d *Decider) CreateTopics(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	request := submitted.GetCreateTopics()
	var least int64
	for _, topic := range request.GetTopics() {
		if least += minTopicBytes + leastBytes(img, d.layoutOf(img, topic)); least > int64(d.MaxBytes) {
			return d.TooLarge()
		}
	}

	var (
		out      Outcome
		response = &nodepb.CreateTopicsResponse{}
		created  []string
		twice    = repeated(request.GetTopics(), (*nodepb.NewTopic).GetName)
		folded   = map[string]string{} // the names created so far, by their folded form
	)
	for _, topic := range request.GetTopics() {
		name := topic.GetName()
		result := &nodepb.TopicResult{Name: name}
		response.Results = append(response.Results, result)
		if twice[name] {
			result.Error = repeatedTopic(name)
			continue
		}
		if result.Error = checkTopicName(img, name, folded); result.Error != nil {
			continue
		}
		var records []*metadatapb.Record
		if records, result.Error = d.createTopic(img, topic, result); result.Error != nil {
			continue
		}
		out.Records = append(out.Records, records...)
		created = append(created, name)
		folded[foldName(name)] = name
	}
	out.Cause = requestCause(submitted, "created %s", named("topic", created))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_CreateTopics{CreateTopics: response}}
	return d.whole(out, request.GetValidateOnly())
}

// createTopic returns the records of one topic, and describes it in result.
func (d *Decider) createTopic(
	img *image.MetadataImage, topic *nodepb.NewTopic, result *nodepb.TopicResult,
) ([]*metadatapb.Record, *nodepb.Error) {
	configs, err := d.initialConfigs(topic)
	if err != nil {
		return nil, err
	}
	layout := d.layoutOf(img, topic)
	switch {
	case len(topic.GetAssignments()) == 0:
	case topic.GetPartitions() != useDefault || topic.GetReplicationFactor() != useDefault:
		return nil, Errorf(kerr.InvalidRequest,
			"with a manual assignment, the partition count and the replication factor must both be -1")
	default:
		if layout.manual, err = inPartitionOrder(topic.GetAssignments()); err != nil {
			return nil, err
		}
	}
	partitions, err := d.newPartitions(img, layout)
	if err != nil {
		return nil, err
	}

	id := d.NewID()
	result.Id, result.Partitions, result.ReplicationFactor = id.Bytes(), layout.count, layout.factor
	records := []*metadatapb.Record{
		{Kind: &metadatapb.Record_Topic{Topic: &metadatapb.Topic{Id: id.Bytes(), Name: topic.GetName()}}},
	}
	records = append(records, configs...)
	return append(records, image.PartitionsRecord(id, 0, partitions)), nil
}

// layoutOf fills in the defaults. It checks nothing.
func (d *Decider) layoutOf(img *image.MetadataImage, topic *nodepb.NewTopic) layout {
	if manual := topic.GetAssignments(); len(manual) > 0 {
		return layout{count: int32(len(manual)), factor: int32(len(manual[0].GetReplicas()))}
	}
	l := layout{count: topic.GetPartitions(), factor: topic.GetReplicationFactor()}
	if l.count == useDefault {
		l.count = cmp.Or(d.Partitions, 1)
	}
	if l.factor == useDefault {
		l.everyBroker = d.ReplicationFactor == 0
		l.factor = cmp.Or(d.ReplicationFactor, max(1, brokersUpTo(img, defaultFactor)))
	}
	return l
}

func inPartitionOrder(assignments []*nodepb.Assignment) ([]*nodepb.Assignment, *nodepb.Error) {
	ordered := make([]*nodepb.Assignment, len(assignments))
	for _, assignment := range assignments {
		index := int(assignment.GetPartition())
		if index < 0 || index >= len(ordered) || ordered[index] != nil {
			return nil, Errorf(kerr.InvalidReplicaAssignment,
				"the assignment must name each of the partitions 0 to %d once, but has %d", len(ordered)-1, index)
		}
		ordered[index] = assignment
	}
	return ordered, nil
}

// initialConfigs returns a new topic's settings by key. Of a key that is given twice, the last counts.
func (d *Decider) initialConfigs(topic *nodepb.NewTopic) (records []*metadatapb.Record, err *nodepb.Error) {
	settings := map[string]string{}
	for _, given := range topic.GetConfigs() {
		if given.Value == nil {
			return nil, Errorf(kerr.InvalidConfig, "setting %s has no value", quoted(given.GetKey()))
		}
		settings[given.GetKey()] = given.GetValue()
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		config, err := d.newConfig(image.TopicResource(topic.GetName()), key, settings[key])
		if err != nil {
			return nil, err
		}
		records = append(records, config.Record())
	}
	if err := configdef.CheckTopic(settings); err != nil {
		return nil, Errorf(kerr.InvalidConfig, "%v", err)
	}
	return records, nil
}

// foldName maps the names that [image.TopicsImage.Lookalike] takes for the same to one.
func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") }

func checkTopicName(img *image.MetadataImage, name string, folded map[string]string) *nodepb.Error {
	switch err := topicname.Check(name); {
	case err != nil:
		return Errorf(kerr.InvalidTopicException, "%v", err)
	case name == kafkaMetadataTopic:
		return Errorf(kerr.InvalidRequest, "the name %q is reserved", name)
	case img.Topics().ByName(name) != nil:
		return Errorf(kerr.TopicAlreadyExists, "topic %q already exists", name)
	}
	existing, _ := img.Topics().Lookalike(name)
	if other := cmp.Or(existing, folded[foldName(name)]); other != "" {
		return Errorf(kerr.InvalidTopicException,
			"topic %q collides with topic %q, because '.' and '_' are the same in the names of metrics", name, other)
	}
	return nil
}
