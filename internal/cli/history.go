package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/inspect"
)

// This file has the verbs of "balsa image" that look at more than one image.

func (f *imageFlags) whyCommand() *cobra.Command {
	var since pointFlag
	command := &cobra.Command{
		Use:   "why PATH",
		Short: "Tell what happened to the thing at a path, and why",
		Long: `Tell what happened to the thing at a path and to everything under it, oldest first, with the cause of
each change. The thing may have been deleted since. A topic's history includes its settings, and one
setting is at /configs/topic/NAME/KEY or /configs/broker/ID/KEY.

Apache Kafka stores no causes. For its directories, each change is shown with what else its batch holds.`,
		Example: `  balsa image why /topics/orders/0
  balsa image why /cluster/brokers/4 --since -1h
  balsa image why /configs/topic/orders/retention.ms`,
		Args:              arguments(1, 1),
		ValidArgsFunction: f.completePath,
		RunE: func(command *cobra.Command, args []string) error {
			journal, err := f.journal(command)
			if err != nil {
				return err
			}
			return journal.Why(command.Context(), command.OutOrStdout(), args[0], f.span(since), f.json)
		},
	}
	command.Flags().Var(&since, "since", "leave out what happened before this `POINT`")
	return command
}

func (f *imageFlags) logCommand() *cobra.Command {
	var since pointFlag
	var filter inspect.RecordFilter
	var broker int32
	command := &cobra.Command{
		Use:   "log",
		Short: "List the records of the metadata log, with their causes",
		Long: `List the operations of the metadata log, oldest first, each with its cause and its records. Long records
are cut short, except in JSON.`,
		Example: `  balsa image log --since -10m
  balsa image log --topic orders --type config
  balsa image log --broker 4 --since 120 --at 180 --json`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			journal, err := f.journal(command)
			if err != nil {
				return err
			}
			if broker < 0 {
				return usageError(command, fmt.Errorf("--broker is %d, and no id is negative", broker))
			} else if command.Flags().Changed("broker") {
				filter.Broker = &broker
			}
			return journal.Log(command.Context(), command.OutOrStdout(), f.span(since), filter, f.json)
		},
	}
	flags := command.Flags()
	flags.Var(&since, "since", "leave out what happened before this `POINT`")
	flags.StringVar(&filter.Topic, "topic", "", "only records about the topic of this `NAME`")
	flags.Int32Var(&broker, "broker", 0, "only records about the broker with this `ID`, its settings and its partitions")
	flags.StringSliceVar(&filter.Types, "type", nil, "only records of these `TYPES`: "+strings.Join(inspect.RecordTypes(), ", "))
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("type", cobra.FixedCompletions(inspect.RecordTypes(), cobra.ShellCompDirectiveNoFileComp))
	_ = command.RegisterFlagCompletionFunc("topic", func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		names, _ := f.completePath(command, nil, "/topics/"+typed)
		for i, name := range names {
			names[i] = path.Base(name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
	return command
}

func (f *imageFlags) span(since pointFlag) inspect.Span {
	span := inspect.Span{Until: f.at.point}
	if since.point != nil {
		span.Since = *since.point
	}
	return span
}

func (f *imageFlags) diffCommand() *cobra.Command {
	var from imageFlags
	command := &cobra.Command{
		Use:   "diff [PATH]",
		Short: "Compare the image with an earlier one, or with another node's",
		Long: `List what differs at and under a path. The image is compared with the one that the --from flags name: the
same node's at another point, or another node's. That is taken at the same --at, unless --from is given too.`,
		Example: `  balsa image diff --from -10m
  balsa image diff /topics/orders --from 120 --at 180
  balsa image diff --bootstrap localhost:9092 --from-bootstrap localhost:9093
  balsa image diff --dir data/1 --from-dir data/4 --at 180`,
		Args:              arguments(0, 1),
		ValidArgsFunction: f.completePath,
		RunE: func(command *cobra.Command, args []string) error {
			from.timeout = f.timeout
			switch otherNode := from.bootstrap != "" || from.dir != ""; {
			case from.bootstrap != "" && from.dir != "":
				return usageError(command, errors.New("give --from-bootstrap or --from-dir, not both"))
			case !otherNode && from.at.point == nil:
				return usageError(command, errors.New("say what to compare with: --from, --from-bootstrap or --from-dir"))
			case !otherNode:
				from.bootstrap, from.dir = f.bootstrap, f.dir
			case from.at.point == nil:
				from.at = f.at
			}
			first, err := from.view(command)
			if err != nil {
				return err
			}
			second, err := f.view(command)
			if err != nil {
				return err
			}
			if !f.json {
				if err := say(command, "--- %s\n+++ %s", first.Title(), second.Title()); err != nil {
					return err
				}
			}
			return inspect.Diff(command.OutOrStdout(), first, second, append(args, "/")[0], f.json)
		},
	}
	flags := command.Flags()
	flags.Var(&from.at, "from", "compare with the image at this `POINT`")
	flags.StringVar(&from.bootstrap, "from-bootstrap", "", "compare with the node at this `HOST:PORT`")
	flags.StringVar(&from.dir, "from-dir", "", "compare with this data `DIRECTORY`, balsa's or Kafka's")
	return command
}

// journal opens the history of the node or the directory that the flags name.
func (f *imageFlags) journal(command *cobra.Command) (journal *inspect.Journal, err error) {
	if f.dir != "" {
		journal, err = inspect.JournalInDir(f.dir)
	} else {
		journal, err = firstThatAnswers(command.Context(), &f.remoteFlags, func(ctx context.Context, address string) (*inspect.Journal, error) {
			return inspect.JournalOnNode(ctx, address, f.timeout)
		})
	}
	if err != nil {
		return nil, err
	}
	journal.Warn = func(err error) { warn(command, err) }
	return journal, nil
}

// warn prints a warning for each line of an error.
func warn(command *cobra.Command, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		_, _ = fmt.Fprintln(command.ErrOrStderr(), "balsa: warning:", line)
	}
}
