// Package kafkatest is a real Kafka client, aimed at one node, for the tests of whole clusters.
package kafkatest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Admin sends each request once, to one node, so that a test knows who answered what. Its errors
// wrap Kafka's, from package kerr.
type Admin struct {
	client *kgo.Client
	// Timeout is what the node is given for a request.
	Timeout time.Duration
}

// Dial returns an Admin that connects when it is first used, and again after a failure.
func Dial(tb testing.TB, address string) *Admin {
	tb.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ClientID("test"), kgo.RequestTimeoutOverhead(time.Minute))
	require.NoError(tb, err)
	tb.Cleanup(client.Close)
	return &Admin{client: client, Timeout: 30 * time.Second}
}

// Request implements [kmsg.Requestor].
func (a *Admin) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, a.Timeout+5*time.Second)
	defer cancel()
	if timed, ok := request.(kmsg.SetTimeoutRequest); ok {
		timed.SetTimeout(int32(a.Timeout.Milliseconds()))
	}
	return a.client.SeedBrokers()[0].Request(ctx, request)
}

func codeError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil {
		return errors.Join(err, errors.New(*message))
	}
	return err
}

// CreateTopic creates a topic that the controller places.
func (a *Admin) CreateTopic(ctx context.Context, name string, partitions int32, replicas int16) error {
	return a.create(ctx, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas})
}

// PlaceTopic creates a topic with one partition for each list of replicas.
func (a *Admin) PlaceTopic(ctx context.Context, name string, replicas ...[]int32) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, ids := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: ids})
	}
	return a.create(ctx, topic)
}

func (a *Admin) create(ctx context.Context, topic kmsg.CreateTopicsRequestTopic) error {
	response, err := (&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}}).RequestWith(ctx, a)
	if err != nil {
		return err
	}
	return codeError(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

// DeleteTopic deletes a topic.
func (a *Admin) DeleteTopic(ctx context.Context, name string) error {
	response, err := (&kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}).RequestWith(ctx, a)
	if err != nil {
		return err
	}
	return codeError(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

// SetConfig sets one setting of a topic.
func (a *Admin) SetConfig(ctx context.Context, topic, key, value string) error {
	response, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}}).RequestWith(ctx, a)
	if err != nil {
		return err
	}
	return codeError(response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
}

// ElectPreferred holds a preferred election wherever one is needed, and returns how many were.
func (a *Admin) ElectPreferred(ctx context.Context) (elected int, err error) {
	response, err := new(kmsg.ElectLeadersRequest).RequestWith(ctx, a)
	if err != nil {
		return 0, err
	}
	errs := []error{codeError(response.ErrorCode, nil)}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			errs = append(errs, codeError(p.ErrorCode, p.ErrorMessage))
			elected++
		}
	}
	return elected, errors.Join(errs...)
}

// Metadata describes the brokers and all topics.
func (a *Admin) Metadata(ctx context.Context) (*kmsg.MetadataResponse, error) {
	return kmsg.NewPtrMetadataRequest().RequestWith(ctx, a)
}
