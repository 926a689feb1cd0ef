package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/records"
)

type consumer struct {
	*consumeFlags
	command *cobra.Command
	client  *topicClient
	// reader is the client, or with --group the member.
	reader *kgo.Client
	out    *bufio.Writer
	// unfinished has what is left to read of each partition. With --follow that has no end.
	unfinished map[int32]offsetRange
	printed    int64
}

func (c *consumer) run(ctx context.Context, from origin) (err error) {
	ranges, err := c.locate(ctx, from)
	if err == nil && c.group != "" {
		err = c.resume(ctx, ranges)
	}
	if err != nil {
		return err
	}
	c.unfinished = map[int32]offsetRange{}
	for index, span := range ranges {
		c.begin(index, span)
	}
	if c.group != "" && len(c.unfinished) > 0 {
		leave, err := c.join(ctx, ranges)
		if err != nil {
			return err
		}
		defer leave()
	}
	return c.read(ctx)
}

func (c *consumer) read(ctx context.Context) error {
	for checked, heard := time.Now(), time.Now(); len(c.unfinished) > 0; {
		poll, cancel := context.WithTimeout(ctx, checkInterval)
		fetches := c.reader.PollFetches(poll)
		cancel()
		last, err := c.print(fetches)
		if err == nil && c.group != "" {
			err = c.commit(ctx, last)
		}
		if err := errors.Join(err, ctx.Err()); err != nil || len(c.unfinished) == 0 {
			return err
		}
		if fetches.NumRecords() > 0 {
			heard = time.Now()
		}
		if time.Since(checked) >= checkInterval {
			if err := c.check(ctx); err != nil {
				return err
			}
			if checked = time.Now(); !c.follow && c.catchUp(ctx, fetches.NumRecords() == 0) {
				heard = checked
			}
		}
		if err := c.failure(fetches); err != nil {
			return err
		}
		if !c.follow && len(c.unfinished) > 0 && time.Since(heard) > c.timeout+checkInterval {
			index := slices.Min(slices.Collect(maps.Keys(c.unfinished)))
			err := c.client.stuck("partition %d gave no record from offset %d within %s", index, c.unfinished[index].start, c.timeout)
			if c.group != "" {
				return fmt.Errorf(`%w; or another member may have it, which "balsa group describe" shows`, err)
			}
			return err
		}
	}
	return nil
}

func (c *consumer) begin(index int32, span offsetRange) {
	if c.follow {
		span.end = math.MaxInt64
	}
	if span.start >= span.end {
		return
	}
	if c.unfinished[index] = span; c.group == "" {
		c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.client.topic: {index: kgo.NewOffset().At(span.start)}})
	}
}

func (c *consumer) finish(index int32) {
	delete(c.unfinished, index)
	if partition := (map[string][]int32{c.client.topic: {index}}); c.group == "" {
		c.reader.RemoveConsumePartitions(partition)
	} else {
		c.reader.PauseFetchPartitions(partition)
	}
}

// advance notes that a partition has been dealt with up to an offset, and reports whether that is news.
func (c *consumer) advance(index int32, offset int64) bool {
	span, wanted := c.unfinished[index]
	if !wanted || offset <= span.start {
		return false
	}
	if c.unfinished[index] = (offsetRange{offset, span.end}); offset >= span.end {
		c.finish(index)
	}
	return true
}

// catchUp looks for progress that brings no record, and reports whether there is any.
func (c *consumer) catchUp(ctx context.Context, idle bool) (moved bool) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	moved = c.group != "" && c.noteOtherMembers(ctx)
	return idle && c.client.stable && c.skipAborted(ctx) || moved
}

// beginNew takes in the partitions that were added to a topic that is followed.
func (c *consumer) beginNew(partitions int32) {
	for index := int32(len(c.unfinished)); c.follow && len(c.partitions) == 0 && index < partitions; index++ {
		c.begin(index, offsetRange{})
	}
}

// print returns the last record that it has dealt with in each partition.
func (c *consumer) print(fetches kgo.Fetches) (map[int32]*kgo.Record, error) {
	// A group may hand out a new partition before a check has found it.
	fetches.EachPartition(func(p kgo.FetchTopicPartition) { c.beginNew(p.Partition + 1) })
	terminal, last := isTerminal(c.command.OutOrStdout()), map[int32]*kgo.Record{}
	for record := range fetches.RecordsAll() {
		span, wanted := c.unfinished[record.Partition]
		if !wanted {
			continue
		}
		if c.advance(record.Partition, record.Offset+1); record.Offset >= span.end {
			continue
		}
		if last[record.Partition] = record; record.Attrs.IsControl() {
			continue
		}
		line := c.out.AvailableBuffer()
		if c.json {
			line = appendJSONLine(line, record)
		} else {
			line = c.format.appendLine(line, record, terminal)
		}
		if _, err := c.out.Write(line); err != nil {
			return nil, err
		}
		if c.printed++; c.printed == c.count {
			clear(c.unfinished)
		}
	}
	return last, c.out.Flush()
}

// failure returns the first error that the client does not get over by itself.
func (c *consumer) failure(fetches kgo.Fetches) error {
	for _, failed := range fetches.Errors() {
		session, ofGroup := errors.AsType[*kgo.ErrGroupSession](failed.Err)
		switch _, lost := errors.AsType[*kgo.ErrDataLoss](failed.Err); {
		case lost:
			warn(c.command, failed.Err)
		case ofGroup:
			if err := c.groupFailure("reading as a member of", session.Err); err != nil {
				return err
			}
		case errors.Is(failed.Err, kerr.UnknownTopicID):
			return c.client.deleted()
		case !errors.Is(failed.Err, context.DeadlineExceeded):
			return fmt.Errorf("reading partition %d: %w", failed.Partition, plainly(failed.Err))
		}
	}
	return nil
}

// check fails if the topic is gone, or a partition stays without a leader that answers. It finishes the partitions
// whose records have been deleted meanwhile, and begins those that were added to a topic that is followed.
func (c *consumer) check(ctx context.Context) error {
	starts, err := c.client.listOffsets(ctx, slices.Collect(maps.Keys(c.unfinished)), records.Earliest, c.timeout)
	if err != nil {
		return err
	}
	for index, start := range starts {
		if start >= c.unfinished[index].end {
			c.finish(index)
		}
	}
	if c.follow && len(c.partitions) == 0 {
		ctx, cancel := context.WithTimeout(ctx, c.timeout)
		defer cancel()
		now, _ := c.client.countPartitions(ctx) // or else the next check will
		if c.group != "" && int(now) > len(c.unfinished) {
			c.reader.ForceMetadataRefresh() // which has the group share them out
		}
		c.beginNew(now)
	}
	return nil
}
