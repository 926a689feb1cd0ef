package oracle

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/internal/procs"
)

// scene is what has been done with [theGroup] and [theTransaction] before a case. Nothing is undone after it, since
// the next has other ids.
type scene struct {
	name  string
	steps []Step
	// timesOut is set if it ends with a transaction that the coordinator aborts.
	timesOut bool
}

func (s *scene) then(name string, steps ...Step) *scene {
	return &scene{name: name, steps: slices.Concat(s.steps, steps)}
}

// staged is a request with the scene that it is sent in.
type staged struct {
	kmsg.Request
	scene *scene
}

func (s *scene) with(request kmsg.Request) kmsg.Request { return staged{request, s} }

func (s *scene) story(name string, steps ...Step) Case {
	for i := range steps {
		steps[i].scene = s
	}
	return Case{Name: name, Steps: steps, hasRecords: true}
}

func parked(step Step) Step {
	step.parks = true
	return step
}

func collected(step Step) Step {
	step.collects = true
	return step
}

const (
	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
)

// internalTopic has broker 4 coordinate every id of the cases but [elsewhere].
func internalTopic(name string) kmsg.CreateTopicsRequestTopic {
	partitions := slices.Repeat([][]int32{{4, 5, 6}}, 5)
	partitions[elsewherePartition] = []int32{5, 6, 4}
	return configured(placed(name, partitions...), "cleanup.policy", "compact")
}

// prepareCoordinators has the internal topics exist for as long as cases have scenes. Meanwhile Kafka is told to
// compute each assignment at once.
func (r *replayer) prepareCoordinators(c Case) {
	const interval, offload = "group.consumer.assignment.interval.ms", "group.consumer.assignor.offload.enable"
	switch wanted := c.scene() != nil; {
	case wanted == (r.stage.pictures != nil):
		return
	case wanted:
		r.stage.pictures = map[*scene]Answer{}
		mustAsk[kmsg.Response](r, changeConfigs(everyBroker, set(interval, "0"), set(offload, "false")))
		r.create([]kmsg.CreateTopicsRequestTopic{internalTopic(offsetsTopic), internalTopic(transactionsTopic)})
		r.settle(broker)
		r.awaitCoordinators()
	default:
		r.stage = stage{}
		mustAsk[kmsg.Response](r, changeConfigs(everyBroker, unset(interval), unset(offload)))
		mustAsk[kmsg.Response](r, deleteTopics(offsetsTopic, transactionsTopic))
		r.settle(broker)
	}
	r.pristine = r.state()
}

// awaitCoordinators has each partition take a write. That also uses up the producer ids 0 and 1, which variants name.
func (r *replayer) awaitCoordinators() {
	for _, base := range []string{theGroup, theTransaction, unknown} {
		id := base + suffix(0)
		procs.Eventually(r.t, func() error {
			init, commit := initTransactions(-1, -1), commitOffset("", -1, 0)
			init.TransactionalID, commit.Group, commit.Topics[0].TopicID = &id, id, r.ids[orders]
			return errors.Join(
				kerr.ErrorForCode(mustAsk[*kmsg.InitProducerIDResponse](r, init).ErrorCode),
				kerr.ErrorForCode(mustAsk[*kmsg.OffsetCommitResponse](r, commit).Topics[0].Partitions[0].ErrorCode),
				kerr.ErrorForCode(mustAsk[*kmsg.ListGroupsResponse](r, &kmsg.ListGroupsRequest{}).ErrorCode),
				kerr.ErrorForCode(mustAsk[*kmsg.ListTransactionsResponse](r, listTransactions()).ErrorCode))
		})
	}
}

// prepareScene plays a case's scene, unless the case before had the same and has only looked at it.
func (r *replayer) prepareScene(c Case) {
	s := c.scene()
	if s == nil || s == r.stage.untouched && len(c.Steps) == 1 && !slices.ContainsFunc(s.steps, Step.mayChangeLogs) {
		return
	}
	r.stage.clear()
	for _, step := range s.steps {
		step.scene = s
		answer := r.send(step)
		require.False(r.t, answer.closed() || answer.has(isFailure), "%s: %s in its scene: %v", r.doing, step, answer)
		switch step.key() {
		case kmsg.EndTxn:
			r.awaitMarkers()
		case kmsg.JoinGroup:
			r.awaitGroups()
		default:
		}
	}
	if s.timesOut {
		r.awaitStates("Ongoing", "Prepare")
	}
	if slices.ContainsFunc(s.steps, Step.mayMark) {
		r.changesOfLogs()
	}
	if r.stage.pictures[s] == nil {
		r.stage.pictures[s] = r.picture()
	}
	r.stage.untouched, r.stage.picture = s, r.stage.pictures[s]
}

// mayMark is true for a step of a scene that can lead to a batch or a marker.
func (s Step) mayMark() bool {
	return slices.Contains([]kmsg.Key{kmsg.Produce, kmsg.EndTxn, kmsg.InitProducerID, kmsg.WriteTxnMarkers}, s.key())
}

// act takes a step in a scene.
func (r *replayer) act(step Step) (answer Answer) {
	if request, ok := step.Request.(*kmsg.ListTransactionsRequest); ok && request.DurationFilterMillis >= 0 {
		time.Sleep(5 * time.Millisecond) // however fast the server, its transaction is then older than the short filters
	}
	switch {
	case step.parks:
		answer = r.park(step)
	case step.collects:
		reply := <-r.stage.parked[0]
		r.stage.parked = r.stage.parked[1:]
		require.NoError(r.t, reply.err, r.doing)
		r.stage.disguise(reply.response)
		answer = r.answer(reply.response)
	default:
		answer = r.send(step)
	}
	if step.mayMark() || !readOnly.MatchString(step.key().Name()) && !answer.closed() {
		before := r.stage.picture
		r.stage.untouched, r.stage.picture = nil, r.picture()
		answer.addEffect(before, r.stage.picture)
	}
	if step.mayMark() {
		answer.add(effectPrefix, r.changesOfLogs())
	}
	if request, ok := step.Request.(*kmsg.OffsetCommitRequest); ok && request.Group == "" { // a group that all cases would share
		mustAsk[kmsg.Response](r, deleteGroups(""))
	}
	r.stage.disguiseBatches(answer)
	return answer
}

type reply struct {
	response kmsg.Response
	err      error
}

// park sends a request on a connection of its own, and waits until the group shows it. The goroutine ends with the
// answer, which a later step collects, or else after replyTimeout.
func (r *replayer) park(step Step) Answer {
	step, replies := r.fill(step), make(chan reply, 1)
	r.stage.parked = append(r.stage.parked, replies)
	go func() {
		own := connections{}
		defer own.close()
		response, err := own.send(Address(4), step, replyTimeout)
		replies <- reply{response, err}
	}()
	procs.Eventually(r.t, func() error {
		if len(differingPaths(r.stage.picture, r.picture())) == 0 {
			return fmt.Errorf("%s: the group does not show the parked request", r.doing)
		}
		return nil
	})
	return Answer{}
}

// picture is how the groups and the transactions of a case stand, once all markers are written.
func (r *replayer) picture() Answer {
	picture := Answer{}
	picture.add("[transactions].", r.awaitMarkers())
	picture.add("[offsets].", r.awaitGroups())
	picture.add("[classic].", r.look(newest(describeGroups(theGroup, unknown))))
	picture.add("[consumer].", r.look(newest(describeConsumers(theGroup, unknown))))
	return picture
}

// awaitGroups asks for stable offsets, which Kafka gives only once all that it has written is committed. It may
// answer a JoinGroup before that, and until then describes the group as it was.
func (r *replayer) awaitGroups() Answer {
	request := fetchOffsets(0, 1, 2)
	request.Groups = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: unknown, MemberEpoch: -1})
	return r.look(at(9, stable(request)))
}

func (r *replayer) look(step Step) Answer {
	step.scene = nothing
	response, err := r.conns.send(Address(4), r.fill(step), replyTimeout)
	require.NoError(r.t, err, r.doing)
	r.stage.disguise(response)
	return r.answer(response)
}

func (r *replayer) awaitMarkers() Answer { return r.awaitStates("Prepare") }

// awaitStates waits until no transaction is in a state whose name begins in one of some ways.
func (r *replayer) awaitStates(passing ...string) Answer {
	passes := func(_, value string) bool {
		return slices.ContainsFunc(passing, func(state string) bool { return strings.HasPrefix(value, state) })
	}
	for deadline := time.Now().Add(procs.Patience); ; time.Sleep(time.Millisecond) {
		answer := r.look(newest(describeTransactions(theTransaction, unknown)))
		if !answer.has(passes) {
			return answer
		}
		require.True(r.t, time.Now().Before(deadline), "%s: a transaction does not end: %v", r.doing, answer)
	}
}

// dependsOnTiming recognizes the variants in a scene whose outcome a timer or a background thread decides.
func dependsOnTiming(step Step) bool {
	switch request := step.Request.(type) {
	case *kmsg.JoinGroupRequest:
		waitsForOthers := step.scene != nothing && request.MemberID == "" && request.Version < 4
		return waitsForOthers || request.RebalanceTimeoutMillis <= 0
	case *kmsg.AddPartitionsToTxnRequest:
		return len(request.Transactions) > 1
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return request.SubscribedTopicRegex != nil && *request.SubscribedTopicRegex != ""
	}
	return false
}
