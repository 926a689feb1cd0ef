package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestSilentBrokerIsFenced(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 1)
		time.Sleep(sessionTimeout - time.Millisecond)
		q.beat(2, 3)
		assert.Zero(t, q.confirmed(), "a steady heartbeat does not touch the log")
		assert.Empty(t, q.take())

		time.Sleep(time.Millisecond)
		assert.Equal(t, [][]string{{"broker 1 was fenced (no heartbeat for 9s)"}}, q.causes())
		assert.Equal(t, map[int32]int{2: 1}, q.leaders())
		q.beat(1)
		assert.Equal(t, [][]string{{"broker 1 was unfenced"}}, q.causes())
	})
}

func TestKAFKA13173BrokersExpireTogether(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("pair", 1, 2, 1)
		q.create("three", 1)
		time.Sleep(time.Second)
		q.beat(3)
		time.Sleep(sessionTimeout - time.Second)
		assert.Equal(t, [][]string{
			{"broker 1 was fenced (no heartbeat for 9s)", "broker 2 was fenced (no heartbeat for 9s)"},
		}, q.causes())
		assert.Equal(t, map[int32]int{3: 1, image.NoLeader: 1}, q.leaders())
	})
}

func TestHeartbeatsRenewWhileTheLogIsStuck(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		gate := q.stall()
		q.begin(t.Context(), creation("t", 1))
		for range 10 {
			time.Sleep(2 * time.Second)
			q.beat(1, 2, 3)
		}
		close(gate)
		assert.Equal(t, [][]string{{"created topic t"}}, q.causes())
	})
}

func TestNewTermGivesFullSessions(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		time.Sleep(8 * time.Second)
		gate := q.stall()
		q.elect(1)
		time.Sleep(time.Minute) // no heartbeat is accepted during a takeover
		close(gate)
		time.Sleep(sessionTimeout - time.Millisecond)
		assert.Len(t, q.causes(), 1)
		time.Sleep(time.Millisecond)
		assert.Len(t, q.causes()[0], 3)
	})
}

func TestStaleHeartbeatIsConfirmedAndRenewsNothing(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		time.Sleep(8 * time.Second)
		stale := q.heartbeat(1)
		stale.GetHeartbeat().BrokerEpoch++
		wantCode(t, kerr.StaleBrokerEpoch, q.submit(stale))
		assert.Equal(t, 1, q.confirmed())
		time.Sleep(time.Second)
		synctest.Wait()
		assert.True(t, q.broker(1).Fenced)
	})
}

func TestVerdictFencesAtOnce(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.leader().findGone(2)
		assert.Equal(t, [][]string{{"broker 2 was fenced (connection refused)"}}, q.causes())
		for _, n := range q.nodes {
			assert.Equal(t, []int32{1, 3}, n.watched())
		}
		q.beat(2)
		for _, n := range q.nodes {
			assert.Equal(t, []int32{1, 2, 3}, n.watched())
		}
		assert.True(t, q.broker(2).Active())
	})
}

func TestStandbysVerdictCountsAtTakeover(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.nodes[1].findGone(1)
		assert.Empty(t, q.take())
		q.elect(1)
		assert.Equal(t, [][]string{
			{"controller 101 was elected (epoch 2)", "broker 1 was fenced (connection refused)"},
		}, q.causes())
	})
}

func TestVerdictEndsWithItsIncarnation(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.nodes[1].findGone(1)
		q.nodes[0].answering = metadatapb.NewUUID()
		q.join(1)
		q.elect(1)
		assert.True(t, q.broker(1).Active())
	})
}

func TestHeartbeatOverrulesVerdict(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		gate := q.stall()
		q.begin(t.Context(), creation("t", 1))
		q.leader().findGone(2)
		q.beat(2)
		close(gate)
		assert.Equal(t, [][]string{{"created topic t"}}, q.causes())
		q.leader().findGone(2) // it is watched again
		assert.True(t, q.broker(2).Fenced)
	})
}

func TestNewIncarnationNeedsTheOldOneGone(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		refused := q.submit(registration(1))
		wantCode(t, kerr.DuplicateBrokerRegistration, refused)
		assert.False(t, refused.GetRegisterBroker().GetHolderAnswers())
		q.leader().answering = q.broker(1).Incarnation
		refused = q.submit(registration(1))
		wantCode(t, kerr.DuplicateBrokerRegistration, refused)
		assert.True(t, refused.GetRegisterBroker().GetHolderAnswers())
		q.leader().answering = metadatapb.UUID{}

		gate := q.stall()
		q.begin(t.Context(), creation("t", 1))
		afterVerdict := q.begin(t.Context(), registration(1))
		q.leader().findGone(1)
		close(gate)
		assert.EqualValues(t, 4, (<-afterVerdict).GetRegisterBroker().GetEpoch())

		q.leader().answering = metadatapb.NewUUID()
		assert.EqualValues(t, 5, q.must(registration(2)).GetRegisterBroker().GetEpoch())
	})
}

func TestKAFKA14292ShutdownTargetStaysPut(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 1)
		require.False(t, q.mayShutDown(1))
		assert.Equal(t, map[int32]int{2: 1}, q.leaders())
		at2, at3 := q.heartbeat(2), q.heartbeat(3)

		q.create("more", 1)
		require.False(t, q.mayShutDown(1))
		q.must(at2)
		q.create("and-more", 1)
		require.False(t, q.mayShutDown(1), "broker 3 has not seen the new leader")
		q.must(at3)
		require.True(t, q.mayShutDown(1))
		assert.Equal(t, [][]string{{"broker 1 was fenced (it is shutting down)"}}, q.causes())
		assert.True(t, q.mayShutDown(1), "the reply may have been lost")
	})
}

func TestShutdownWaitsForTheWholeRun(t *testing.T) {
	inQuorum(t, smallBatch, func(t *testing.T, q *quorum) {
		q.createMany(1, 2, 3)
		gate := q.stall()
		go func() { gate <- nil }()
		require.False(t, q.mayShutDown(1))
		q.beat(2, 3)
		require.False(t, q.mayShutDown(1), "it still leads partitions")
		close(gate)
		synctest.Wait()
		require.False(t, q.mayShutDown(1))
		q.beat(2, 3)
		assert.True(t, q.mayShutDown(1))
	})
}

func TestShutdownSurvivesFailover(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 1)
		require.False(t, q.mayShutDown(1))
		q.elect(1)
		q.beat(2)
		require.False(t, q.mayShutDown(1))
		q.leader().findGone(3) // a fenced broker is not waited for
		assert.True(t, q.mayShutDown(1))
	})
}
