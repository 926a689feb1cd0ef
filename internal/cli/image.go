package cli

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/inspect"
)

const (
	maxCompletions    = 1000
	completionTimeout = 2 * time.Second
)

type imageFlags struct {
	remoteFlags
	dir string
	at  pointFlag
}

// pointFlag is a flag that takes a point in the history. Its point is nil until it is given.
type pointFlag struct {
	point *inspect.Point
}

func (*pointFlag) String() string { return "" }
func (*pointFlag) Type() string   { return "point" }

func (p *pointFlag) Set(text string) error {
	point, err := inspect.ParsePoint(text, time.Now())
	p.point = &point
	return err
}

// renderer writes an entry in one form.
type renderer func(inspect.Entry, io.Writer) error

// views holds the verbs that show an entry, as text and as JSON.
var views = map[string]struct{ text, json renderer }{
	"ls":   {inspect.Entry.List, inspect.Entry.ListJSON},
	"cat":  {inspect.Entry.Show, inspect.Entry.JSON},
	"tree": {inspect.Entry.Tree, inspect.Entry.TreeJSON},
	"dump": {inspect.Entry.Dump, inspect.Entry.JSON},
}

func imageCommand() *cobra.Command {
	f := new(imageFlags)
	command := group(&cobra.Command{
		Use:   "image",
		Short: "Show a node's metadata and its history, live or from its directory",
		Long: `Show the metadata as one node has it: the image that a running node has published (--bootstrap), or
the one in a data directory (--dir), whose node may be running or stopped. Secrets are never shown.

--dir also takes the __cluster_metadata-0 folder of Apache Kafka 3.9 to 4.4, or the log directory that
holds it. It is only read. Its last changes may be ones that Kafka's quorum has not committed.

The image is a tree:

  /provenance                where in the log it stands, and its fingerprint
  /features/NAME
  /cluster/brokers/ID        /cluster/controllers/ID
  /cluster/recovery          the last disaster recovery, if there was one
  /topics/NAME               /topics/NAME/PARTITION
  /configs/topic/NAME        /configs/broker/ID, or @default for all brokers
  /configs/group/ID
  /quotas  /producer-ids  /acls  /scram  /tokens
  /functions/NAME            /functions/NAME/INSTANCE
  /workers/ID

Each node also keeps a history. A POINT in it is an offset, a time in UTC such as 12:04:31 or
2027-01-15T12:04:31Z, or a time ago such as -10m.`,
		Example: `  balsa image ls /topics
  balsa image cat /topics/orders/0
  balsa image cat /topics/orders/0 --at -10m
  balsa image why /topics/orders/0
  balsa image dump --dir data/1 --json
  balsa image why /topics/orders --dir /var/lib/kafka/data`,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			switch flags := command.Flags(); {
			case flags.Changed("dir") && flags.Changed("bootstrap"):
				return usageError(command, errors.New("give --bootstrap or --dir, not both"))
			case flags.Changed("dir") && f.dir == "":
				return usageError(command, errors.New("--dir is empty"))
			}
			return nil
		},
	},
		f.verb("ls", "List what is under a path", `  balsa image ls
  balsa image ls /cluster/brokers`),
		f.verb("cat", "Show the thing at a path in full", `  balsa image cat /provenance
  balsa image cat /topics/orders/0 --json`),
		f.verb("tree", "Draw everything under a path", `  balsa image tree
  balsa image tree /topics --dir data/4`),
		f.verb("dump", "Print everything under a path in full, one line for each thing", `  balsa image dump | grep leader=-1
  balsa image dump --json`),
		f.findCommand(), f.whyCommand(), f.logCommand(), f.diffCommand(), f.watchCommand(), f.verifyCommand(), f.shellCommand(), f.serveCommand(),
	)
	f.addTo(command)
	command.PersistentFlags().StringVar(&f.dir, "dir", "", "read this data `DIRECTORY`, balsa's or Apache Kafka's, or a backup, and not a running node")
	command.PersistentFlags().Var(&f.at, "at", "show things as they were at this `POINT`")
	return command
}

func (f *imageFlags) verb(name, short, example string) *cobra.Command {
	return &cobra.Command{
		Use:     name + " [PATH]",
		Short:   short,
		Example: example,
		Args:    arguments(0, 1),

		ValidArgsFunction: f.completePath,
		RunE: func(command *cobra.Command, args []string) error {
			view, err := f.view(command)
			if err != nil {
				return err
			}
			return f.show(command, view, name, append(args, "/")[0])
		},
	}
}

// show writes the entry at a path as one of the [views] does.
func (f *imageFlags) show(command *cobra.Command, view inspect.View, verb, path string) error {
	entry, err := view.Root().Find(path)
	if err != nil {
		return err
	}
	render, out := views[verb].text, bufio.NewWriter(command.OutOrStdout())
	if f.json {
		render = views[verb].json
	}
	if err := render(entry, out); err != nil {
		return err
	}
	return out.Flush()
}

// completePath offers the user's shell the paths in the image that the flags name.
func (f *imageFlags) completePath(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	f.timeout = min(f.timeout, completionTimeout)
	view, err := f.view(command)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return view.Root().Completions("/", cmp.Or(typed, "/"), maxCompletions), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func (f *imageFlags) findCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "find " + strings.Join(inspect.Conditions(), "|"),
		Short: "List the partitions that are in some kind of trouble",
		Example: `  balsa image find offline
  balsa image find under-replicated --at -10m --json`,
		Args:      arguments(1, 1),
		ValidArgs: inspect.Conditions(),
		RunE: func(command *cobra.Command, args []string) error {
			view, err := f.view(command)
			if err != nil {
				return err
			}
			if guess := view.Guesses(args[0]); guess != nil {
				warn(command, guess)
			}
			return view.Find(command.OutOrStdout(), args[0], f.json)
		},
	}
}

// view gets the image that the flags name, and warns of whatever is wrong with it.
func (f *imageFlags) view(command *cobra.Command) (view inspect.View, err error) {
	switch {
	case f.at.point != nil:
		journal, err := f.journal(command)
		if err != nil {
			return view, err
		}
		return journal.At(command.Context(), *f.at.point)
	case f.dir != "":
		view, err = inspect.FromDir(f.dir)
	default:
		view, err = firstThatAnswers(command.Context(), &f.remoteFlags, inspect.FromNode)
	}
	if view.Warning != nil {
		warn(command, view.Warning)
	}
	return view, err
}
