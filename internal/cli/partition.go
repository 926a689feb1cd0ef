package cli

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/table"
)

func partitionCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "partition",
		Short: "Look at partitions' replicas, and elect their leaders",
		Example: `  balsa partition status orders
  balsa partition elect orders 3 --unclean --dry-run`,
	}, partitionStatusCommand(f), partitionElectCommand(f))
	f.addTo(command)
	return command
}

// selectPartitions takes the arguments [TOPIC [PARTITION]].
func selectPartitions(img *image.MetadataImage, args []string) (iter.Seq[placed], error) {
	if len(args) == 0 {
		return partitionsOf(img.Topics().All()), nil
	}
	topic := img.Topics().ByName(args[0])
	if topic == nil {
		return nil, unknownTopic(args[0])
	}
	if len(args) == 1 {
		return partitionsOf(slices.Values([]*image.TopicImage{topic})), nil
	}
	index, err := strconv.ParseUint(args[1], 10, 31)
	if err != nil {
		return nil, fmt.Errorf("a partition is a whole number of at least 0, and got %q", args[1])
	}
	p, found := topic.Partition(int32(index))
	if !found {
		return nil, noSuchPartition(topic.Name(), int32(index), topic.PartitionCount())
	}
	return slices.Values([]placed{{p, topic, int32(index)}}), nil
}

type statusReport struct {
	Partitions  []partitionStatus   `json:"partitions"`
	Unreachable []unreachableBroker `json:"unreachable"`
}

type unreachableBroker struct {
	Broker int32  `json:"broker"`
	Error  string `json:"error"`
}

func partitionStatusCommand(f *remoteFlags) *cobra.Command {
	var troubled bool
	command := &cobra.Command{
		Use:   "status [TOPIC [PARTITION]]",
		Short: "Show how far each replica has got, what is wrong with it, and what an election awaits",
		Long: `Ask every broker about its own replicas: of one partition, of a topic, or of all topics. The roles come from
the metadata of the node at --bootstrap. This works while the controllers are down.`,
		Example: `  balsa partition status orders
  balsa partition status --troubled
  balsa partition status orders 3 --json`,
		Args:              arguments(0, 2),
		ValidArgsFunction: f.completeTopic,
		RunE: func(command *cobra.Command, args []string) error {
			view, err := firstThatAnswers(command.Context(), f, inspect.FromNode)
			if err != nil {
				return err
			}
			partitions, err := selectPartitions(view.Image, args)
			if err != nil {
				return err
			}
			report, s := statusReport{[]partitionStatus{}, []unreachableBroker{}}, newSurvey(view.Image, f.timeout)
			s.run(command.Context(), partitions, func(p partitionStatus) {
				if !troubled || p.troubled() {
					report.Partitions = append(report.Partitions, p)
				}
			})
			for _, id := range slices.Sorted(maps.Keys(s.links)) {
				if err := s.links[id].failure; err != nil {
					report.Unreachable = append(report.Unreachable, unreachableBroker{id, err.Error()})
				}
			}
			if f.json {
				return printJSON(command.OutOrStdout(), report)
			}
			return report.print(command.OutOrStdout())
		},
	}
	command.Flags().BoolVar(&troubled, "troubled", false, "only partitions with a replica that is out of sync, unreachable or in trouble")
	return command
}

func (s partitionStatus) troubled() bool {
	return s.Leader == image.NoLeader || slices.ContainsFunc(s.Replicas, func(r replicaStatus) bool {
		return r.Unreachable || r.Trouble != "" || !s.placed.ISR.Contains(r.Broker)
	})
}

func (report statusReport) print(w io.Writer) error {
	t := table.New(w, "TOPIC", "PARTITION", "BROKER", "ROLE", "END", "EPOCH", "LAG", "BYTES", "TROUBLE")
	var notes []string
	for _, p := range report.Partitions {
		for _, r := range p.Replicas {
			var end, epoch, lag, size, trouble any = "", "", "", "", r.Trouble
			if r.Log != nil {
				end, size = r.Log.EndOffset, r.Log.Bytes
			}
			if r.Log != nil && r.Log.LastEpoch >= 0 {
				epoch = r.Log.LastEpoch
			}
			if r.Lag != nil {
				lag = *r.Lag
			}
			if r.Unreachable {
				trouble = "unreachable"
			}
			t.Row(p.Topic, p.Partition, r.Broker, r.Role, end, epoch, lag, size, trouble)
		}
		if p.Awaits != "" {
			notes = append(notes, fmt.Sprintf("%s/%d has no leader, and awaits %s.", p.Topic, p.Partition, p.Awaits))
		}
	}
	for _, b := range report.Unreachable {
		notes = append(notes, fmt.Sprintf("Broker %d is unreachable: %s.", b.Broker, b.Error))
	}
	return flushWithNotes(t, notes)
}

func flushWithNotes(t table.Table, notes []string) error {
	if len(notes) > 0 {
		t.Row()
	}
	for _, note := range notes {
		t.Row(note)
	}
	return t.Flush()
}
