package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
)

func groupCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "group",
		Short: "List, describe, alter, reset and delete consumer groups",
		Example: `  balsa group list
  balsa group describe billing
  balsa group reset billing --topic orders --to -1h --dry-run`,
	}, groupList(f), groupDescribe(f), groupAlter(f), groupReset(f), groupDelete(f))
	f.addTo(command)
	return command
}

func groupList(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the groups, each with its state, its members and its lag",
		Example: `  balsa group list
  balsa group list --json`,
		Args: arguments(0, 0),
		RunE: f.administer(func(a *admin, _ []string) error {
			groups, incomplete := a.allGroups()
			if incomplete != nil && len(groups) == 0 {
				return incomplete
			}
			summaries, t := []report.GroupSummary{}, table.New(a.command.OutOrStdout(), "GROUP", "PROTOCOL", "TYPE", "STATE", "MEMBERS", "LAG")
			for _, g := range groups {
				summaries = append(summaries, g.GroupSummary)
			}
			if f.json {
				return errors.Join(printJSON(a.command.OutOrStdout(), summaries), incomplete)
			}
			for _, g := range summaries {
				t.Row(g.Group, g.Protocol, g.Type, g.State, g.MemberCount, cell(g.Lag))
			}
			return errors.Join(t.Flush(), incomplete)
		}),
	}
}

func groupDescribe(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show a group's offset, lag and owner in each partition, and its members",
		Example: `  balsa group describe billing
  balsa group describe billing --json`,
		Args: arguments(1, 1),
		RunE: f.administer(func(a *admin, args []string) error {
			g, err := a.existingGroup(args[0])
			if err != nil {
				return err
			}
			if g.Configs, err = visibleConfigs(a.command, a.remote, kmsg.ConfigResourceTypeGroupConfig, g.Group); err != nil {
				return err
			}
			a.measureLag([]*report.Group{g})
			if f.json {
				return printJSON(a.command.OutOrStdout(), g)
			}
			return printGroup(a.command.OutOrStdout(), g)
		}),
	}
}

func printGroup(w io.Writer, g *report.Group) error {
	t := table.New(w)
	t.Row("Group", g.Group)
	t.Row("Protocol", g.Protocol)
	t.Row("Type", g.Type)
	t.Row("State", g.State)
	t.Row("Assignor", g.Assignor)
	t.Row("Coordinator", g.Coordinator)
	t.Row("Lag", cell(g.Lag))
	for _, key := range slices.Sorted(maps.Keys(g.Configs)) {
		t.Row("Config", key+"="+g.Configs[key])
	}
	if len(g.Partitions) > 0 {
		t.Row()
		t.Row("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "OWNER")
	}
	for _, p := range g.Partitions {
		t.Row(p.Topic, p.Partition, cell(p.Committed), cell(p.End), cell(p.Lag), cell(p.Owner))
	}
	if len(g.Members) > 0 {
		t.Row()
		t.Row("MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS")
	}
	for _, m := range g.Members {
		t.Row(m.ID, cell(m.Instance), m.Client, m.Host, placesText(m.Partitions))
	}
	return t.Flush()
}

func groupAlter(f *remoteFlags) *cobra.Command {
	a := alteration{kind: kmsg.ConfigResourceTypeGroupConfig, noun: "group"}
	command := &cobra.Command{
		Use:   "alter GROUP",
		Short: "Change a group's settings",
		Long:  "Change the settings of a group, which need not exist yet. They count for members of the consumer protocol.",
		Example: `  balsa group alter billing --config consumer.session.timeout.ms=60000
  balsa group alter billing --delete-config consumer.session.timeout.ms`,
		Args: arguments(1, 1),
		RunE: f.run(func(command *cobra.Command, r remote, args []string) error {
			if err := a.changeSettings(command, r, args[0], false); err != nil {
				return err
			} else if !f.json {
				return say(command, "Altered group %s.", table.Text(args[0]))
			}
			configs, err := ownConfigs(command, r, a.kind, args[0])
			if err != nil {
				return err
			}
			return printJSON(command.OutOrStdout(), map[string]any{"group": args[0], "configs": configs})
		}),
	}
	a.addSettingsTo(command)
	command.MarkFlagsOneRequired("config", "delete-config")
	return command
}

// deletion is what became of one group.
type deletion struct {
	Group string `json:"group"`
	// Offsets are the partitions whose offsets were deleted, if only those were to be.
	Offsets []report.Place `json:"offsets,omitzero"`
	Error   string         `json:"error,omitempty"`
}

func groupDelete(f *remoteFlags) *cobra.Command {
	var topics []string
	command := &cobra.Command{
		Use:   "delete GROUP...",
		Short: "Delete groups that have no members, or only their offsets in some topics",
		Example: `  balsa group delete billing audit
  balsa group delete billing --topic orders`,
		Args: arguments(1, math.MaxInt),
		RunE: f.administer(func(a *admin, args []string) (failures error) {
			places, err := a.choosePlaces(topics)
			if err != nil {
				return err
			}
			var deletions []deletion
			for _, id := range slices.Compact(slices.Sorted(slices.Values(args))) {
				d, what := deletion{Group: id}, "group"
				if len(topics) == 0 {
					err = a.deleteGroup(id)
				} else {
					d.Offsets, err = a.deleteOffsets(id, places)
					what = count(len(d.Offsets), "offset") + " of group"
				}
				if err != nil {
					d.Error = err.Error()
				}
				if !f.json && (err == nil || len(d.Offsets) > 0) {
					err = errors.Join(err, say(a.command, "Deleted %s %s.", what, table.Text(id)))
				}
				deletions, failures = append(deletions, d), errors.Join(failures, err)
			}
			if f.json {
				return errors.Join(printJSON(a.command.OutOrStdout(), deletions), failures)
			}
			return failures
		}),
	}
	addTopicFlag(command, &topics, "keep the group, and delete its offsets in this topic")
	return command
}

func (a *admin) deleteGroup(id string) error {
	ctx, cancel := a.step()
	defer cancel()
	deleted, err := a.kadm.DeleteGroups(ctx, id)
	switch err = cmp.Or(err, deleted[id].Err); {
	case errors.Is(err, kerr.GroupIDNotFound):
		return unknownGroup(id)
	case errors.Is(err, kerr.NonEmptyGroup):
		return groupInUse(id, "members")
	}
	return a.brokers.explain(fmt.Sprintf("deleting group %q", id), err)
}

// deleteOffsets returns the partitions that have lost an offset, even with an error.
func (a *admin) deleteOffsets(id string, places []report.Place) (deleted []report.Place, _ error) {
	g, err := a.existingGroup(id)
	if err != nil {
		return nil, err
	}
	if places = slices.DeleteFunc(slices.Clone(places), func(p report.Place) bool { return g.Committed(p) == nil }); len(places) == 0 {
		return nil, fmt.Errorf(`group %q has no offset there; "balsa group describe" shows those that it has`, id)
	}
	ctx, cancel := a.step()
	defer cancel()
	results, err := a.kadm.DeleteOffsets(ctx, id, setOf(places))
	for _, topic := range slices.Sorted(maps.Keys(results)) {
		for _, index := range slices.Sorted(maps.Keys(results[topic])) {
			if refused := results[topic][index]; refused == nil {
				deleted = append(deleted, report.Place{Topic: topic, Partition: index})
			} else if errors.Is(refused, kerr.GroupSubscribedToTopic) {
				err = cmp.Or(err, groupInUse(id, "members that read "+topic))
			} else {
				err = cmp.Or(err, a.brokers.explain("deleting the offset of "+report.Place{Topic: topic, Partition: index}.String(), refused))
			}
		}
	}
	if results == nil {
		err = a.brokers.explain(fmt.Sprintf("deleting offsets of group %q", id), err)
	}
	return deleted, err
}

func unknownGroup(id string) error {
	return fmt.Errorf(`group %q does not exist; "balsa group list" shows those that do`, id)
}

func groupInUse(id, members string) error {
	return fmt.Errorf(`group %q has %s; stop its consumers first, which "balsa group describe" lists. One that was killed counts until its session runs out`, id, members)
}
