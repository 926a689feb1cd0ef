package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/rebalance"
	"github.com/balsa/balsa/internal/table"
)

// maxPlanRows is how many moves the table shows.
const maxPlanRows = 50

const moveHelp = `It waits until the moves are done. Ctrl-C lifts the throttle, and leaves those in hand running: run it again
to go on, or "balsa cluster cancel-moves" to undo them.`

// moveFlags are those of the commands that move partitions.
type moveFlags struct {
	*remoteFlags
	dryRun   bool
	throttle int64
	atOnce   int
}

func (f *moveFlags) addTo(command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "only show what would move")
	flags.Int64Var(&f.throttle, "throttle", 0, "the most `BYTES` a second that each broker sends, and receives, for the moves; 0 is no limit")
	flags.IntVar(&f.atOnce, "at-once", 100, "how many partitions may be on the move at a time")
	command.ValidArgsFunction = cobra.NoFileCompletions
	return command
}

func rebalanceCommand(remote *remoteFlags) *cobra.Command {
	f := &moveFlags{remoteFlags: remote}
	return f.addTo(&cobra.Command{
		Use:   "rebalance",
		Short: "Spread replicas and leaders evenly over the brokers",
		Long: `Spread each partition over as many racks as there are, and then give the active brokers as many replicas and
preferred leaders each as the racks allow. It counts replicas, not bytes, and copies as few as it can.

` + moveHelp,
		Example: `  balsa cluster rebalance --dry-run
  balsa cluster rebalance --throttle 50000000`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return f.move(command, func(img *image.MetadataImage) ([]rebalance.Move, error) { return rebalance.Even(img), nil })
		},
	})
}

func drainCommand(remote *remoteFlags) *cobra.Command {
	f := &moveFlags{remoteFlags: remote}
	return f.addTo(&cobra.Command{
		Use:   "drain BROKER",
		Short: "Move every replica off a broker",
		Long: `Move each of a broker's replicas to the active broker that keeps its partition in the most racks, and has the
fewest replicas. The broker may be down. New topics can still be placed on it until it is stopped and unregistered.

` + moveHelp,
		Example: `  balsa cluster drain 6 --dry-run
  balsa cluster drain 6`,
		Args: arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			id, err := strconv.ParseUint(args[0], 10, 31)
			if err != nil {
				return usageError(command, fmt.Errorf("a broker's id is a whole number of at least 0, and got %q", args[0]))
			}
			return f.move(command, func(img *image.MetadataImage) ([]rebalance.Move, error) { return rebalance.Drain(img, int32(id)) })
		},
	})
}

func cancelMovesCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "cancel-moves",
		Short:   "Put the partitions that are being moved back on their old brokers",
		Example: `  balsa cluster cancel-moves`,
		Args:    arguments(0, 0),
		RunE: f.run(func(command *cobra.Command, r remote, _ []string) error {
			m := &mover{command: command, remote: r}
			moving, err := m.moving()
			if err != nil {
				return err
			}
			for i := range moving {
				moving[i].To = nil
			}
			if err := m.submit(moving); err != nil {
				return err
			}
			if f.json {
				return printJSON(command.OutOrStdout(), map[string]int{"cancelled": len(moving)})
			}
			return say(command, "Cancelled %s.", count(len(moving), "move"))
		}),
	}
}

// movePlan is what the commands print.
type movePlan struct {
	Moves []rebalance.Move `json:"moves"`
	// Copies counts the new replicas. Bytes is their size, as far as the brokers that answer know.
	Copies int   `json:"copies"`
	Bytes  int64 `json:"bytes"`
}

func (f *moveFlags) move(command *cobra.Command, planFor func(*image.MetadataImage) ([]rebalance.Move, error)) error {
	if f.throttle < 0 || f.atOnce < 1 || f.atOnce > maxMovesPerRequest {
		return usageError(command, fmt.Errorf("--throttle must be at least 0, and --at-once from 1 to %d", maxMovesPerRequest))
	}
	view, err := firstThatAnswers(command.Context(), f.remoteFlags, inspect.FromNode)
	if err != nil {
		return err
	}
	moves, err := planFor(view.Image)
	if err != nil {
		return err
	}
	return f.run(func(command *cobra.Command, r remote, _ []string) error {
		m := &mover{command: command, remote: r, flags: f, image: view.Image}
		plan := m.weigh(moves)
		if err := f.print(command, plan); err != nil || f.dryRun {
			return err
		}
		return withInterrupt(command, func() error { return m.carryOut(plan) })
	})(command, nil)
}

var errInterrupted = errors.New(`interrupted; the moves in hand go on. Run the command again to finish, or "balsa cluster cancel-moves" to undo them`)

func (f *moveFlags) print(command *cobra.Command, plan movePlan) error {
	if f.json {
		return printJSON(command.OutOrStdout(), plan)
	}
	if len(plan.Moves) == 0 {
		return say(command, "There is no move to begin.")
	}
	rows := table.New(command.OutOrStdout(), "TOPIC", "PARTITION", "FROM", "TO")
	for _, m := range plan.Moves[:min(len(plan.Moves), maxPlanRows)] {
		rows.Row(m.Topic, m.Partition, m.From, m.To)
	}
	more := ""
	if len(plan.Moves) > maxPlanRows {
		more = " --json lists them all."
	}
	return errors.Join(rows.Flush(), say(command, "\n%s to change: %s to copy, of about %s.%s",
		count(len(plan.Moves), "partition"), count(plan.Copies, "replica"), sizeText(plan.Bytes), more))
}

func sizeText(bytes int64) string {
	size, unit := float64(bytes), 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	if unit == 0 {
		return fmt.Sprint(bytes, " B")
	}
	return fmt.Sprintf("%.1f %ciB", size, " KMGTPE"[unit])
}
