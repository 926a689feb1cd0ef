package kafka

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
)

func waitingFor(bytes int32, request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.MinBytes, request.MaxWaitMillis = bytes, 10_000
	return request
}

func TestALongPoll(t *testing.T) {
	for name, test := range map[string]struct {
		// eachSecond is called after 1 s, and again after 2 s.
		eachSecond func(*fixture, *fakeReplicas)
		lasts      time.Duration
		want       string
	}{
		"ends with its time":           {func(*fixture, *fakeReplicas) {}, 10 * time.Second, ""},
		"ends with enough":             {func(_ *fixture, r *fakeReplicas) { r.add(0, "abc") }, 2 * time.Second, "abcabc"},
		"brings what little there is":  {func(_ *fixture, r *fakeReplicas) { r.add(0, "a") }, 10 * time.Second, "aa"},
		"outlasts the news of another": {func(_ *fixture, r *fakeReplicas) { r.add(1, "abcdef") }, 10 * time.Second, ""},
		"ends with the leadership": {
			func(_ *fixture, r *fakeReplicas) { r.change(func() { r.failure = errNotHere }) }, time.Second, "NOT_LEADER_FOR_PARTITION"},
		"is answered when a drain begins": {func(f *fixture, _ *fakeReplicas) { assert.NoError(t, f.Drain(f.t.Context())) }, time.Second, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, replicas := startWithRecords(t, nil)
				began := time.Now()
				for _, after := range []time.Duration{time.Second, 2 * time.Second} {
					defer time.AfterFunc(after, func() { test.eachSecond(f, replicas) }).Stop()
				}
				assert.Equal(t, map[int32]string{0: test.want}, batchesIn(ask[kmsg.Response](f, waitingFor(5, fetchOf(0, 0)))))
				assert.Equal(t, test.lasts, time.Since(began))
				synctest.Wait()
				assert.Empty(t, replicas.bells, "a watch was left behind")
				assert.LessOrEqual(t, replicas.reads, 5, "it reads only when there is news")
			})
		})
	}
}

func TestALimitOfNothingStillBringsOneBatch(t *testing.T) {
	for _, limit := range []int32{1, 0, -1, math.MinInt32} {
		for _, ofPartition := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				f, replicas := startWithRecords(t, nil)
				request := waitingFor(1, fetchOf(0, 0, 1, 2))
				if !ofPartition {
					request.MaxBytes = limit
				}
				for i := 0; ofPartition && i < 3; i++ {
					request.Topics[0].Partitions[i].PartitionMaxBytes = limit
				}
				began := time.Now()
				assert.Equal(t, map[int32]string{0: "", 1: "", 2: ""}, batchesIn(ask[kmsg.Response](f, request)))
				assert.Equal(t, 10*time.Second, time.Since(began), "with nothing to read, it waits like any other")
				replicas.add(1, "first", "second")
				replicas.add(2, "third")
				assert.Equal(t, map[int32]string{0: "", 1: "first", 2: ""}, batchesIn(ask[kmsg.Response](f, request)))
				assert.Equal(t, 10*time.Second, time.Since(began))
			})
		}
	}
}

func TestTheBrokersLimitHolds(t *testing.T) {
	f, replicas := startWithRecords(t, map[string]string{"fetch.max.bytes": "1024"})
	half := strings.Repeat("x", 500)
	replicas.add(0, half)
	replicas.add(1, half, half)
	assert.Equal(t, map[int32]string{0: half, 1: half}, batchesIn(ask[kmsg.Response](f, fetchOf(0, 0, 1))))
}

func TestBatchesAreSplicedIntoTheReply(t *testing.T) {
	f, replicas := startWithRecords(t, nil)
	// Around the sizes at which a length takes another byte, a span is not copied, and what was gathered is sent.
	sizes := []int{1, 126, 127, 0, 16_382, 16_383, records.CopyBelow - 1, records.CopyBelow - 1, 9, records.CopyBelow, 0, 3 << 20, 1 << 16, 5}
	want, partitions := map[int32]string{}, []int32(nil)
	for i, size := range sizes {
		index := int32(i)
		if want[index], partitions = strings.Repeat(string(rune('a'+i)), size), append(partitions, index); size > 0 {
			replicas.add(index, want[index])
		}
	}
	c := f.dial("EXTERNAL")
	for version := fetchAPI.minVersion; version <= fetchAPI.maxVersion; version++ {
		for _, last := range []int{len(sizes), len(sizes) - 1} { // an old reply ends with its last span
			request := fetchOf(0, partitions[:last]...)
			request.Version = version
			got := batchesIn(c.ask(request))
			require.Len(t, got, last)
			for index, batches := range got {
				require.True(t, want[index] == batches, "partition %d at version %d", index, version) //nolint:testifylint // too long to print
			}
		}
	}
}

func TestRecordsThatCannotBeSentCostTheConnection(t *testing.T) {
	for _, size := range []int{1, records.CopyBelow} {
		f, replicas := startWithRecords(t, nil)
		replicas.add(0, strings.Repeat("!", size))
		c := f.dial("EXTERNAL")
		c.send(frameOf(fetchOf(0, 0), 1))
		sent, err := io.ReadAll(c)
		require.NoError(t, err)
		assert.Less(t, len(sent), 100, "nothing stands in for them")
	}
}

func (f *fixture) holdsNoBudget() bool {
	free := f.memory.free.TryAcquire(f.memory.capacity)
	if free {
		f.memory.free.Release(f.memory.capacity)
	}
	return free
}

func TestAReaderThatStallsHoldsNoRecordsAndNobodyUp(t *testing.T) {
	for _, size := range []int{records.CopyBelow - 1, 1 << 20} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, replicas := startWithRecords(t, nil)
				var partitions []int32
				for index := range int32(40) {
					partitions = append(partitions, index)
					replicas.add(index, strings.Repeat("x", size))
				}
				const readers = 20
				var stalled *client
				assert.Less(t, allocatedBy(func() {
					for range readers {
						stalled = f.dial("EXTERNAL")
						stalled.send(frameOf(fetchOf(0, partitions...), 1))
					}
					synctest.Wait()
				}), int64(readers*6*gatherBytes))
				assert.True(t, f.holdsNoBudget())

				began := time.Now()
				assert.Len(t, batchesIn(ask[kmsg.Response](f, fetchOf(0, 0)))[0], size)
				assert.Zero(t, time.Since(began))
				assert.InDelta(t, transferGrace.Seconds()+float64(40*size/slowestBytesPerSecond), stalled.awaitEnd().Seconds(), 1)
			})
		})
	}
}

func TestALargeRequestGivesItsMemoryBackBeforeItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := startWithRecords(t, nil)
		c, request := f.dial("EXTERNAL"), waitingFor(1, fetchOf(0, slices.Repeat([]int32{0}, 20_000)...))
		c.send(frameOf(request, 1))
		synctest.Wait()
		require.True(t, f.memory.free.TryAcquire(f.memory.capacity-itemBytes))
		f.memory.free.Release(f.memory.capacity - itemBytes)
		c.receive(request.ResponseKind())
	})
}
