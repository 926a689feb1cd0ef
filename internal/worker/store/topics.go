// Package store keeps what a function has in the cluster: its module and its state, each in a topic, and its place in the inputs, in a
// group. It speaks Kafka's protocol, with whatever rights its client has.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/spec"
)

const (
	maxStatePartitions = 64
	// headerRoom is what an output takes beyond the largest input, which is enough for a dead letter's headers.
	headerRoom = 4 << 10
)

// Cluster is how to reach the brokers, and as whom.
type Cluster []kgo.Opt

// Dial returns a client that follows a change of leader soon.
func (c Cluster) Dial(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableClientMetrics(),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(time.Duration(tries)*25*time.Millisecond, time.Second) }),
		kgo.FetchMaxBytes(4 << 20), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(500 * time.Millisecond), // a partition that is new to a broker's fetches must wait for the one under way
	}, c, options)...)
}

// Persist repeats a step for as long as its failure may pass, and ctx allows.
func Persist(ctx context.Context, step func() error) error {
	for pause := (notify.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}); ; {
		err := step()
		if refusal, refused := errors.AsType[*kerr.Error](err); err == nil || refused && !refusal.Retriable && refusal != kerr.ConcurrentTransactions {
			return err
		}
		if _, denied := errors.AsType[*kadm.AuthError](err); denied || pause.Sleep(ctx, nil) != nil {
			return err
		}
	}
}

// Describe fails for a topic that does not exist.
func Describe(ctx context.Context, client *kgo.Client, topic string) (kadm.TopicDetail, error) {
	metadata, err := kadm.NewClient(client).Metadata(kadm.WithAuthorizedOps(ctx), topic)
	if err = cmp.Or(err, metadata.Topics[topic].Err); err != nil {
		return kadm.TopicDetail{}, fmt.Errorf("the topic %s: %w", topic, err)
	}
	return metadata.Topics[topic], nil
}

// Settings returns a topic's, or none if they may not be seen.
func Settings(ctx context.Context, client *kgo.Client, topic string) map[string]string {
	settings := map[string]string{}
	resources, _ := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	for _, resource := range resources {
		for _, config := range resource.Configs {
			settings[config.Key] = config.MaybeValue()
		}
	}
	return settings
}

// Ensure creates a topic unless it exists, and reports whether it has. With 0 partitions it gets the cluster's default.
func Ensure(ctx context.Context, client *kgo.Client, topic string, partitions int32, configs map[string]*string) (created bool, _ error) {
	if _, err := Describe(ctx, client, topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false, err
	}
	response, err := kadm.NewClient(client).CreateTopic(ctx, cmp.Or(partitions, -1), -1, configs, topic)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return false, fmt.Errorf("creating the topic %s: %w %s", topic, err, response.ErrMessage)
	}
	return err == nil, Persist(ctx, func() error {
		_, err := Describe(ctx, client, topic)
		return err
	})
}

// Width returns the most partitions that any of a function's inputs has, all of which must exist. It is 0 for a source.
func Width(ctx context.Context, client *kgo.Client, f image.Function) (partitions int32, _ error) {
	for _, input := range f.Inputs {
		topic, err := Describe(ctx, client, input)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return 0, fmt.Errorf("the input %s does not exist; create it first", input)
		} else if err != nil {
			return 0, err
		}
		partitions = max(partitions, int32(len(topic.Partitions)))
	}
	return partitions, nil
}

// Prepare creates what a function lacks, but for its module's topic, and returns the outputs among that. They take what its inputs do.
func Prepare(ctx context.Context, client *kgo.Client, f image.Function) (outputs []string, _ error) {
	width, err := Width(ctx, client, f)
	if err == nil && spec.KeepsState(f.FunctionSpec) {
		// Small segments are compacted soon, which keeps a move short.
		_, err = Ensure(ctx, client, spec.StateTopic(f), min(cmp.Or(width, f.Instances()), maxStatePartitions), map[string]*string{
			"cleanup.policy": new("compact"), "segment.bytes": new("16777216"), "max.message.bytes": new("1048588"), "unclean.leader.election.enable": new("false"),
		})
	}
	configs, largest := map[string]*string{}, 0
	for _, input := range f.Inputs {
		if size, _ := strconv.Atoi(Settings(ctx, client, input)["max.message.bytes"]); size > largest {
			largest, configs["max.message.bytes"] = size, new(strconv.Itoa(min(size, math.MaxInt32-headerRoom)+headerRoom))
		}
	}
	for _, topic := range spec.Present(f.Output, f.DeadLetter) {
		var created bool
		if err == nil {
			created, err = Ensure(ctx, client, topic, width, configs)
		}
		if created {
			outputs = append(outputs, topic)
		}
	}
	return outputs, err
}

// SkipToLatest puts a function's place at the ends of its inputs.
func SkipToLatest(ctx context.Context, client *kgo.Client, f image.Function) error {
	admin := kadm.NewClient(client)
	return Persist(ctx, func() error {
		ends, err := admin.ListCommittedOffsets(ctx, f.Inputs...)
		if err = cmp.Or(err, ends.Error()); err != nil {
			return err
		}
		return admin.CommitAllOffsets(ctx, spec.Group(f), ends.Offsets())
	})
}

// Remove deletes a function's own topics and its group, as far as they exist.
func Remove(ctx context.Context, client *kgo.Client, f image.Function) error {
	admin := kadm.NewClient(client)
	topics, err := admin.DeleteTopics(ctx, spec.CodeTopic(f), spec.StateTopic(f))
	for _, topic := range topics.Sorted() {
		if topic.Err != nil && !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, fmt.Errorf("the topic %s: %w", topic.Topic, topic.Err))
		}
	}
	if _, failure := admin.DeleteGroup(ctx, spec.Group(f)); failure != nil && !errors.Is(failure, kerr.GroupIDNotFound) {
		err = errors.Join(err, fmt.Errorf("the group %s: %w", spec.Group(f), failure))
	}
	return err
}

// FetchError returns the first of a poll's errors, or nil.
func FetchError(fetches kgo.Fetches) (first error) {
	fetches.EachError(func(topic string, partition int32, err error) {
		if topic != "" {
			err = fmt.Errorf("reading partition %d of %s: %w", partition, topic, err)
		}
		first = cmp.Or(first, err)
	})
	return first
}
