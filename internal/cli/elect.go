package cli

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/table"
)

type electFlags struct {
	*remoteFlags
	all, unclean, dryRun bool
}

// election is planned from the metadata, and then corrected by what happened.
type election struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int32  `json:"from"`
	To        int32  `json:"to"`
	Error     string `json:"error,omitempty"`
	// Loss is set for an unclean election.
	Loss *loss `json:"loss,omitempty"`
}

type loss struct {
	// EndOffset is that of the new leader's log, or nil if it did not tell.
	EndOffset *int64 `json:"end_offset"`
	// AtLeast is how many offsets beyond that the best log has, of those that were described.
	AtLeast int64 `json:"at_least"`
	// Unheard has the other brokers whose logs were not described.
	Unheard []int32 `json:"unheard"`
	Summary string  `json:"summary"`
}

func partitionElectCommand(remote *remoteFlags) *cobra.Command {
	f := &electFlags{remoteFlags: remote}
	command := &cobra.Command{
		Use:   "elect TOPIC [PARTITION] | --all",
		Short: "Give partitions back to their preferred leaders, or force leaders on those that have none",
		Long: `Make each partition's first replica its leader, if that is in sync. This loses nothing.

With --unclean, give each partition that has no leader to a replica that is up, although it may lack
acknowledged records. Those are then lost for good, also from the replicas that come back. Run it with
--dry-run first, which says what could be lost.

The status is 1 if an election that is needed fails, or in a dry run would.`,
		Example: `  balsa partition elect --all
  balsa partition elect orders 3 --unclean --dry-run`,
		Args:              arguments(0, 2),
		ValidArgsFunction: f.completeTopic,
		RunE: func(command *cobra.Command, args []string) error {
			if f.all == (len(args) > 0) {
				return usageError(command, errors.New("give either a topic or --all"))
			}
			return f.elect(command, args)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&f.all, "all", false, "the partitions of all topics")
	flags.BoolVar(&f.unclean, "unclean", false, "elect a replica that may lack acknowledged records, where there is no leader")
	flags.BoolVar(&f.dryRun, "dry-run", false, "say what would happen, and change nothing")
	return command
}

func (f *electFlags) elect(command *cobra.Command, args []string) error {
	view, err := firstThatAnswers(command.Context(), f.remoteFlags, inspect.FromNode)
	if err != nil {
		return err
	}
	partitions, err := selectPartitions(view.Image, args)
	if err != nil {
		return err
	}
	elections := f.plan(command, view.Image, partitions)
	if !f.dryRun && len(elections) > 0 {
		if err := f.run(func(command *cobra.Command, r remote, _ []string) error { return f.hold(command, r, elections) })(command, nil); err != nil {
			return err
		}
	}
	if err := f.print(command, elections); err != nil {
		return err
	}
	if failed := len(slices.DeleteFunc(slices.Clone(elections), func(e election) bool { return e.Error == "" })); failed > 0 {
		return fmt.Errorf("%d of %s cannot be held", failed, count(len(elections), "election"))
	}
	return nil
}

// plan follows the controller's rules. It leaves out the partitions that need no election.
func (f *electFlags) plan(command *cobra.Command, img *image.MetadataImage, partitions iter.Seq[placed]) []election {
	elections := []election{}
	var leaderless []placed
	for p := range partitions {
		switch preferred := p.Replicas.At(0); {
		case f.unclean && p.Leader == image.NoLeader:
			leaderless = append(leaderless, p)
		case !f.unclean && p.Leader != preferred:
			e := election{Topic: p.topic.Name(), Partition: p.index, From: p.Leader, To: preferred}
			if !isActive(img, preferred) || !p.ISR.Contains(preferred) {
				e.To, e.Error = p.Leader, fmt.Sprintf("broker %d, the preferred leader, is not active and in sync", preferred)
			}
			elections = append(elections, e)
		}
	}
	newSurvey(img, f.timeout).run(command.Context(), slices.Values(leaderless), func(p partitionStatus) {
		e := election{Topic: p.Topic, Partition: p.Partition, From: p.Leader, To: uncleanChoice(img, p.placed.Partition)}
		if e.To == image.NoLeader {
			e.Error = "no replica is on an active broker"
		} else {
			e.Loss = p.lossUnder(e.To)
		}
		elections = append(elections, e)
	})
	return elections
}

// uncleanChoice returns the replica that the controller would pick. It would have elected an active one of the ISR
// or the ELR already.
func uncleanChoice(img *image.MetadataImage, p image.Partition) int32 {
	for _, set := range []image.BrokerList{p.LastKnown, p.Replicas} {
		for id := range p.Replicas.All() {
			if set.Contains(id) && isActive(img, id) {
				return id
			}
		}
	}
	return image.NoLeader
}

func (s partitionStatus) lossUnder(leader int32) *loss {
	l, own := &loss{Unheard: []int32{}}, s.replica(leader)
	facts := []string{fmt.Sprintf("broker %d did not describe its log, so any record could be lost", leader)}
	if own.Log != nil {
		l.EndOffset = &own.Log.EndOffset
		facts[0] = fmt.Sprintf("the log of broker %d ends at offset %d, and any record from there on is lost", leader, own.Log.EndOffset)
	}
	if own.Trouble != "" {
		facts = append(facts, "that replica is in trouble: "+own.Trouble)
	}
	for _, other := range s.Replicas {
		switch {
		case other.Broker == leader:
		case other.Log == nil:
			l.Unheard = append(l.Unheard, other.Broker)
			facts = append(facts, fmt.Sprintf("broker %d (%s) does not answer, and may have more", other.Broker, other.Role))
		case own.Log == nil:
		case other.Log.LastEpoch > own.Log.LastEpoch:
			l.AtLeast = max(l.AtLeast, other.Log.EndOffset-own.Log.EndOffset)
			facts = append(facts, fmt.Sprintf("broker %d has records of the later epoch %d, up to offset %d, which may begin sooner",
				other.Broker, other.Log.LastEpoch, other.Log.EndOffset))
		case other.Log.LastEpoch == own.Log.LastEpoch && other.Log.EndOffset > own.Log.EndOffset:
			l.AtLeast = max(l.AtLeast, other.Log.EndOffset-own.Log.EndOffset)
			facts = append(facts, fmt.Sprintf("broker %d has %d more", other.Broker, other.Log.EndOffset-own.Log.EndOffset))
		}
	}
	l.Summary = strings.Join(facts, "; ")
	return l
}

// hold asks for the planned elections and no others, so that no partition loses records without being shown.
func (f *electFlags) hold(command *cobra.Command, r remote, elections []election) error {
	for page := range slices.Chunk(elections, pageSize) {
		if err := f.holdPage(command, r, page); err != nil {
			return fmt.Errorf(`some of the elections may have been held, which "balsa partition status" shows: %w`, err)
		}
	}
	view, err := firstThatAnswers(command.Context(), f.remoteFlags, inspect.FromNode)
	if err != nil {
		return fmt.Errorf("the elections were asked for, but their outcome could not be read: %w", err)
	}
	for i := range elections {
		e, leader := &elections[i], image.NoLeader
		if topic := view.Image.Topics().ByName(e.Topic); topic != nil {
			if p, found := topic.Partition(e.Partition); found {
				leader = p.Leader
			}
		}
		if e.Error != "" {
			e.Loss = nil
		} else if f.unclean && leader != e.To {
			e.Loss = &loss{Unheard: []int32{}, Summary: "the brokers changed meanwhile, so what was lost is not known"}
		}
		e.To = leader
	}
	return nil
}

func (f *electFlags) holdPage(command *cobra.Command, r remote, page []election) error {
	type key struct {
		topic     string
		partition int32
	}
	request, asked := kmsg.NewPtrElectLeadersRequest(), map[key]*election{}
	if request.TimeoutMillis = r.timeoutMillis(); f.unclean {
		request.ElectionType = 1
	}
	for i, e := range page {
		if i == 0 || e.Topic != page[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: e.Topic})
		}
		last := &request.Topics[len(request.Topics)-1]
		last.Partitions, asked[key{e.Topic, e.Partition}] = append(last.Partitions, e.Partition), &page[i]
	}
	response, err := ask[*kmsg.ElectLeadersResponse](command, r, request)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			e := cmp.Or(asked[key{topic.Topic, p.Partition}], new(election))
			switch e.Error = ""; p.ErrorCode {
			case 0:
			case kerr.ElectionNotNeeded.Code: // it has found its leader meanwhile
				e.Loss = nil
			case kerr.RequestTimedOut.Code:
				return refusal(p.ErrorCode, p.ErrorMessage)
			default:
				e.Error = refusal(p.ErrorCode, p.ErrorMessage).Error()
			}
		}
	}
	return refusal(response.ErrorCode, nil)
}

func (f *electFlags) print(command *cobra.Command, elections []election) error {
	if f.json {
		return printJSON(command.OutOrStdout(), map[string]any{"dry_run": f.dryRun, "elections": elections})
	}
	if len(elections) == 0 && f.unclean {
		return say(command, "No election is needed: each partition has a leader.")
	} else if len(elections) == 0 {
		return say(command, "No election is needed: each partition has its preferred leader.")
	}
	t := table.New(command.OutOrStdout(), "TOPIC", "PARTITION", "FROM", "TO", "OUTCOME")
	var notes []string
	outcome := "elected"
	if f.dryRun {
		outcome = "would be elected"
	}
	for _, e := range elections {
		t.Row(e.Topic, e.Partition, leaderText(e.From), leaderText(e.To), cmp.Or(e.Error, outcome))
		if e.Loss != nil {
			notes = append(notes, fmt.Sprintf("%s/%d: %s.", e.Topic, e.Partition, e.Loss.Summary))
		}
	}
	if f.dryRun {
		notes = append(notes, "This was a dry run, and nothing has changed.")
	}
	return flushWithNotes(t, notes)
}

func leaderText(id int32) any {
	if id == image.NoLeader {
		return "none"
	}
	return id
}
