package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/inspect"
)

type imageFlags struct {
	remoteFlags
	dir string
}

// renderer writes an entry in one form.
type renderer func(inspect.Entry, io.Writer) error

func imageCommand() *cobra.Command {
	f := new(imageFlags)
	command := group(&cobra.Command{
		Use:   "image",
		Short: "Show a node's metadata, live or from its directory",
		Long: `Show the metadata as one node has it: the image that a running node has published (--bootstrap), or
the one in a data directory (--dir), whose node may be running or stopped. Secrets are never shown.

The image is a tree:

  /provenance                where in the log it stands, and its fingerprint
  /features/NAME
  /cluster/brokers/ID        /cluster/controllers/ID
  /topics/NAME               /topics/NAME/PARTITION
  /configs/topic/NAME        /configs/broker/ID, or @default for all brokers
  /quotas  /producer-ids  /acls  /scram  /tokens`,
		Example: `  balsa image ls /topics
  balsa image cat /topics/orders/0
  balsa image dump --dir data/1 --json`,
	},
		f.verb("ls", "List what is under a path", `  balsa image ls
  balsa image ls /cluster/brokers`, inspect.Entry.List, inspect.Entry.ListJSON),
		f.verb("cat", "Show the thing at a path in full", `  balsa image cat /provenance
  balsa image cat /topics/orders/0 --json`, inspect.Entry.Show, inspect.Entry.JSON),
		f.verb("tree", "Draw everything under a path", `  balsa image tree
  balsa image tree /topics --dir data/4`, inspect.Entry.Tree, inspect.Entry.TreeJSON),
		f.verb("dump", "Print everything under a path in full, one line for each thing", `  balsa image dump | grep leader=-1
  balsa image dump --json`, inspect.Entry.Dump, inspect.Entry.JSON),
	)
	f.addTo(command)
	command.PersistentFlags().StringVar(&f.dir, "dir", "", "read this data `DIRECTORY`, and not a running node")
	return command
}

func (f *imageFlags) verb(name, short, example string, asText, asJSON renderer) *cobra.Command {
	return &cobra.Command{
		Use:     name + " [PATH]",
		Short:   short,
		Example: example,
		Args:    arguments(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			view, err := f.view(command)
			if err != nil {
				return err
			}
			if view.Warning != nil {
				_, _ = fmt.Fprintln(command.ErrOrStderr(), "balsa: warning:", view.Warning)
			}
			entry, err := view.Root().Find(append(args, "/")[0])
			if err != nil {
				return err
			}
			render, out := asText, bufio.NewWriter(command.OutOrStdout())
			if f.json {
				render = asJSON
			}
			if err := render(entry, out); err != nil {
				return err
			}
			return out.Flush()
		},
	}
}

func (f *imageFlags) view(command *cobra.Command) (inspect.View, error) {
	switch flags := command.Flags(); {
	case flags.Changed("dir") && flags.Changed("bootstrap"):
		return inspect.View{}, usageError(command, errors.New("give --bootstrap or --dir, not both"))
	case flags.Changed("dir"):
		return inspect.FromDir(f.dir)
	}
	return firstThatAnswers(command.Context(), &f.remoteFlags, inspect.FromNode)
}
