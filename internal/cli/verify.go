package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/table"
)

func (f *imageFlags) verifyCommand() *cobra.Command {
	var dirs []string
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check that all nodes hold the same metadata, and that it is sound",
		Long: `Replay the history of every registered node, or with --dir of that directory, and of each --with-dir.
Check the invariants after every operation, and compare the nodes' fingerprints at every offset that
they share. For a node that departs from the others, name the first offset and what differs there.

Apache Kafka states no fingerprints. For its directories, check the checksums and the invariants, and
compare the images that their logs give.

The status is 1 if anything is wrong, or if a node other than a fenced broker could not be read.`,
		Example: `  balsa image verify
  balsa image verify --with-dir data/4 --json
  balsa image verify --dir data/1 --with-dir data/2 --with-dir data/3`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			subjects, unreached, err := f.subjects(command, dirs)
			if err != nil {
				return err
			}
			verdict, err := inspect.Verify(command.Context(), subjects, f.at.point)
			if err != nil {
				return err
			}
			verdict.Faults = append(verdict.Faults, unreached...)
			if f.json {
				err = printJSON(command.OutOrStdout(), verdict)
			} else {
				err = printVerdict(command.OutOrStdout(), verdict)
			}
			if err == nil && len(verdict.Faults) > 0 {
				return fmt.Errorf("found %s", count(len(verdict.Faults), "fault"))
			}
			return err
		},
	}
	command.Flags().StringArrayVar(&dirs, "with-dir", nil, "also verify this data `DIRECTORY`; may be repeated")
	return command
}

// subjects opens the directories and the live nodes that are to be verified.
func (f *imageFlags) subjects(command *cobra.Command, dirs []string) (subjects []inspect.Subject, unreached []inspect.Fault, err error) {
	if f.dir != "" {
		dirs = append([]string{f.dir}, dirs...)
	}
	onDisk := map[int32]bool{}
	for i, dir := range dirs {
		if slices.ContainsFunc(dirs[:i], func(other string) bool { return filepath.Clean(other) == filepath.Clean(dir) }) {
			return nil, nil, usageError(command, fmt.Errorf("%s is given twice", dir))
		}
		journal, err := inspect.JournalInDir(dir)
		if err != nil {
			return nil, nil, err
		}
		journal.Warn = func(err error) { warn(command, err) }
		subjects, onDisk[journal.NodeID] = append(subjects, inspect.Subject{Source: dir, Journal: journal}), true
	}
	if f.dir != "" {
		return subjects, nil, nil
	}
	view, err := firstThatAnswers(command.Context(), &f.remoteFlags, inspect.FromNode)
	if err != nil {
		return nil, nil, err
	}
	for _, member := range view.Members() {
		switch subject, err := f.reach(command.Context(), member); {
		case err == nil:
			subjects = append(subjects, subject)
		case onDisk[member.ID]:
		case member.Fenced && !member.Controller:
			warn(command, fmt.Errorf("broker %d is fenced, and was left out; --with-dir takes its directory", member.ID))
		default:
			unreached = append(unreached, inspect.Fault{Node: member.ID, Problem: err.Error()})
		}
	}
	return subjects, unreached, nil
}

// reach finds a member at the first of its endpoints where it answers.
func (f *imageFlags) reach(ctx context.Context, member inspect.Member) (inspect.Subject, error) {
	var failures []string
	for _, endpoint := range member.Endpoints {
		address := endpoint.Address()
		attempt, cancel := context.WithTimeout(ctx, min(f.timeout, dialTimeout))
		journal, err := inspect.JournalOnNode(attempt, address, f.timeout)
		cancel()
		if err == nil && journal.NodeID != member.ID {
			err = fmt.Errorf("node %d answers there", journal.NodeID)
		}
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s (%v)", address, err))
			continue
		}
		return inspect.Subject{Source: address, Journal: journal, Published: func(ctx context.Context) (inspect.View, error) {
			ctx, cancel := context.WithTimeout(ctx, f.timeout)
			defer cancel()
			return inspect.FromNode(ctx, address)
		}}, nil
	}
	return inspect.Subject{}, fmt.Errorf("it could not be read at %s", strings.Join(failures, ", nor at "))
}

func printVerdict(w io.Writer, verdict inspect.Verdict) error {
	heading := []any{"NODE", "SOURCE", "FIRST OFFSET", "LAST OFFSET", "FINGERPRINT"}
	if verdict.Kafka {
		heading = heading[:4]
	} else if verdict.Offset != nil {
		heading[4] = fmt.Sprint("FINGERPRINT AT ", *verdict.Offset)
	}
	t := table.New(w, heading...)
	for _, n := range verdict.Nodes {
		t.Row([]any{n.ID, n.Source, n.First, n.Last, n.Fingerprint}[:len(heading)]...)
	}
	t.Row()
	for _, fault := range verdict.Faults {
		where := fmt.Sprint("node ", fault.Node)
		if fault.Offset != 0 {
			where += fmt.Sprint(" at offset ", fault.Offset)
		}
		t.Row(strings.TrimSpace(where+" "+fault.Path) + ": " + fault.Problem)
	}
	if len(verdict.Faults) == 0 {
		t.Row(fmt.Sprintf("No fault in %s.", count(len(verdict.Nodes), "node")))
	}
	if verdict.Kafka {
		t.Row("Kafka states no fingerprints, so none were checked.")
	}
	return t.Flush()
}
