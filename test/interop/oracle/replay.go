package oracle

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/internal/procs"
)

// Cluster is six running nodes that no client has changed.
type Cluster interface {
	// Stop waits until the node has shut down. Start does not wait.
	Stop(node int32)
	Start(node int32)
}

// Record holds, by the name of each case, the answer to each of its steps.
type Record map[string][]Answer

// Replay puts cases to a cluster. Oracle is nil for Kafka, and for balsa holds Kafka's answers, which
// serve only to know when to wait for a topic that is created in the background.
func Replay(t *testing.T, cluster Cluster, cases []Case, oracle Record) Record {
	r := &replayer{
		t: t, cluster: cluster, isKafka: oracle == nil, conns: connections{}, ids: map[string][16]byte{},
		flattener: flattener{names: map[[16]byte]string{}},
		logs:      logs{starts: map[partition]int64{}, ends: map[partition]int64{}, written: map[string]bool{}},
	}
	defer r.conns.close()
	r.createFixture()
	record := Record{}
	for i, c := range cases {
		r.doing = c.Name
		r.prepareCoordinators(c)
		r.prepareLogs(c)
		r.prepareScene(c)
		state := r.pristine
		for j, step := range c.Steps {
			var expected Answer
			if oracle != nil {
				expected = oracle[c.Name][j]
			}
			var answer Answer
			answer, state = r.take(step, state, expected)
			record[c.Name] = append(record[c.Name], answer)
		}
		if i+1 < len(cases) && len(differingPaths(r.pristine, state)) > 0 {
			r.restore(state)
		}
	}
	return record
}

type replayer struct {
	flattener
	t       *testing.T
	cluster Cluster
	isKafka bool
	conns   connections
	doing   string

	pristine Answer
	ids      map[string][16]byte
	// settled is the end of the metadata log when the broker last showed all of it.
	settled  int64
	barriers int
	logs     logs
	// session is the last fetch session that was opened.
	session int32
	// hmac is that of the last token that was created.
	hmac  []byte
	stage stage
}

func mustAsk[R kmsg.Response](r *replayer, request kmsg.Request) R {
	response, err := ask[R](r.conns, Address(4), request)
	require.NoError(r.t, err, r.doing)
	return response
}

// take returns the answer to a step, with its effect, and the state after it.
func (r *replayer) take(step Step, before, expected Answer) (answer, after Answer) {
	switch {
	case step.scene != nil:
		return r.act(step), before
	case step.stop != 0:
		r.cluster.Stop(step.stop)
		r.awaitBroker(step.stop, false)
		answer = Answer{}
	case step.start != 0:
		r.cluster.Start(step.start)
		r.awaitBroker(step.start, true)
		answer = Answer{}
	default:
		answer = r.send(step)
	}

	if step.mayChangeLogs() {
		answer.add(effectPrefix, r.changesOfLogs())
	}
	after = before
	if step.mayWrite() && r.settle(step.to) {
		after = r.state()
	}
	if step.Request != nil && step.key() == kmsg.Metadata && expected.has(isNewTopic) {
		// balsa creates it in the background.
		for deadline := time.Now().Add(10 * time.Second); len(differingPaths(before, after)) == 0 && time.Now().Before(deadline); {
			after = r.state()
		}
	}
	answer.addEffect(before, after)
	return answer, after
}

func (a Answer) addEffect(before, after Answer) {
	for _, path := range differingPaths(before, after) {
		a[effectPrefix+path] = after.at(path)
		if _, remains := after[path]; !remains {
			a[effectPrefix+path] = "(removed)"
		}
	}
}

func isNewTopic(path, _ string) bool { return strings.HasPrefix(path, effectPrefix+"[topic ") }

// fill puts the real ids in place of those that stand for them.
func (r *replayer) fill(step Step) Step {
	for name, id := range r.ids {
		standIn := idOf(name)
		step.body = bytes.ReplaceAll(step.body, standIn[:], id[:])
	}
	if request, ok := step.Request.(*kmsg.FetchRequest); ok && request.SessionID == theSession {
		step.body = bytes.Replace(step.body, kbin.AppendInt32(nil, theSession), kbin.AppendInt32(nil, r.session), 1)
	}
	if r.hmac != nil {
		step.body = bytes.ReplaceAll(step.body, theHMAC, r.hmac)
	}
	if step.scene != nil {
		step.body = r.stage.fill(step)
	}
	return step
}

func (r *replayer) send(step Step) Answer {
	address, timeout := r.address(step.to), replyTimeout
	if r.isKafka && kafkaNeverAnswers(step) {
		timeout = 300 * time.Millisecond
	}
	response, err := r.conns.send(address, r.fill(step), timeout)
	switch {
	case errors.Is(err, errClosed):
		return Answer{connectionPath: "closed"}
	case errors.Is(err, errNoReply), errors.Is(err, os.ErrDeadlineExceeded) && timeout != replyTimeout:
		return Answer{connectionPath: "silent"}
	}
	require.NoError(r.t, err, r.doing)
	if created, ok := response.(*kmsg.CreateDelegationTokenResponse); ok && created.ErrorCode == 0 {
		r.hmac = created.HMAC
		r.awaitToken(true)
	}
	if request, ok := step.Request.(*kmsg.ExpireDelegationTokenRequest); ok && request.ExpiryPeriodMillis < 0 && response.(*kmsg.ExpireDelegationTokenResponse).ErrorCode == 0 {
		r.awaitToken(false)
	}
	if produced, ok := response.(*kmsg.ProduceResponse); ok {
		r.countFromOrigins(produced)
	}
	if step.scene != nil {
		r.stage.disguise(response)
	}
	answer := r.answer(response)
	if fetched, ok := response.(*kmsg.FetchResponse); ok && fetched.SessionID != 0 {
		if answer["SessionID"] = "the same"; fetched.SessionID != r.session {
			answer["SessionID"], r.session = "a new one", fetched.SessionID
		}
	}
	if step.to == outside {
		delete(answer, "ControllerID") // Kafka picks one at random, and has none if that lacks the listener
	}
	// A server may also answer and then hang up.
	if _, err := ask[kmsg.Response](r.conns, address, apiVersions()); err != nil {
		answer[connectionPath] = "closed after the answer"
	}
	return answer
}

func (r *replayer) address(to target) string {
	switch to {
	case outside:
		return outsideAddress
	case nobody, viewer, worker, admin:
		_, user, _ := strings.Cut(to.String(), " as ")
		return user + "@" + securedAddress
	case activeController:
		return Address(r.quorum().LeaderID)
	case standbyController:
		return Address(r.quorum().LeaderID%3 + 1)
	}
	return Address(4)
}

// quorum also waits for whatever the broker has passed on to the controller, since Kafka's brokers
// pass on one request at a time.
func (r *replayer) quorum() kmsg.DescribeQuorumResponseTopicPartition {
	response := mustAsk[*kmsg.DescribeQuorumResponse](r, describeQuorum())
	require.NotEmpty(r.t, response.Topics, "%s: DescribeQuorum has error %d", r.doing, response.ErrorCode)
	return response.Topics[0].Partitions[0]
}

// settle waits until the broker shows whatever a request to some target has changed, and reports
// whether that may be anything.
func (r *replayer) settle(after target) bool {
	if r.isKafka {
		return r.settleKafka()
	}
	if after.isController() {
		r.writeBarrier() // balsa's reply to a write promises as much, but only of the node that gives it
	}
	before := r.settled
	r.settled = mustAsk[*kmsg.ApiVersionsResponse](r, apiVersions()).FinalizedFeaturesEpoch
	return r.settled != before
}

// settleKafka waits twice, because Kafka's broker shows an offset before it has acted on the settings
// there, though not before it has acted on earlier ones.
func (r *replayer) settleKafka() bool {
	end := r.quorum().HighWatermark
	if end == r.settled {
		return false
	}
	r.awaitOffset(end)
	r.writeBarrier()
	r.settled = r.quorum().HighWatermark
	r.awaitOffset(r.settled)
	return true
}

func (r *replayer) writeBarrier() {
	r.barriers++
	mustAsk[kmsg.Response](r, changeConfigs(resource{topicResource, barrier}, set("retention.ms", fmt.Sprint(r.barriers))))
}

func (r *replayer) awaitOffset(end int64) {
	deadline := time.Now().Add(procs.Patience)
	for mustAsk[*kmsg.ApiVersionsResponse](r, apiVersions()).FinalizedFeaturesEpoch < end-1 {
		require.True(r.t, time.Now().Before(deadline), "%s: the broker does not reach offset %d", r.doing, end)
		time.Sleep(time.Millisecond)
	}
}

// awaitBroker waits until a broker serves and is in sync for all its partitions, or for none.
func (r *replayer) awaitBroker(id int32, up bool) {
	procs.Eventually(r.t, func() error {
		metadata := mustAsk[*kmsg.MetadataResponse](r, kmsg.NewPtrMetadataRequest())
		if slices.ContainsFunc(metadata.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id }) != up {
			return fmt.Errorf("broker %d is listed: %t", id, !up)
		}
		for _, topic := range metadata.Topics {
			for _, p := range topic.Partitions {
				if slices.Contains(p.Replicas, id) && slices.Contains(p.ISR, id) != up {
					return fmt.Errorf("partition %d of %s has ISR %v", p.Partition, *topic.Topic, p.ISR)
				}
			}
		}
		return nil
	})
}
