package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
)

type resetFlags struct {
	topics      []string
	all, dryRun bool
	to          string
	shift       int64
}

// offsetChange is what a reset does in one partition.
type offsetChange struct {
	report.Place
	Old *int64 `json:"old"`
	New int64  `json:"new"`
	// Lag is what the new offset leaves to be read.
	Lag   int64  `json:"lag"`
	Error string `json:"error,omitempty"`
}

func groupReset(remote *remoteFlags) *cobra.Command {
	f := new(resetFlags)
	command := &cobra.Command{
		Use:   "reset GROUP",
		Short: "Move the offsets of a group that has no members",
		Long: `Set where a group goes on reading, and show the old offsets beside the new. Its consumers must be stopped.
An offset outside a partition counts as its nearer end. A group that does not exist is created.`,
		Example: `  balsa group reset billing --topic orders --to beginning --dry-run
  balsa group reset billing --all --to 2027-01-15T12:00:00Z
  balsa group reset billing --topic orders:2 --shift 1`,
		Args: arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			var to origin
			if command.Flags().Changed("to") {
				if to, err = parseOrigin("to", f.to, time.Now()); err != nil {
					return usageError(command, err)
				}
			}
			return remote.administer(func(a *admin, args []string) error { return f.reset(a, args[0], to) })(command, args)
		},
	}
	addTopicFlag(command, &f.topics, "a topic, or some of its partitions")
	flags := command.Flags()
	flags.BoolVar(&f.all, "all", false, "every partition in which the group has an offset")
	flags.StringVar(&f.to, "to", "", "`WHERE` to go on in each partition: "+originForms)
	flags.Int64Var(&f.shift, "shift", 0, "move each offset on by `N`, or back if that is negative")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the new offsets, and change nothing")
	for _, pair := range [][]string{{"topic", "all"}, {"to", "shift"}} {
		command.MarkFlagsOneRequired(pair...)
		command.MarkFlagsMutuallyExclusive(pair...)
	}
	offer(command, "to", "beginning", "end")
	return command
}

func (f *resetFlags) reset(a *admin, id string, to origin) error {
	places, err := a.choosePlaces(f.topics)
	if err != nil {
		return err
	}
	groups, err := a.describeGroups([]string{id})
	g := &report.Group{}
	switch {
	case err != nil:
		return err
	case len(groups) > 0:
		g = groups[0]
	case f.all || f.to == "":
		return unknownGroup(id)
	}
	if g.MemberCount > 0 {
		return groupInUse(id, count(g.MemberCount, "member"))
	}
	for i := 0; f.all && i < len(g.Partitions); i++ {
		places = append(places, g.Partitions[i].Place)
	}
	if len(places) == 0 {
		return fmt.Errorf("group %q has no offsets; --topic says where it should get some", id)
	}
	changes, err := f.plan(a, g, places, to)
	if err == nil && !f.dryRun {
		err = a.commitChanges(id, changes)
	}
	if err != nil {
		return err
	}
	return f.print(a, id, changes, len(groups) == 0)
}

func (f *resetFlags) plan(a *admin, g *report.Group, places []report.Place, to origin) (changes []offsetChange, _ error) {
	set := setOf(places)
	for _, topic := range slices.Sorted(maps.Keys(set)) {
		partitions := slices.Sorted(maps.Keys(set[topic]))
		ranges, err := to.locate(a.command.Context(), &topicClient{brokerClient: a.brokers, topic: topic}, partitions, a.flags.timeout)
		if err != nil {
			return nil, fmt.Errorf("topic %s: %w", topic, err)
		}
		for _, index := range partitions {
			at, span := report.Place{Topic: topic, Partition: index}, ranges[index]
			change := offsetChange{Place: at, Old: g.Committed(at), New: span.start}
			if f.to == "" && change.Old == nil {
				return nil, fmt.Errorf("group %q has no offset in %s to shift; use --to, or name other partitions", g.Group, at)
			} else if old := change.Old; f.to == "" { // the shift is cut before it is added, so that it cannot overflow
				change.New = *old + min(max(f.shift, span.start-*old), span.end-*old)
			}
			change.Lag = max(span.end-change.New, 0)
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// commitChanges notes in each change whether it was refused.
func (a *admin) commitChanges(id string, changes []offsetChange) error {
	var offsets kadm.Offsets
	for _, c := range changes {
		offsets.AddOffset(c.Topic, c.Partition, c.New, records.NoEpoch)
	}
	ctx, cancel := a.step()
	defer cancel()
	results, err := a.kadm.CommitOffsets(ctx, id, offsets)
	if err != nil {
		return a.brokers.explain("the offsets may or may not have been changed", err)
	}
	for i, c := range changes {
		if refused := results[c.Topic][c.Partition].Err; errors.Is(refused, kerr.UnknownMemberID) {
			return groupInUse(id, "members")
		} else if refused != nil {
			changes[i].Error = plainly(refused).Error()
		}
	}
	return nil
}

func (f *resetFlags) print(a *admin, id string, changes []offsetChange, isNew bool) (failure error) {
	if slices.ContainsFunc(changes, func(c offsetChange) bool { return c.Error != "" }) {
		failure = errors.New("not every offset could be reset")
	}
	if a.flags.json {
		return errors.Join(printJSON(a.command.OutOrStdout(), map[string]any{"group": id, "dry_run": f.dryRun, "offsets": changes}), failure)
	}
	t, outcome := table.New(a.command.OutOrStdout(), "TOPIC", "PARTITION", "OLD", "NEW", "LAG", "OUTCOME"), "reset"
	var notes []string
	if isNew {
		notes = append(notes, fmt.Sprintf("Group %q did not exist before.", id))
	}
	if f.dryRun {
		outcome, notes = "would be reset", append(notes, "This was a dry run, and nothing has changed.")
	}
	for _, c := range changes {
		t.Row(c.Topic, c.Partition, cell(c.Old), c.New, c.Lag, cmp.Or(c.Error, outcome))
	}
	return errors.Join(flushWithNotes(t, notes), failure)
}
