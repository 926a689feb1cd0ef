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
	group      string
	isolation  string
}

func consumeCommand() *cobra.Command {
	f := new(consumeFlags)
	command := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one on each line",
		Long: `Print a topic's records up to its present end, or with --follow until interrupted. Each partition is in
order. Records of transactions that are aborted or still open are left out.

With --group it joins that group, goes on from its offsets, and commits what it has printed.

A pipe or a file gets the bytes as they are; on a terminal, what is not plain text is quoted. With --json
each line is an object, which also has the partition, the offset, the timestamp and the headers.`,
		Example: `  balsa consume orders
  balsa consume orders --from -10m --follow --key-separator :
  balsa consume orders --group billing
  balsa consume orders --partition 2 --from 1500 --count 1 --json`,
		Args:              arguments(1, 1),
		ValidArgsFunction: f.completeTopic,
		RunE: func(command *cobra.Command, args []string) error {
			from, err := parseOrigin("from", f.from, time.Now())
			if err = errors.Join(err, f.format.check(command)); err != nil {
				return usageError(command, err)
			}
			if command.Flags().Changed("count") && f.count < 1 {
				return usageError(command, fmt.Errorf("--count is %d, and must be at least 1", f.count))
			}
			if f.isolation != isolationCommitted && f.isolation != isolationUncommitted {
				return usageError(command, fmt.Errorf("--isolation takes %s or %s, and got %q", isolationCommitted, isolationUncommitted, f.isolation))
			}
			if command.Flags().Changed("group") && f.group == "" {
				return usageError(command, errors.New("--group is empty"))
			}
			f.follow = f.follow || isEnd(f.from)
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
	flags.StringVar(&f.group, "group", "", "read as a member of this `GROUP`; --from then counts only where it has no offset")
	flags.StringVar(&f.isolation, "isolation", isolationCommitted, "the `LEVEL`: "+isolationUncommitted+" also prints aborted and open transactions")
	offer(command, "isolation", isolationCommitted, isolationUncommitted)
	command.MarkFlagsMutuallyExclusive("group", "partition")
	command.MarkFlagsMutuallyExclusive("json", "key-separator")
	command.MarkFlagsMutuallyExclusive("json", "null")
	offer(command, "from", "beginning", "end")
	return command
}

func (f *consumeFlags) fetchOptions() []kgo.Opt {
	level := kgo.ReadUncommitted()
	if f.isolation == isolationCommitted {
		level = kgo.ReadCommitted()
	}
	// A partition may end with a control record. If retention overtakes the reader, it goes on with what is left.
	return []kgo.Opt{kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxWait(checkInterval), kgo.FetchIsolationLevel(level)}
}

func (f *consumeFlags) consume(command *cobra.Command, r remote, topic string, from origin) error {
	client, err := dialTopic(command, r, topic, f.partitions, f.fetchOptions()...)
	if err != nil {
		return err
	}
	defer client.Close()
	client.stable = f.isolation == isolationCommitted
	c := &consumer{consumeFlags: f, command: command, client: client, reader: client.Client, out: bufio.NewWriterSize(command.OutOrStdout(), 64<<10)}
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
