package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/interop/oracle"
)

const (
	// steadyBroker is never stopped, and restartedBroker is the only one that is.
	steadyBroker, restartedBroker = 4, 6
	// markerTopic is the topic whose setting settle changes.
	markerTopic = "marker"
)

var (
	brokerIDs = nodeIDs[3:]
	bootstrap = oracle.Address(steadyBroker)
)

// site is a cluster with a client of its own, which sets the scene for a tool or a client under test
// and looks at what that has done. Whatever it reads includes every change that has been acknowledged.
type site struct {
	cluster *cluster
	client  *kgo.Client
	marks   atomic.Int64
}

func newSite(t *testing.T, c *cluster) *site {
	s := &site{cluster: c, client: newFranzClient(t)}
	s.create(t, markerTopic, []int32{steadyBroker})
	return s
}

func newFranzClient(t *testing.T) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.MetadataMinAge(10*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// settle waits until every running broker shows all changes so far. Brokers apply changes in order,
// so it makes one more and waits for that. It does so twice, for Kafka shows a batch of changes
// before it has reconfigured itself by them.
func (s *site) settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, procs.Patience)
	defer cancel()
	for range 2 {
		mark := strconv.FormatInt(s.marks.Add(1), 10)
		for err := s.showMark(ctx, mark); err != nil; err = s.showMark(ctx, mark) {
			if ctx.Err() != nil {
				return fmt.Errorf("waiting for the brokers to show a change: %w", err)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return nil
}

func (s *site) showMark(ctx context.Context, mark string) error {
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: markerTopic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: &mark}},
	}}
	response, err := request.RequestWith(ctx, s.client.Broker(steadyBroker))
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.Resources[0].ErrorCode); err != nil {
		return err
	}
	for _, id := range brokerIDs {
		if !s.cluster.nodes[id].Running() {
			continue
		}
		shown, err := s.configs(ctx, id, kmsg.ConfigResourceTypeTopic, markerTopic, kmsg.ConfigSourceDynamicTopicConfig)
		if err != nil || shown["retention.ms"] != mark {
			return errors.Join(fmt.Errorf("broker %d shows %v, and not mark %s", id, shown, mark), err)
		}
	}
	return nil
}

// settings are configs by their keys.
type settings = map[string]string

func (s *site) configs(
	ctx context.Context, broker int32, kind kmsg.ConfigResourceType, name string, source kmsg.ConfigSource,
) (settings, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}
	response, err := request.RequestWith(ctx, s.client.Broker(int(broker)))
	if err != nil {
		return nil, err
	}
	found := settings{}
	for _, config := range response.Resources[0].Configs {
		if config.Source == source && config.Value != nil {
			found[config.Name] = *config.Value
		}
	}
	return found, kerr.ErrorForCode(response.Resources[0].ErrorCode)
}

// topicSettings returns what has been set on a topic itself.
func (s *site) topicSettings(t *testing.T, topic string) settings {
	t.Helper()
	require.NoError(t, s.settle(t.Context()))
	found, err := s.configs(t.Context(), steadyBroker, kmsg.ConfigResourceTypeTopic, topic, kmsg.ConfigSourceDynamicTopicConfig)
	require.NoError(t, err)
	return found
}

// brokerSettings returns what has been set on one broker at run time.
func (s *site) brokerSettings(t *testing.T, id int32) settings {
	t.Helper()
	require.NoError(t, s.settle(t.Context()))
	found, err := s.configs(t.Context(), id, kmsg.ConfigResourceTypeBroker, fmt.Sprint(id), kmsg.ConfigSourceDynamicBrokerConfig)
	require.NoError(t, err)
	return found
}

// layout is a topic's replicas, by partition.
type layout = [][]int32

// partitions returns a topic's partitions in order, or none if there is no such topic.
func (s *site) partitions(t *testing.T, topic string) []kmsg.MetadataResponseTopicPartition {
	t.Helper()
	require.NoError(t, s.settle(t.Context()))
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(t.Context(), s.client.Broker(steadyBroker))
	require.NoError(t, err)
	if err := kerr.ErrorForCode(response.Topics[0].ErrorCode); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		require.NoError(t, err)
	}
	return slices.SortedFunc(slices.Values(response.Topics[0].Partitions), func(a, b kmsg.MetadataResponseTopicPartition) int {
		return int(a.Partition - b.Partition)
	})
}

func (s *site) layout(t *testing.T, topic string) (replicas layout) {
	t.Helper()
	for _, partition := range s.partitions(t, topic) {
		replicas = append(replicas, partition.Replicas)
	}
	return replicas
}

func (s *site) leaders(t *testing.T, topic string) (leaders []int32) {
	t.Helper()
	for _, partition := range s.partitions(t, topic) {
		leaders = append(leaders, partition.Leader)
	}
	return leaders
}

func (s *site) create(t *testing.T, topic string, replicas ...[]int32) {
	t.Helper()
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for partition, ids := range replicas {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: ids})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(t.Context(), s.client)
	require.NoError(t, err)
	require.NoError(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	require.NoError(t, s.settle(t.Context()))
}

// displaceLeaders creates topics of three partitions that prefer broker 6, but are led by broker 4.
func (s *site) displaceLeaders(t *testing.T, topics ...string) {
	for _, topic := range topics {
		s.create(t, topic, slices.Repeat(layout{{6, 4, 5}}, 3)...)
	}
	s.stopBroker(t)
	s.restartBroker(t)
	for _, topic := range topics {
		require.Equal(t, []int32{4, 4, 4}, s.leaders(t, topic))
	}
}

// stopBroker stops broker 6, and waits until the others no longer list it.
func (s *site) stopBroker(t *testing.T) {
	s.cluster.Stop(restartedBroker)
	s.await(t, func(metadata kadm.Metadata) error {
		if ids := metadata.Brokers.NodeIDs(); slices.Contains(ids, restartedBroker) {
			return fmt.Errorf("the brokers are %v", ids)
		}
		return nil
	})
}

// restartBroker starts broker 6 again, and waits until it serves and all replicas are in sync.
func (s *site) restartBroker(t *testing.T) {
	s.cluster.Start(restartedBroker)
	procs.Eventually(t, func() error { return oracle.SeesAllBrokers(restartedBroker) })
	s.await(t, func(metadata kadm.Metadata) (err error) {
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("a partition is not whole: %+v", p)
			}
		})
		return err
	})
}

func (s *site) await(t *testing.T, check func(kadm.Metadata) error) {
	procs.Eventually(t, func() error {
		metadata, err := kadm.NewClient(s.client).Metadata(t.Context())
		if err != nil {
			return err
		}
		return check(metadata)
	})
	require.NoError(t, s.settle(t.Context()))
}
