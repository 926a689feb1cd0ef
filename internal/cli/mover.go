package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/rebalance"
)

const (
	maxMovesPerRequest = 5000
	// progressInterval is how often the brokers are asked how much they have copied, and how long they may take.
	progressInterval = time.Second
	barWidth         = 30
)

// mover carries a plan out, through Kafka's reassignment APIs.
type mover struct {
	command *cobra.Command
	remote  remote
	flags   *moveFlags
	image   *image.MetadataImage
	// sizes has the bytes of each partition's largest replica, and copied those of each replica, as last seen.
	sizes  map[partitionName]int64
	copied map[replicaName]int64
	shown  string
}

type partitionName struct {
	topic string
	index int32
}

type replicaName struct {
	partitionName
	broker int32
}

func nameOf(m rebalance.Move) partitionName { return partitionName{m.Topic, m.Partition} }

// withInterrupt lets work tidy up after a signal, which ends the command's context.
func withInterrupt(command *cobra.Command, work func() error) error {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer context.AfterFunc(ctx, stop)() // a second signal ends the process
	command.SetContext(ctx)
	return work()
}

// measure asks the brokers for the sizes of some partitions' replicas. One that does not answer is done without.
func (m *mover) measure(moves []rebalance.Move, within time.Duration) {
	var wanted kadm.TopicsSet
	for _, move := range moves {
		wanted.Add(move.Topic, move.Partition)
	}
	ctx, cancel := context.WithTimeout(m.command.Context(), within)
	defer cancel()
	if m.copied = map[replicaName]int64{}; len(moves) == 0 {
		return
	}
	described, _ := kadm.NewClient(m.remote.client).DescribeAllLogDirs(ctx, wanted)
	described.Each(func(dir kadm.DescribedLogDir) {
		dir.Topics.Each(func(p kadm.DescribedLogDirPartition) {
			name := partitionName{p.Topic, p.Partition}
			m.copied[replicaName{name, p.Broker}], m.sizes[name] = p.Size, max(m.sizes[name], p.Size)
		})
	})
}

func (m *mover) weigh(moves []rebalance.Move) movePlan {
	m.sizes = map[partitionName]int64{}
	for some := range slices.Chunk(moves, maxMovesPerRequest) {
		m.measure(some, m.remote.flags.timeout)
	}
	plan := movePlan{Moves: append([]rebalance.Move{}, moves...)}
	for _, move := range moves {
		plan.Copies += len(move.Added())
	}
	plan.Bytes = m.bytesOf(moves)
	return plan
}

func (m *mover) bytesOf(moves []rebalance.Move) (bytes int64) {
	for _, move := range moves {
		bytes += int64(len(move.Added())) * m.sizes[nameOf(move)]
	}
	return bytes
}

// moving lists the moves in hand, whoever began them.
func (m *mover) moving() (moves []rebalance.Move, err error) {
	response, err := ask[*kmsg.ListPartitionReassignmentsResponse](m.command, m.remote, kmsg.NewPtrListPartitionReassignmentsRequest())
	if err != nil {
		return nil, err
	}
	without := func(ids, some []int32) []int32 {
		return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(some, id) })
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			moves = append(moves, rebalance.Move{
				Topic: topic.Topic, Partition: p.Partition, From: without(p.Replicas, p.AddingReplicas), To: without(p.Replicas, p.RemovingReplicas),
			})
		}
	}
	return moves, refusal(response.ErrorCode, response.ErrorMessage)
}

// submit begins moves, or cancels those whose To is nil. A topic that has been deleted, or a move that has ended
// meanwhile, is no error.
func (m *mover) submit(moves []rebalance.Move) error {
	for some := range slices.Chunk(moves, maxMovesPerRequest) {
		request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		request.TimeoutMillis = m.remote.timeoutMillis()
		for _, move := range some {
			request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{
				Topic: move.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: move.Partition, Replicas: move.To}},
			})
		}
		response, err := ask[*kmsg.AlterPartitionAssignmentsResponse](m.command, m.remote, request)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if code := p.ErrorCode; code != 0 && code != kerr.UnknownTopicOrPartition.Code && code != kerr.NoReassignmentInProgress.Code {
					return fmt.Errorf("%s/%d: %w", topic.Topic, p.Partition, refusal(code, p.ErrorMessage))
				}
			}
		}
	}
	return nil
}

// carryOut also waits for the moves that were in hand already, since the plan counts on them.
func (m *mover) carryOut(plan movePlan) (err error) {
	earlier, err := m.moving()
	all := slices.Concat(earlier, plan.Moves)
	if err != nil || len(all) == 0 {
		return err
	}
	lift, err := m.imposeThrottle(all)
	if err == nil {
		err = m.drive(plan.Moves, earlier)
	}
	if m.shown != "" && isTerminal(m.command.ErrOrStderr()) {
		m.command.PrintErrln()
	}
	if m.command.Context().Err() != nil {
		err = errInterrupted
	}
	m.command.SetContext(context.WithoutCancel(m.command.Context()))
	if err = errors.Join(err, lift()); err != nil {
		return err
	}
	return m.electPreferred(all)
}

// drive keeps as many moves in hand as it may, until none is left.
func (m *mover) drive(waiting, moving []rebalance.Move) error {
	all := slices.Concat(moving, waiting)
	pace, measured := notify.NewPace(progressInterval), time.Now()
	for len(waiting)+len(moving) > 0 {
		next := waiting[:min(len(waiting), max(m.flags.atOnce-len(moving), 0))]
		if waiting = waiting[len(next):]; len(next) > 0 {
			pace = notify.NewPace(progressInterval)
		}
		err := m.submit(next)
		if err == nil {
			err = pace.Sleep(m.command.Context(), nil)
		}
		if err == nil {
			moving, err = m.moving()
		}
		if err != nil {
			return err
		}
		if time.Since(measured) > progressInterval || len(waiting)+len(moving) == 0 {
			m.measure(moving, progressInterval)
			m.show(all, waiting, moving)
			measured = time.Now()
		}
	}
	return nil
}

// show draws the bar over itself on a terminal, and otherwise prints each that differs.
func (m *mover) show(all, waiting, moving []rebalance.Move) {
	total, left := m.bytesOf(all), m.bytesOf(waiting)
	for _, move := range moving {
		for _, id := range move.Added() {
			left += m.sizes[nameOf(move)] - m.copied[replicaName{nameOf(move), id}]
		}
	}
	done, copied := max(len(all)-len(waiting)-len(moving), 0), max(total-left, 0)
	filled := int(barWidth * float64(copied+int64(done)) / float64(total+int64(len(all))))
	line := fmt.Sprintf("[%-*s] %d of %s, %s of %s", barWidth, strings.Repeat("#", filled), done, count(len(all), "partition"), sizeText(copied), sizeText(total))
	if isTerminal(m.command.ErrOrStderr()) {
		m.command.PrintErr("\r\x1b[K", line)
	} else if line != m.shown {
		m.command.PrintErrln(line)
	}
	m.shown = line
}

// electPreferred has the moved partitions led as planned. One whose preferred leader is not in sync just now
// goes back to it in the controller's own time.
func (m *mover) electPreferred(moves []rebalance.Move) error {
	for some := range slices.Chunk(moves, maxMovesPerRequest) {
		request := kmsg.NewPtrElectLeadersRequest()
		request.TimeoutMillis = m.remote.timeoutMillis()
		for _, move := range some {
			request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: move.Topic, Partitions: []int32{move.Partition}})
		}
		response, err := ask[*kmsg.ElectLeadersResponse](m.command, m.remote, request)
		if err == nil {
			err = refusal(response.ErrorCode, nil)
		}
		if err != nil {
			return fmt.Errorf("the replicas have moved, but not all leaders: %w", err)
		}
	}
	return nil
}
