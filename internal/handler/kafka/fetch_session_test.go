package kafka

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func within(id, epoch int32, request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.SessionID, request.SessionEpoch = id, epoch
	return request
}

// open returns the id of a new session, or 0.
func (f *fixture) open(partitions ...int32) int32 {
	return ask[*kmsg.FetchResponse](f, within(0, openingEpoch, fetchOf(0, partitions...))).SessionID
}

func (f *fixture) resume(id, epoch int32) error {
	return kerr.ErrorForCode(ask[*kmsg.FetchResponse](f, within(id, epoch, fetchOf(0))).ErrorCode)
}

func TestASessionTellsOnlyNews(t *testing.T) {
	f, replicas := startWithRecords(t, nil)
	id, epoch := f.open(0, 1, 2), int32(0)
	next := func(request *kmsg.FetchRequest) map[int32]string {
		epoch++
		return batchesIn(ask[kmsg.Response](f, within(id, epoch, request)))
	}
	assert.Empty(t, next(fetchOf(0)))
	replicas.add(1, "a")
	assert.Equal(t, map[int32]string{1: "a"}, next(fetchOf(0)))
	assert.Equal(t, map[int32]string{1: "a"}, next(fetchOf(0)), "the reader has not moved on")
	assert.Empty(t, next(fetchOf(1, 1)))
	assert.Equal(t, map[int32]string{3: ""}, next(fetchOf(0, 3)), "of a new partition, everything is news")

	forget := fetchOf(0)
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: events, Partitions: []int32{0, 2, 3, 3, 77}}}
	replicas.add(0, "b")
	assert.Empty(t, next(forget))

	replicas.change(func() { replicas.failure = errNotHere })
	assert.Equal(t, map[int32]string{1: "NOT_LEADER_FOR_PARTITION"}, next(fetchOf(0)))
	replicas.change(func() { replicas.failure = nil })
	assert.Equal(t, map[int32]string{1: ""}, next(fetchOf(0)), "the end of an error is news, once")
	assert.Empty(t, next(fetchOf(0)))
}

func TestThePartitionsOfASessionTakeTurns(t *testing.T) {
	f, replicas := startWithRecords(t, nil)
	id, got := f.open(0, 1, 2), ""
	for index, batch := range []string{"a", "b", "c"} {
		replicas.add(int32(index), batch)
	}
	for epoch := range int32(7) {
		request := within(id, epoch+1, fetchOf(0))
		request.MaxBytes = 1
		for _, batch := range batchesIn(ask[kmsg.Response](f, request)) {
			got += batch
		}
	}
	assert.Equal(t, "abcabca", got)
}

func TestASessionServesOneRequestAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := startWithRecords(t, nil)
		id, c := f.open(0), f.dial("EXTERNAL")
		poll := waitingFor(1, within(id, 1, fetchOf(0)))
		c.send(frameOf(poll, 1))
		synctest.Wait()
		require.ErrorIs(t, f.resume(id, 2), kerr.InvalidFetchSessionEpoch)

		// So the client gives it up for a new one, which the end of the wait must leave alone.
		second := ask[*kmsg.FetchResponse](f, within(id, openingEpoch, fetchOf(0, 0, 1))).SessionID
		c.receive(poll.ResponseKind())
		synctest.Wait()
		require.ErrorIs(t, f.resume(id, 2), kerr.FetchSessionIDNotFound)
		require.NoError(t, f.resume(second, 1))
		assert.Equal(t, 2, f.sessions.entries)
	})
}

func TestASessionsEpochWrapsToOne(t *testing.T) {
	f, _ := startWithRecords(t, nil)
	id := f.open(0)
	f.sessions.sessions[id].epoch = math.MaxInt32
	require.NoError(t, f.resume(id, math.MaxInt32))
	require.NoError(t, f.resume(id, 1))
}

func TestOnlyAnIdleSessionGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := startWithRecords(t, map[string]string{"max.incremental.fetch.session.cache.slots": "2"})
		idle, used := f.open(0), f.open(0)
		time.Sleep(sessionIdle)
		assert.Zero(t, f.open(0))
		require.NoError(t, f.resume(used, 1))
		time.Sleep(time.Second)
		assert.NotZero(t, f.open(0))
		require.ErrorIs(t, f.resume(idle, 1), kerr.FetchSessionIDNotFound)
		require.NoError(t, f.resume(used, 2))
	})
}

func TestLongNamesDoNotSwellTheSessions(t *testing.T) {
	f, _ := startWithRecords(t, nil)
	const nameBytes = 32_000
	var partitions []int32
	for index := range int32(maxSessionEntries * entryBytes / nameBytes) {
		partitions = append(partitions, index)
	}
	heavy := fetchOf(0, partitions...)
	heavy.Topics[0].Topic = strings.Repeat("x", nameBytes)
	assert.Zero(t, ask[*kmsg.FetchResponse](f, within(0, openingEpoch, heavy)).SessionID)

	id := f.open(0)
	ask[kmsg.Response](f, within(id, 1, heavy))
	require.ErrorIs(t, f.resume(id, 2), kerr.FetchSessionIDNotFound)
	assert.Zero(t, f.sessions.entries)
}
