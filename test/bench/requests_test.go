package bench

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%06d", prefix, i))
	}
	return names
}

// create makes topics with three replicas, in one request. A topic that an earlier try made counts as made.
func (c *cluster) create(through *node, names []string, partitions int32) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 3})
	}
	response, err := request.RequestWith(c.tb.Context(), through.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("creating %s: %w", topic.Topic, err)
		}
	}
	return nil
}

type partitionCheck func(kmsg.MetadataResponseTopicPartition) bool

func led(p kmsg.MetadataResponseTopicPartition) bool    { return p.Leader >= 0 }
func inSync(p kmsg.MetadataResponseTopicPartition) bool { return led(p) && len(p.ISR) == 3 }

func ledByAnotherThan(n *node) partitionCheck {
	return func(p kmsg.MetadataResponseTopicPartition) bool { return led(p) && p.Leader != n.id }
}

func (c *cluster) describe(broker *node, names []string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request.RequestWith(c.tb.Context(), broker.client)
}

// shown waits until each of the brokers shows every partition of the topics in some state, and returns the
// time since began. It polls for the last topic alone first, which spares both sides large answers that
// are of no use.
func (c *cluster) shown(began time.Time, brokers []*node, names []string, good partitionCheck) (elapsed time.Duration) {
	c.tb.Helper()
	stages := [][]string{names}
	if len(names) > 1 {
		stages = [][]string{names[len(names)-1:], names}
	}
	for _, stage := range stages {
		for _, broker := range brokers {
			elapsed = c.until(began, func() error { return c.shows(broker, stage, good) })
		}
	}
	return elapsed
}

func (c *cluster) shows(broker *node, names []string, good partitionCheck) error {
	response, err := c.describe(broker, names)
	if err != nil {
		return err
	}
	if len(response.Topics) != len(names) {
		return fmt.Errorf("broker %d shows %d topics of %d", broker.id, len(response.Topics), len(names))
	}
	for _, topic := range response.Topics {
		if topic.ErrorCode != 0 || len(topic.Partitions) == 0 {
			return fmt.Errorf("broker %d does not show %s (error %d)", broker.id, *topic.Topic, topic.ErrorCode)
		}
		for _, p := range topic.Partitions {
			if !good(p) {
				return fmt.Errorf("broker %d shows %s/%d with leader %d and ISR %v", broker.id, *topic.Topic, p.Partition, p.Leader, p.ISR)
			}
		}
	}
	return nil
}

// leadersAnswer asks the leader of each partition of the topics for its end offset.
func (c *cluster) leadersAnswer(names []string) error {
	described, err := c.describe(c.brokers()[0], names)
	if err != nil {
		return err
	}
	for _, broker := range c.brokers() {
		request := kmsg.NewPtrListOffsetsRequest()
		for _, topic := range described.Topics {
			asked := kmsg.ListOffsetsRequestTopic{Topic: *topic.Topic}
			for _, p := range topic.Partitions {
				if p.Leader == broker.id {
					asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: -1, Timestamp: -1})
				}
			}
			request.Topics = append(request.Topics, asked)
		}
		response, err := request.RequestWith(c.tb.Context(), broker.client)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return fmt.Errorf("the end of %s/%d on broker %d: %w", topic.Topic, p.Partition, broker.id, err)
				}
			}
		}
	}
	return nil
}

// active waits until all three controllers have the whole log, and returns the active one.
func (c *cluster) active() (leader *node) {
	c.tb.Helper()
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	began := time.Now()
	c.until(began, func() error {
		response, err := request.RequestWith(c.tb.Context(), c.brokers()[0].client)
		if err != nil || len(response.Topics) == 0 || response.Topics[0].Partitions[0].ErrorCode != 0 {
			return errors.Join(errors.New("the quorum was not described"), err)
		}
		quorum := response.Topics[0].Partitions[0]
		for _, voter := range quorum.CurrentVoters {
			if voter.LogEndOffset < quorum.HighWatermark || voter.LastFetchTimestamp < began.UnixMilli() {
				return fmt.Errorf("controller %d is behind", voter.ReplicaID)
			}
		}
		leader = c.nodes[quorum.LeaderID-1]
		return nil
	})
	return leader
}
