package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
)

// maxObstacleRows is how many obstacles the table shows.
const maxObstacleRows = 20

func clusterCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "cluster",
		Short: "Work on the cluster's nodes",
		Example: `  balsa cluster can-stop 4
  balsa cluster rebalance --dry-run`,
	}, canStopCommand(f), rebalanceCommand(f), drainCommand(f), cancelMovesCommand(f))
	f.addTo(command)
	return command
}

// obstacle is one harm that stopping a node would do.
type obstacle struct {
	// Check is "quorum", "offline", "under-min-isr" or "election".
	Check string `json:"check"`
	// Path is that of a partition.
	Path    string `json:"path,omitempty"`
	Summary string `json:"summary"`
}

type stopVerdict struct {
	Node      int32      `json:"node"`
	CanStop   bool       `json:"can_stop"`
	Obstacles []obstacle `json:"obstacles"`
}

func canStopCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "can-stop NODE",
		Short: "Say whether a node can be stopped without an outage",
		Long: `Check that without this node no partition would go offline or below min.insync.replicas, and that the
quorum would keep its majority. A node that does not answer from here counts as down. It changes nothing.

The status is 0 if the node can be stopped, and 1 if it cannot or there is no telling.`,
		Example: `  balsa cluster can-stop 4
  until balsa cluster can-stop 5; do sleep 5; done`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			id, err := strconv.ParseUint(args[0], 10, 31)
			if err != nil {
				return usageError(command, fmt.Errorf("a node's id is a whole number of at least 0, and got %q", args[0]))
			}
			obstacles, err := findObstacles(command, f, int32(id))
			if err != nil {
				return err
			}
			verdict := stopVerdict{int32(id), len(obstacles) == 0, append([]obstacle{}, obstacles...)}
			if f.json {
				err = printJSON(command.OutOrStdout(), verdict)
			} else {
				err = verdict.print(command)
			}
			if err == nil && !verdict.CanStop {
				return fmt.Errorf("node %d cannot be stopped safely now", id)
			}
			return err
		},
	}
}

func findObstacles(command *cobra.Command, f *remoteFlags, id int32) ([]obstacle, error) {
	var (
		quorum    report.Quorum
		quorumErr error
	)
	// A node that can reach the leader is not cut off, so the metadata that it gives next is current.
	if err := f.run(func(command *cobra.Command, r remote, _ []string) error {
		quorum, quorumErr = describeQuorum(command, r)
		return nil
	})(command, nil); err != nil {
		return nil, err
	}
	view, err := firstThatAnswers(command.Context(), f, inspect.FromNode)
	if err != nil {
		return nil, err
	}
	members := view.Members()
	if !slices.ContainsFunc(members, func(m inspect.Member) bool { return m.ID == id }) &&
		!slices.ContainsFunc(quorum.Nodes, func(n report.QuorumNode) bool { return n.ID == id }) {
		return nil, fmt.Errorf("the cluster has no node %d", id)
	}
	_, down := checkAddresses(command.Context(), members, min(f.timeout, dialTimeout))
	obstacles := []obstacle{{Check: "quorum", Summary: fmt.Sprintf("no leader of the quorum answers, so nothing could be handed over: %v", quorumErr)}}
	if quorumErr == nil {
		obstacles = quorumObstacles(quorum, down, id)
	}
	return append(obstacles, partitionObstacles(view.Image, down, id)...), context.Cause(command.Context())
}

func quorumObstacles(quorum report.Quorum, down map[int32]bool, id int32) []obstacle {
	var voters, left []int32
	for _, n := range quorum.Nodes {
		if n.Role == "observer" {
			continue
		}
		voters = append(voters, n.ID)
		if n.ID != id && !quorum.Lacks(n, down) && (n.Lag == nil || *n.Lag <= maxLag) {
			left = append(left, n.ID)
		}
	}
	if majority := len(voters)/2 + 1; slices.Contains(voters, id) && len(left) < majority {
		return []obstacle{{Check: "quorum", Summary: fmt.Sprintf("%d of %s would be up and current, and a majority is %d",
			len(left), count(len(voters), "voter"), majority)}}
	}
	return nil
}

func partitionObstacles(img *image.MetadataImage, down map[int32]bool, id int32) (obstacles []obstacle) {
	stays := map[int32]bool{}
	for b := range img.Cluster().Brokers() {
		stays[b.ID] = b.ID != id && b.Active() && !down[b.ID]
	}
	for p := range partitionsOf(img.Topics().All()) {
		if p.AwaitsBestLog() && p.LastKnown.Contains(id) && !down[id] {
			obstacles = append(obstacles, obstacle{"election", p.path(), "it has no leader, and its election needs this broker's log"})
		}
		if !p.ISR.Contains(id) {
			continue
		}
		left := p.ISR.Filter(func(member int32) bool { return stays[member] }).Len()
		if least := img.MinISR(p.topic.Name(), p.Partition); left == 0 {
			obstacles = append(obstacles, obstacle{"offline", p.path(), "no other replica is up and in sync"})
		} else if left < least {
			obstacles = append(obstacles, obstacle{"under-min-isr", p.path(),
				fmt.Sprintf("%s would be in sync, and writes with acks=all need %d", count(left, "replica"), least)})
		}
	}
	return obstacles
}

func (v stopVerdict) print(command *cobra.Command) error {
	if v.CanStop {
		return say(command, "Node %d can be stopped.", v.Node)
	}
	t := table.New(command.OutOrStdout(), "CHECK", "PATH", "WHY")
	for _, o := range v.Obstacles[:min(len(v.Obstacles), maxObstacleRows)] {
		t.Row(o.Check, o.Path, o.Summary)
	}
	if more := len(v.Obstacles) - maxObstacleRows; more > 0 {
		return flushWithNotes(t, []string{fmt.Sprintf("And %d more, which --json lists.", more)})
	}
	return t.Flush()
}
