// Package cli is the balsa command.
package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

// Main runs a command line, and returns the exit status. The end of ctx counts as a SIGTERM.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(stderr, "balsa:", err)
		return 1
	}
	return 0
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "balsa",
		Short: "A Kafka-compatible broker whose metadata can be inspected",
		Example: `  balsa dev
  balsa topic create orders --partitions 6
  echo hello | balsa produce orders
  balsa consume orders
  balsa image cat /topics/orders`,
		SilenceUsage:  true,
		SilenceErrors: true,
		Version:       thisBuild().Version,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddGroup(&cobra.Group{ID: "run", Title: "Run nodes:"}, &cobra.Group{ID: "use", Title: "Work with a cluster:"})
	for _, command := range []*cobra.Command{devCommand(), serverCommand(), controllerCommand(), brokerCommand(), configCommand()} {
		command.GroupID = "run"
		root.AddCommand(command)
	}
	for _, command := range append([]*cobra.Command{
		topicCommand(), produceCommand(), consumeCommand(), groupCommand(), txnCommand(),
		userCommand(), aclCommand(), quotaCommand(),
		partitionCommand(), clusterCommand(), quorumCommand(), imageCommand(), doctorCommand(),
	}, functionCommands()...) {
		command.GroupID = "use"
		root.AddCommand(command)
	}
	root.AddCommand(versionCommand())
	return root
}

func usageError(command *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee '%s --help'", err, command.UseLine(), command.CommandPath())
}

// arguments accepts from least to most arguments, and otherwise shows the usage.
func arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(command, fmt.Errorf("%s needs an argument", command.Name()))
		case len(args) > most:
			return usageError(command, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

// group returns a command that only holds others. Cobra's own would answer a misspelt verb with its
// help, and succeed.
func group(command *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	command.AddCommand(verbs...)
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return command.Help()
		}
		var names []string
		for _, verb := range verbs {
			names = append(names, verb.Name())
		}
		return fmt.Errorf("%s has no command %q; it has %s", command.CommandPath(), args[0], strings.Join(names, ", "))
	}
	return command
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func say(command *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintf(command.OutOrStdout(), format+"\n", args...)
	return err
}

// splitPair splits the KEY=VALUE that was given to a flag.
func splitPair(flag, pair string) (key, value string, err error) {
	key, value, found := strings.Cut(pair, "=")
	if key = strings.TrimSpace(key); !found || key == "" {
		return "", "", fmt.Errorf("--%s takes KEY=VALUE, and got %q", flag, pair)
	}
	return key, value, nil
}
