package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/raftlog"
)

func (f *imageFlags) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch [PATH]",
		Short: "Print changes as they commit, with their causes",
		Long: `Print each change at and under a path as it commits, until interrupted. The path need not exist yet. With
--at, begin with the changes after that point. With --json, each line is one object.

If the node fails, the watch goes on from the same offset with any --bootstrap address that answers.`,
		Example: `  balsa image watch
  balsa image watch /topics/orders --at -5m
  balsa image watch /cluster --bootstrap localhost:9092,localhost:9093 --json`,
		Args:              arguments(0, 1),
		ValidArgsFunction: f.completePath,
		RunE: func(command *cobra.Command, args []string) error {
			if f.dir != "" {
				return usageError(command, errors.New(`watch needs a running node; "why" shows the changes in a directory`))
			}
			view, err := f.view(command)
			if err != nil {
				return err
			}
			_, _ = fmt.Fprintln(command.ErrOrStderr(), "Watching from", view.Title())
			ctx, source := command.Context(), raftlog.ObserverConfig{Bootstrap: f.addresses(), Timeout: f.timeout}
			err = inspect.Watch(ctx, command.OutOrStdout(), view.Image, source, append(args, "/")[0], f.json, func(err error) { warn(command, err) })
			if ctx.Err() != nil {
				return nil
			}
			return err
		},
	}
}
