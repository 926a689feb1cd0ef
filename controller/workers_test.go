package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/proto/metadatapb"
)

func workerBeat(id int32, start byte) *nodepb.SubmitRequest {
	worker := image.Worker{ID: id, Incarnation: metadatapb.UUID{start}}.Record().GetRegisterWorker()
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_WorkerHeartbeat{WorkerHeartbeat: &nodepb.WorkerHeartbeatRequest{Worker: worker}}}
}

// withFunction runs a test with workers 7 and 8, and a function whose one instance is on 7.
func withFunction(t *testing.T, test func(t *testing.T, q *quorum)) {
	t.Helper()
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.must(workerBeat(7, 1))
		q.must(workerBeat(8, 1))
		f := image.Function{FunctionSpec: image.FunctionSpec{Name: "f", Kind: spec.Function, Inputs: []string{"in"}, Output: "out"}}
		q.must(&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ChangeFunction{
			ChangeFunction: &nodepb.ChangeFunctionRequest{Function: f.Record().GetFunction()},
		}})
		q.take()
		assert.EqualValues(t, 7, q.instance().Worker)
		test(t, q)
	})
}

func (q *quorum) instance() image.Assignment {
	synctest.Wait()
	a, _ := q.image().Functions().Assignment("f", 0)
	return a
}

func dropped(worker, reason string) []string {
	event := "worker " + worker + " was dropped (" + reason + ")"
	return []string{event, "instances were placed after " + event}
}

func TestASilentWorkerLosesItsInstancesAndMayComeBack(t *testing.T) {
	withFunction(t, func(t *testing.T, q *quorum) {
		time.Sleep(sessionTimeout - time.Millisecond)
		q.beat(1, 2, 3)
		q.must(workerBeat(8, 1))
		assert.Zero(t, q.confirmed(), "a steady heartbeat does not touch the log")
		wantCode(t, kerr.DuplicateBrokerRegistration, q.submit(workerBeat(7, 2))) // and renews nothing
		assert.Empty(t, q.take())

		time.Sleep(time.Millisecond)
		assert.Equal(t, [][]string{dropped("7", "no heartbeat for 9s")}, q.causes())
		assert.EqualValues(t, 8, q.instance().Worker)
		q.must(workerBeat(7, 1))
		assert.Equal(t, [][]string{{"worker 7 registered"}}, q.causes(), "it has a full session, in a term that is older than one")
	})
}

func TestAWorkerThatIsGoneIsDroppedAtOnce(t *testing.T) {
	withFunction(t, func(t *testing.T, q *quorum) {
		q.leader().findGone(7)
		assert.Equal(t, [][]string{dropped("7", "connection refused")}, q.causes())
		assert.Equal(t, []int32{1, 2, 3, 8}, q.nodes[1].watched())

		q.nodes[1].findGone(8)
		q.elect(1)
		assert.Equal(t, [][]string{append([]string{"controller 101 was elected (epoch 2)"}, dropped("8", "connection refused")...)}, q.causes())
		assert.Zero(t, q.instance())
	})
}

func TestANewControllerGivesWorkersAFullSessionAndMovesNothing(t *testing.T) {
	withFunction(t, func(t *testing.T, q *quorum) {
		before := q.instance()
		time.Sleep(sessionTimeout - time.Second)
		q.elect(1)
		q.take()
		time.Sleep(sessionTimeout - time.Millisecond)
		q.beat(1, 2, 3)
		q.must(workerBeat(8, 1))
		assert.Equal(t, before, q.instance())
		time.Sleep(time.Millisecond)
		assert.Equal(t, [][]string{dropped("7", "no heartbeat for 9s")}, q.causes())
		assert.EqualValues(t, 8, q.instance().Worker)
	})
}

func TestAWorkersNextStartDoesNotInheritItsRuns(t *testing.T) {
	withFunction(t, func(t *testing.T, q *quorum) {
		before, gate := q.instance(), q.stall()
		q.begin(t.Context(), creation("t", 1))
		next := q.begin(t.Context(), workerBeat(7, 2)) // which is decided in the round that drops the last
		q.leader().findGone(7)
		close(gate)
		wantCode(t, nil, <-next)
		assert.NotEqual(t, before.Run, q.instance().Run)
	})
}

func TestInstancesFollowABrokerThatIsAWorker(t *testing.T) {
	withFunction(t, func(t *testing.T, q *quorum) {
		q.leader().findGone(7)
		q.leader().findGone(8)
		request := registration(4)
		request.GetRegisterBroker().Broker.Worker = true
		q.must(request)
		q.take()
		q.beat(4)
		assert.Equal(t, [][]string{{"broker 4 was unfenced", "instances were placed after broker 4 was unfenced"}}, q.causes())
		assert.EqualValues(t, 4, q.instance().Worker)

		q.join(5) // which is none
		time.Sleep(time.Second)
		q.beat(1, 2, 3)
		time.Sleep(sessionTimeout - time.Second)
		assert.Equal(t, [][]string{{
			"broker 4 was fenced (no heartbeat for 9s)", "broker 5 was fenced (no heartbeat for 9s)",
			"instances were placed after broker 4 was fenced (no heartbeat for 9s)",
		}}, q.causes())
		assert.Zero(t, q.instance())
	})
}
