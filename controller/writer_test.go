package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/wiring/controllerwiring"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const fullBatch, smallBatch = logwiring.MaxBatchBytes, 8 << 10

var errLost = errors.New("leadership lost while committing")

func TestFoundingAndTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := startQuorum(t, fullBatch, func(*controllerwiring.Config) {})
		q.elect(0)
		founding := q.take()
		require.Len(t, founding, 1)
		assert.Equal(t, metadatapb.CauseKind_CAUSE_KIND_FOUNDING, founding[0].GetOperations()[0].GetCause().GetKind())
		assert.Equal(t, "test", q.image().Cluster().Identity().ID)

		q.elect(1)
		assert.Equal(t, [][]string{{"controller 101 was elected (epoch 2)"}}, q.causes())
	})
}

func TestOnlyTheActiveControllerOfTheEpochDecides(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		started := time.Now()
		response := q.nodes[1].Submit(t.Context(), creation("t", 1))
		wantCode(t, kerr.NotController, response)
		assert.Equal(t, raftlog.Leader{ID: 100, Epoch: 1}, raftlog.Leader{ID: response.LeaderId, Epoch: response.LeaderEpoch})
		assert.Zero(t, time.Since(started))

		request := creation("t", 1)
		request.ControllerEpoch = 2
		wantCode(t, kerr.NotController, q.submit(request))
		assert.Empty(t, q.take())
		request.ControllerEpoch = 1
		response = q.must(request)
		assert.Equal(t, q.image().Provenance().Position, raftlog.PositionFrom(response.GetPosition()))
		assert.EqualValues(t, 100, response.GetLeaderId())
	})
}

func TestRequestWaitsForTakeover(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		gate := q.stall()
		q.elect(1)
		wantCode(t, kerr.NotController, q.submit(creation("impatient", 1)))
		response := q.begin(t.Context(), creation("t", 1))
		close(gate)
		wantCode(t, nil, <-response)
		assert.Equal(t, [][]string{{"controller 101 was elected (epoch 2)"}, {"created topic t"}}, q.causes())
	})
}

func TestWaitingRequestsShareABatch(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		gate := q.stall()
		q.begin(t.Context(), creation("first", 1))
		impatient, cancel := context.WithCancel(t.Context())
		a, again := q.begin(t.Context(), creation("a", 1)), q.begin(t.Context(), creation("a", 1))
		dropped := q.begin(impatient, creation("dropped", 1))
		q.begin(t.Context(), creation("b", 1))
		cancel()
		wantCode(t, kerr.RequestTimedOut, <-dropped)

		gate <- nil
		synctest.Wait()
		assert.Empty(t, again, "a refusal that rests on an uncommitted operation waits for it")
		close(gate)
		assert.Nil(t, topicCode(<-a))
		assert.Equal(t, kerr.TopicAlreadyExists, topicCode(<-again))
		assert.Equal(t, [][]string{{"created topic first"}, {"created topic a", "created topic b"}}, q.causes())
	})
}

func TestReplyWithoutRecordsIsConfirmed(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 1)
		response := q.must(creation("t", 1))
		assert.Equal(t, q.image().Provenance().Position, raftlog.PositionFrom(response.GetPosition()))
		assert.Equal(t, 1, q.confirmed())
		assert.Empty(t, q.take())

		q.failOnce(false, errLost)
		wantCode(t, kerr.NotController, q.submit(creation("t", 1)))
	})
}

func TestAppendFailures(t *testing.T) {
	for name, test := range map[string]struct {
		committed   bool
		err         error
		want, retry *kerr.Error
	}{
		"not appended":  {false, fmt.Errorf("test: %w", logwiring.ErrNotAppended), kerr.NotController, nil},
		"lost":          {false, errLost, kerr.RequestTimedOut, nil},
		"yet committed": {true, errLost, kerr.RequestTimedOut, kerr.TopicAlreadyExists},
	} {
		t.Run(name, func(t *testing.T) {
			inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
				q.failOnce(test.committed, test.err)
				wantCode(t, test.want, q.submit(creation("t", 1)))
				causes := q.causes()
				assert.Equal(t, []string{"controller 100 was elected (epoch 1)"}, causes[len(causes)-1])
				assert.Equal(t, test.retry, topicCode(q.must(creation("t", 1))))
			})
		})
	}
}

func TestRequestsBehindAFailedBatchWereNotWritten(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		gate := q.stall()
		inFlight, queued := q.begin(t.Context(), creation("a", 1)), q.begin(t.Context(), creation("b", 1))
		gate <- errLost
		close(gate)
		response := <-inFlight
		wantCode(t, kerr.RequestTimedOut, response)
		assert.Contains(t, response.GetError().GetMessage(), "outcome is unknown")
		wantCode(t, kerr.NotController, <-queued)
		q.take()
		assert.Zero(t, q.image().Topics().Len())
	})
}

func TestFailingTakeoverBacksOff(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		var attempts atomic.Int32
		q.setIntercept(func(func()) error { attempts.Add(1); return errLost })
		q.elect(1)
		time.Sleep(5 * time.Second)
		assert.InDelta(t, 12, attempts.Load(), 2)
		q.setIntercept(nil)
		q.must(creation("t", 1))
	})
}

func TestQueueIsBounded(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		gate := q.stall()
		q.begin(t.Context(), creation("t", 1))
		var group sync.WaitGroup
		for range maxQueued {
			group.Go(func() { assert.Nil(t, q.submit(creation("t", 1)).GetError()) })
		}
		synctest.Wait()
		wantCode(t, kerr.ThrottlingQuotaExceeded, q.submit(creation("one-more", 1)))
		assert.InDelta(t, maxQueued, q.metric("balsa_controller_queue_length"), 0)
		q.beat(1)
		close(gate)
		group.Wait()
	})
}

func TestOperationThatDoesNotFitWaitsForTheNextBatch(t *testing.T) {
	inQuorum(t, smallBatch, func(t *testing.T, q *quorum) {
		gate := q.stall()
		for i, partitions := range []int32{1, 1200, 1200, 1} {
			q.begin(t.Context(), creation(fmt.Sprint("t", i), partitions))
		}
		close(gate)
		assert.Equal(t, [][]string{
			{"created topic t0"}, {"created topic t1"}, {"created topic t2", "created topic t3"},
		}, q.causes())

		wantCode(t, kerr.PolicyViolation, q.submit(creation("large", 3000)))
		large := registration(4)
		large.GetRegisterBroker().Broker.Rack = strings.Repeat("r", smallBatch)
		wantCode(t, kerr.PolicyViolation, q.submit(large))
	})
}

func TestKAFKA14996MillionTopicsCostNoFailover(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		topics := make([]*nodepb.NewTopic, 1_000_000)
		for i := range topics {
			topics[i] = &nodepb.NewTopic{Name: strconv.Itoa(i), Partitions: 1, ReplicationFactor: 1}
		}
		wantCode(t, kerr.PolicyViolation, q.submit(creationOf(topics...)))
		q.must(creationOf(&nodepb.NewTopic{Name: "large", Partitions: 100_000, ReplicationFactor: 3}))
		assert.Equal(t, [][]string{{"created topic large"}}, q.causes())
	})
}

func TestDecisionThatCannotBeWrittenFailsAlone(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		response := q.leader().active.Get().enqueue(t.Context(), func(*image.MetadataImage) decide.Outcome {
			return decide.Outcome{Records: []*metadatapb.Record{
				image.Config{Resource: image.ClusterResource(), Key: "half", Value: "done"}.Record(),
				{Kind: &metadatapb.Record_RemoveTopic{RemoveTopic: &metadatapb.RemoveTopic{}}},
			}}
		})
		wantCode(t, kerr.UnknownServerError, response)
		garbled := registration(4)
		garbled.GetRegisterBroker().Broker.Rack = "\xff"
		wantCode(t, kerr.InvalidRequest, q.submit(garbled))

		q.must(creation("t", 1))
		assert.Equal(t, [][]string{{"created topic t"}}, q.causes())
		assert.Empty(t, slices.Collect(q.image().Configs().All()))
		assert.InDelta(t, 2, q.metric("balsa_controller_rejected_decisions_total"), 0)
	})
}

func TestTimeNeverGoesBack(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		time.Sleep(time.Second)
		q.create("now", 1)
		assert.WithinDuration(t, time.Now(), q.image().Provenance().Time, 0)

		ahead := time.Now().Add(time.Hour) // the clock of the last controller
		_, err := (&term{q, q.current.Get()}).Append(t.Context(), &metadatapb.Batch{
			Previous:    q.image().Provenance().Position.Proto(),
			Operations:  []*metadatapb.Operation{{TimeMs: ahead.UnixMilli()}},
			Fingerprint: q.image().Fingerprint().Sums(),
		})
		require.NoError(t, err)
		q.elect(1)
		q.create("later", 1)
		assert.WithinDuration(t, ahead, q.image().Provenance().Time, 0)
	})
}
