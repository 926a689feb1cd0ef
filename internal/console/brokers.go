package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/records"
)

// stepTimeout bounds one exchange with the brokers, so that a silent one leaves time to show the rest.
const stepTimeout = 3 * time.Second

// Kafka's levels of isolation.
const (
	readUncommitted int8 = iota
	readCommitted
)

func (c *Console) needBrokers() error {
	switch {
	case c.pulse == nil:
		return failf(http.StatusNotImplemented, "this needs a running cluster, and the console is showing a directory")
	case c.node.Brokers == nil:
		return failf(http.StatusNotImplemented, "this needs the console of a broker, and node %d is only a controller", c.node.ID)
	}
	return nil
}

// asCaller runs work with a client that has the caller's rights.
func (c *Console) asCaller(ctx context.Context, r *request, from budget, work func(context.Context, *kgo.Client) (any, error)) (any, error) {
	if err := c.needBrokers(); err != nil {
		return nil, err
	}
	return from.spend(ctx, func(ctx context.Context) (any, error) {
		client, err := c.node.Brokers.As(r.caller).Dial(kgo.RequestRetries(1))
		if err != nil {
			return nil, fmt.Errorf("no broker can be asked: %w", err)
		}
		defer client.Close()
		return work(ctx, client)
	})
}

func explain(doing string, err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		if err = shards.Errs[0].Err; shards.Errs[0].Broker.NodeID >= 0 {
			doing = fmt.Sprintf("%s: broker %d", doing, shards.Errs[0].Broker.NodeID)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s: no reply in time", doing)
	} else if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}

// listOffsets returns the offsets at a timestamp that the leaders tell of, and why any others are missing. It finds the
// leaders in the image, because the client would fetch the metadata of the whole topic.
func listOffsets(
	ctx context.Context, client *kgo.Client, topic *image.TopicImage, partitions []int32, timestamp int64, isolation int8,
) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, index := range partitions {
		if p, _ := topic.Partition(index); p.Leader != image.NoLeader {
			byLeader[p.Leader] = append(byLeader[p.Leader],
				kmsg.ListOffsetsRequestTopicPartition{Partition: index, CurrentLeaderEpoch: records.NoEpoch, Timestamp: timestamp})
		}
	}
	var (
		asking  sync.WaitGroup
		mu      sync.Mutex
		failure error
	)
	offsets := map[int32]int64{}
	for leader, wanted := range byLeader {
		asking.Go(func() {
			ask := kmsg.NewPtrListOffsetsRequest()
			ask.IsolationLevel = isolation
			ask.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic.Name(), Partitions: wanted}}
			response, err := ask.RequestWith(ctx, client.Broker(int(leader)))
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				for _, t := range response.Topics {
					for _, p := range t.Partitions {
						if p.ErrorCode == 0 {
							offsets[p.Partition] = p.Offset
						} else {
							err = kerr.ErrorForCode(p.ErrorCode)
						}
					}
				}
			}
			if err != nil {
				failure = explain(fmt.Sprintf("asking broker %d for offsets", leader), err)
			}
		})
	}
	asking.Wait()
	return offsets, failure
}
