package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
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
