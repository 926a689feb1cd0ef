package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"
)

// ConsumerOptions sets up a consumer. The zero value has the defaults.
type ConsumerOptions struct {
	_ [0]func() // so that no program compares two, and a field of any type can be added

	// Start says where to begin in a partition for which the group has no offset. That place is committed like any other.
	Start Start
	// ManualCommit has only Commit store offsets. What is not committed when its partition goes to another member is seen again there.
	ManualCommit bool
	// RebalanceTimeout is how long the caller may take over a message whose partition is wanted for another member. The
	// default is 5 minutes.
	RebalanceTimeout time.Duration
	// Uncommitted also reads the records of transactions that are open or were aborted.
	Uncommitted bool
}

// Consumer is a member of a group, and reads the partitions that the broker assigns to it.
//
// A message is done when the caller asks for the next, or calls Commit. What is done is committed every second, before a partition goes
// to another member, and at Close. So a message is seen again only after a crash, or if it was in hand at Close.
// One goroutine at a time may read, and any may call the other methods.
type Consumer struct {
	inbox  *inbox
	member *member
	once   sync.Once
}

// NewConsumer joins a group, which need not exist, for some topics, which must. Close it.
func (c *Client) NewConsumer(ctx context.Context, group string, topics []string, options ConsumerOptions) (*Consumer, error) {
	if group == "" || len(topics) == 0 || options.RebalanceTimeout < 0 || options.RebalanceTimeout > 24*time.Hour {
		return nil, errors.New("a consumer needs a group and a topic, and its rebalance timeout must be from 0 to 24 hours")
	}
	options.RebalanceTimeout = cmp.Or(options.RebalanceTimeout, 5*time.Minute)
	in := c.newInbox(options.Uncommitted)
	m := &member{inbox: in, options: options, group: group, id: rand.Text(), turn: make(chan struct{}, 1), owned: map[partitionID]*tenure{}}
	var err error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		var t *topic
		if t, err = c.lookup.open(ctx, name); err != nil {
			break
		}
		m.topics = append(m.topics, t)
	}
	if err == nil {
		err = c.retry(ctx, m.heartbeat)
	}
	if err != nil {
		m.release()
		return nil, fmt.Errorf("joining the group %.300s: %w", group, err)
	}
	in.spawn(m.run)
	return &Consumer{inbox: in, member: m}, nil
}

// Next is as [Reader.Next].
func (c *Consumer) Next(ctx context.Context) (Message, error) { return c.inbox.next(ctx) }

// Messages is as [Reader.Messages].
func (c *Consumer) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return c.inbox.messages(ctx)
}

// Commit stores the group's place after all the messages that this consumer has given out, in the partitions that it still has.
func (c *Consumer) Commit(ctx context.Context) error {
	if c.inbox.ctx.Err() != nil {
		return ErrClosed
	}
	c.inbox.mu.Lock()
	c.inbox.finishMessage()
	c.inbox.mu.Unlock()
	return c.member.persist(ctx, c.member.commit)
}

// Close commits what is done and leaves the group, whose other members then need not wait for a timeout. It frees the consumer even if it fails.
func (c *Consumer) Close(ctx context.Context) (err error) {
	c.once.Do(func() {
		m := c.member
		m.release()
		if !m.options.ManualCommit {
			err = m.persist(ctx, m.commit)
		}
		err = errors.Join(err, m.persist(ctx, m.quit))
	})
	return err
}
