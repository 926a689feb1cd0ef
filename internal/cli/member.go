package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// This file has what --group adds to a consumer. It does not track which partitions are its own: it is done when
// the group has reached every partition's end, whichever member took it there.

// groupOffsets returns those that the group has committed in the topic.
func (c *consumer) groupOffsets(ctx context.Context) (map[int32]int64, error) {
	fetched, err := kadm.NewClient(c.client.Client).FetchOffsets(ctx, c.group)
	offsets := map[int32]int64{}
	for index, o := range fetched[c.client.topic] {
		if o.Err == nil && o.At >= 0 {
			offsets[index] = o.At
		}
	}
	return offsets, err
}

// resume makes the ranges start at the group's offsets, where it has any.
func (c *consumer) resume(ctx context.Context, ranges map[int32]offsetRange) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	offsets, err := c.groupOffsets(ctx)
	if err != nil {
		return c.client.explain(fmt.Sprintf("reading the offsets of group %q", c.group), err)
	}
	for index, span := range ranges {
		if offset, committed := offsets[index]; committed {
			ranges[index] = offsetRange{offset, span.end}
		}
	}
	if len(offsets) > 0 && c.command.Flags().Changed("from") {
		warn(c.command, fmt.Errorf(`--from does not count in the %s where group %q has an offset; "balsa group reset" moves those`,
			count(len(offsets), "partition"), c.group))
	}
	return nil
}

// join makes the reader a member of the group, which begins at the ranges where the group has no offset.
func (c *consumer) join(ctx context.Context, ranges map[int32]offsetRange) (leave func(), _ error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	member, err := dialBrokers(&c.remoteFlags, c.client.seeds, append(c.fetchOptions(),
		kgo.WithContext(life), kgo.ConsumerGroup(c.group), kgo.ConsumeTopics(c.client.topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		// The other members must know one of these.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer()),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for index, offset := range assigned[c.client.topic] {
				if span, known := ranges[index]; known && offset.EpochOffset().Offset < 0 {
					assigned[c.client.topic][index] = kgo.NewOffset().At(span.start)
				}
			}
			return assigned, nil
		}))...)
	if err != nil {
		end()
		return nil, err
	}
	c.reader = member.Client
	return func() {
		ctx, cancel := context.WithTimeout(life, min(c.timeout, dialTimeout))
		defer cancel()
		member.AllowRebalance()
		_ = member.LeaveGroupContext(ctx) // or else its session runs out
		end()
		member.Close()
	}, nil
}

// commit stores the places after some records that have been printed, even if the consumer is being interrupted.
func (c *consumer) commit(ctx context.Context, last map[int32]*kgo.Record) error {
	defer c.reader.AllowRebalance()
	if len(last) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
	defer cancel()
	return c.groupFailure("committing what was printed to", c.reader.CommitRecords(ctx, slices.Collect(maps.Values(last))...))
}

// groupFailure only warns of an error that joining again gets over.
func (c *consumer) groupFailure(doing string, err error) error {
	if err == nil {
		return nil
	}
	explained := c.client.explain(fmt.Sprintf("%s group %q", doing, c.group), err)
	for _, passing := range []error{kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.NotCoordinator} {
		if errors.Is(err, passing) {
			warn(c.command, fmt.Errorf("%w; some records may be read again", explained))
			return nil
		}
	}
	return explained
}

// noteOtherMembers takes in how far the group has got, and reports whether that is news.
func (c *consumer) noteOtherMembers(ctx context.Context) (moved bool) {
	offsets, _ := c.groupOffsets(ctx) // or else the next check will
	for index, offset := range offsets {
		moved = c.advance(index, offset) || moved
	}
	return moved
}
