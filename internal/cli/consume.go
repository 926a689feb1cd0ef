package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/records"
)

const (
	// checkInterval is how often a consumer makes sure that its partitions are still there.
	checkInterval = time.Second
	// lastWriteAllowance is how long an interrupted consumer has to print what it holds.
	lastWriteAllowance = time.Second
)

type consumeFlags struct {
	remoteFlags
	format     lineFormat
	from       string
	partitions []int32
	count      int64
	follow     bool
}

func consumeCommand() *cobra.Command {
	f := new(consumeFlags)
	command := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one on each line",
		Long: `Print a topic's records up to its present end, or with --follow until interrupted. Each partition is in
order. No consumer group is joined, and no offset is committed.

A pipe or a file gets the bytes as they are; on a terminal, what is not plain text is quoted. With --json
each line is an object, which also has the partition, the offset, the timestamp and the headers.`,
		Example: `  balsa consume orders
  balsa consume orders --from -10m --follow --key-separator :
  balsa consume orders --partition 2 --from 1500 --count 1 --json`,
		Args:              arguments(1, 1),
		ValidArgsFunction: f.completeTopic,
		RunE: func(command *cobra.Command, args []string) error {
			from, err := parseOrigin(f.from, time.Now())
			if err = errors.Join(err, f.format.check(command)); err != nil {
				return usageError(command, err)
			}
			if command.Flags().Changed("count") && f.count < 1 {
				return usageError(command, fmt.Errorf("--count is %d, and must be at least 1", f.count))
			}
			f.follow = f.follow || f.from == "end"
			return f.run(func(command *cobra.Command, r remote, args []string) error {
				return f.consume(command, r, args[0], from)
			})(command, args)
		},
	}
	f.addTo(command)
	f.format.addTo(command, "print each key, and this `TEXT` after it", "print this `TEXT` for a null key or value")
	flags := command.Flags()
	flags.StringVar(&f.from, "from", "beginning", "`WHERE` to begin in each partition: "+originForms)
	flags.Int32SliceVar(&f.partitions, "partition", nil, "read only these partitions, as `N,N`")
	flags.Lookup("partition").DefValue = ""
	flags.Int64Var(&f.count, "count", 0, "stop after `N` records")
	flags.BoolVarP(&f.follow, "follow", "f", false, `wait for new records, as "--from end" does`)
	command.MarkFlagsMutuallyExclusive("json", "key-separator")
	command.MarkFlagsMutuallyExclusive("json", "null")
	offer(command, "from", "beginning", "end")
	return command
}

func (f *consumeFlags) consume(command *cobra.Command, r remote, topic string, from origin) error {
	// A partition may end with a control record. If retention overtakes the reader, it goes on with what is left.
	client, err := dialTopic(command, r, topic, f.partitions, kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxWait(checkInterval))
	if err != nil {
		return err
	}
	defer client.Close()
	c := &consumer{consumeFlags: f, command: command, client: client, out: bufio.NewWriterSize(command.OutOrStdout(), 64<<10)}
	return withSignals(command.Context(), func(_, asked context.Context) error {
		var err error
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			err = c.run(asked, from)
		}()
		select {
		case <-ended:
			if asked.Err() == nil && !errors.Is(err, syscall.EPIPE) {
				return err
			}
		case <-asked.Done():
			// A write to a full pipe cannot be interrupted, and is left to the end of the process.
			select {
			case <-ended:
			case <-time.After(lastWriteAllowance):
			}
		}
		return nil
	})
}

type consumer struct {
	*consumeFlags
	command *cobra.Command
	client  *topicClient
	out     *bufio.Writer
	// unfinished has what is left to read of each partition. With --follow that has no end.
	unfinished map[int32]offsetRange
	printed    int64
}

func (c *consumer) run(ctx context.Context, from origin) (err error) {
	partitions := c.partitions
	if len(partitions) == 0 {
		for index := range c.client.partitions {
			partitions = append(partitions, index)
		}
	}
	ranges, err := from.locate(ctx, c.client, slices.Compact(slices.Sorted(slices.Values(partitions))), c.timeout)
	if err != nil {
		return err
	}
	c.unfinished = map[int32]offsetRange{}
	for index, span := range ranges {
		c.begin(index, span)
	}
	for checked, heard := time.Now(), time.Now(); len(c.unfinished) > 0; {
		poll, cancel := context.WithTimeout(ctx, checkInterval)
		fetches := c.client.PollFetches(poll)
		cancel()
		if err := errors.Join(c.print(fetches), ctx.Err()); err != nil || len(c.unfinished) == 0 {
			return err
		}
		if fetches.NumRecords() > 0 {
			heard = time.Now()
		}
		if time.Since(checked) >= checkInterval {
			if err := c.check(ctx); err != nil {
				return err
			}
			checked = time.Now()
		}
		if err := c.failure(fetches); err != nil {
			return err
		}
		if !c.follow && len(c.unfinished) > 0 && time.Since(heard) > c.timeout+checkInterval {
			index := slices.Min(slices.Collect(maps.Keys(c.unfinished)))
			return c.client.stuck("partition %d gave no record from offset %d within %s", index, c.unfinished[index].start, c.timeout)
		}
	}
	return nil
}

func (c *consumer) begin(index int32, span offsetRange) {
	if c.follow {
		span.end = math.MaxInt64
	}
	if span.start < span.end {
		c.unfinished[index] = span
		c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.client.topic: {index: kgo.NewOffset().At(span.start)}})
	}
}

func (c *consumer) finish(index int32) {
	delete(c.unfinished, index)
	c.client.RemoveConsumePartitions(map[string][]int32{c.client.topic: {index}})
}

func (c *consumer) print(fetches kgo.Fetches) error {
	terminal := isTerminal(c.command.OutOrStdout())
	for record := range fetches.RecordsAll() {
		span, wanted := c.unfinished[record.Partition]
		if !wanted {
			continue
		}
		if c.unfinished[record.Partition] = (offsetRange{record.Offset + 1, span.end}); record.Offset+1 >= span.end {
			c.finish(record.Partition)
		}
		if record.Offset >= span.end || record.Attrs.IsControl() {
			continue
		}
		line := c.out.AvailableBuffer()
		if c.json {
			line = appendJSONLine(line, record)
		} else {
			line = c.format.appendLine(line, record, terminal)
		}
		if _, err := c.out.Write(line); err != nil {
			return err
		}
		if c.printed++; c.printed == c.count {
			clear(c.unfinished)
		}
	}
	return c.out.Flush()
}

// failure returns the first error that the client does not get over by itself.
func (c *consumer) failure(fetches kgo.Fetches) error {
	for _, failed := range fetches.Errors() {
		switch _, lost := errors.AsType[*kgo.ErrDataLoss](failed.Err); {
		case lost:
			warn(c.command, failed.Err)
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
		for index := int32(len(c.unfinished)); index < now; index++ {
			c.begin(index, offsetRange{})
		}
	}
	return nil
}
