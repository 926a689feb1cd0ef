package broker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/wiring/brokerwiring"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// produceTimeout bounds the wait for a handler's records to be taken, and then that for them to be stored.
	produceTimeout = 15 * time.Second
	// producerIdleTime is how long the producer of a topic outlasts its last use.
	producerIdleTime = 5 * time.Minute
	// maxFetchedPartitions bounds those that all fetches of a broker's handlers read at a time. Each costs a goroutine.
	maxFetchedPartitions = 32 << 10
	// leastFetchCost is what a fetch counts as, since each also holds up to a megabyte that no limit covers.
	leastFetchCost = 8
)

// courier carries the records of handlers to and from the leaders, this broker among them, with one of balsa's clients.
// That has a node's rights, so nothing may reach it unchecked. It costs nothing until it is used.
type courier struct {
	client  *client.Client
	fetched *semaphore.Weighted

	mu        sync.Mutex
	producers map[metadatapb.UUID]*sharedProducer
}

// sharedProducer is that of one topic, for all callers, so that their records share batches.
type sharedProducer struct {
	// opening is held while producer is read or set.
	opening  *semaphore.Weighted
	producer *client.Producer
	// These need the courier's mu.
	users int
	idle  *time.Timer
}

func newCourier(config brokerwiring.Config) (*courier, error) {
	c, err := client.New("balsa://"+config.Node.InterBrokerAddress(), client.Options{Dial: config.DialBroker, Timeout: 2 * produceTimeout})
	if err != nil {
		return nil, fmt.Errorf("the address of the inter-broker listener: %w", err)
	}
	return &courier{client: c, fetched: semaphore.NewWeighted(maxFetchedPartitions), producers: map[metadatapb.UUID]*sharedProducer{}}, nil
}

func (c *courier) close() {
	c.client.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, shared := range c.producers {
		shared.idle.Stop()
	}
	clear(c.producers)
}

// produce returns a receipt for each record, or else an error.
func (c *courier) produce(ctx context.Context, topic *image.TopicImage, records []protocol.Record) ([]protocol.Receipt, error) {
	shared := c.borrow(topic.ID())
	defer c.giveBack(topic.ID(), shared)
	taking, cancel := context.WithTimeout(ctx, produceTimeout)
	defer cancel()
	producer, err := shared.open(taking, c.client, topic.Name())
	if err != nil {
		return nil, failureOf(ctx, err)
	}
	type outcome struct {
		index int
		protocol.Receipt
	}
	receipts, outcomes, taken := make([]protocol.Receipt, len(records)), make(chan outcome, len(records)), 0
	for i, record := range records {
		err := producer.SendAsync(taking, clientRecord(record), func(r client.Receipt, err error) {
			outcomes <- outcome{i, protocol.Receipt{Partition: r.Partition, Offset: r.Offset, Err: failureOf(context.WithoutCancel(ctx), err)}}
		})
		if receipts[i].Err = failureOf(ctx, err); err == nil {
			receipts[i].Err, taken = protocol.ErrUnknownOutcome, taken+1 // until there is word of it
		}
	}
	for range taken {
		select {
		case o := <-outcomes:
			receipts[o.index] = o.Receipt
		case <-ctx.Done():
			return receipts, nil
		}
	}
	return receipts, nil
}

func (s *sharedProducer) open(ctx context.Context, c *client.Client, topic string) (_ *client.Producer, err error) {
	if err := s.opening.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.opening.Release(1)
	if s.producer == nil {
		s.producer, err = c.NewProducer(ctx, topic, client.ProducerOptions{DeliveryTimeout: produceTimeout})
	}
	return s.producer, err
}

func (c *courier) borrow(topic metadatapb.UUID) *sharedProducer {
	c.mu.Lock()
	defer c.mu.Unlock()
	shared := c.producers[topic]
	if shared == nil {
		shared = &sharedProducer{opening: semaphore.NewWeighted(1)}
		shared.idle = time.AfterFunc(producerIdleTime, func() { c.retire(topic, shared) })
		c.producers[topic] = shared
	}
	shared.users++
	return shared
}

func (c *courier) giveBack(topic metadatapb.UUID, shared *sharedProducer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if shared.users--; shared.users == 0 && c.producers[topic] == shared {
		shared.idle.Reset(producerIdleTime)
	}
}

// retire has nothing to wait for, since the producer's last record has timed out by now.
func (c *courier) retire(topic metadatapb.UUID, shared *sharedProducer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if shared.users > 0 || c.producers[topic] != shared {
		return
	}
	if delete(c.producers, topic); shared.producer != nil {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = shared.producer.Close(ended)
	}
}

// read passes on messages, and errors about lost records, for as long as yield wants them. It returns any other error.
func (c *courier) read(ctx context.Context, request protocol.FetchRequest, partitions int, yield func(protocol.Message, error) bool) error {
	if partitions = max(partitions, leastFetchCost); !c.fetched.TryAcquire(int64(partitions)) {
		return failf(protocol.ErrUnavailable, "the handlers of a broker may read %d partitions at a time, in %d fetches",
			maxFetchedPartitions, maxFetchedPartitions/leastFetchCost)
	}
	defer c.fetched.Release(int64(partitions))
	reader, err := c.client.NewReader(ctx, request.Topic,
		client.ReaderOptions{Partitions: request.Partitions, Offsets: request.Offsets, Uncommitted: request.Uncommitted})
	if err != nil {
		return failureOf(ctx, err)
	}
	defer reader.Close()
	for {
		m, err := reader.Next(ctx)
		if err = failureOf(ctx, err); err != nil && !isLoss(err) {
			return err
		} else if !yield(messageOf(m), err) {
			return nil
		}
	}
}

func clientRecord(r protocol.Record) client.Record {
	record := client.Record{Key: r.Key, Value: r.Value, Time: r.Time, Partition: r.Partition}
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, client.Header(header))
	}
	return record
}

func messageOf(m client.Message) protocol.Message {
	message := protocol.Message{Partition: m.Partition, Offset: m.Offset, Key: m.Key, Value: m.Value, Time: m.Time}
	for _, header := range m.Headers {
		message.Headers = append(message.Headers, protocol.Header(header))
	}
	return message
}
