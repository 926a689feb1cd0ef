package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
)

func (f farm) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(f.Bootstrap()...))...)
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

// hook is a server that refuses some requests, by their number from 1. It returns its URL, and the offsets that it has taken.
func hook(t *testing.T, refuses func(request int) bool) (url string, taken func() []int) {
	var (
		mu       sync.Mutex
		requests int
		offsets  []int
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if requests++; refuses(requests) {
			w.WriteHeader(http.StatusTooManyRequests)
		} else {
			offset, _ := strconv.Atoi(r.Header.Get("Balsa-Offset"))
			offsets = append(offsets, offset)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []int {
		mu.Lock()
		defer mu.Unlock()
		return offsets
	}
}

func TestAStalledSinkStopsTheReadingAndABadRecordIsPassed(t *testing.T) {
	t.Parallel()
	var (
		got     atomic.Int64
		release = make(chan struct{})
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
		case <-t.Context().Done():
		}
		if r.Header.Get("Balsa-Offset") == "7" {
			http.Error(w, "not that one", http.StatusUnprocessableEntity)
		} else {
			got.Add(1)
		}
	}))
	t.Cleanup(server.Close)
	f := newFarm(t, 1)
	f.do("topic create in")
	const records = 200
	f.produce("in", strings.Repeat(strings.Repeat("x", 100_000)+"\n", records))
	f.do("sink create hook --connector http --input in --dead-letter failed --backoff 1ms --option url=" + server.URL)
	f.await(`running +[1-9]`, "sink status hook")
	assert.Never(t, func() bool { return f.status("sink hook").Instances[0].Read > records/2 }, time.Second, 100*time.Millisecond)
	close(release)
	f.await(fmt.Sprintf(`running +%d +%d +3 +1 +0 +0\n`, records, records-1), "sink status hook")
	assert.EqualValues(t, records-1, got.Load())
	f.await(`"balsa.error","value":".*422.*not that one`, "consume failed --json")
}

func TestASinkGoesOnWhereAnOutageHasStoppedIt(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	f.produce("in", strings.Repeat("x\n", 200))
	var mended atomic.Bool
	url, taken := hook(t, func(request int) bool { return request%50 == 0 || request > 120 && !mended.Load() })
	run(t, "sink create hook --connector http --input in --option url="+url, at(f.Node(2)))
	f.await(`failing +200 +118 `, "sink status hook")
	f.await(`\b82\b`, "group describe "+f.status("sink hook").Group)
	mended.Store(true)
	f.await(`running +200 +200 `, "sink status hook")
	require.Len(t, taken(), 200)
	assert.IsIncreasing(t, taken())
}

func TestAtMostOnceAnOutageCostsLittleAndIsCounted(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	f.produce("in", strings.Repeat("x\n", 3000))
	url, taken := hook(t, func(request int) bool { return request <= 3 })
	run(t, "sink create hook --connector http --input in --guarantee at-most-once --option url="+url, at(f.Node(2)))
	require.Eventually(t, func() bool {
		now := f.status("sink hook").Instances[0]
		return now.Written+now.Dropped == 3000
	}, time.Minute, 20*time.Millisecond)
	assert.GreaterOrEqual(t, len(taken()), 3000-1000-2, "one batch, and a record for each further try")
	assert.IsIncreasing(t, taken())
}

func TestAFunctionsPlaceNeverExpires(t *testing.T) {
	t.Parallel()
	f := farm{Cluster: balsatest.New(t, balsatest.Config{Brokers: 1, Settings: map[string]string{"offsets.retention.check.interval.ms": "50"}}), t: t}
	f.do("topic create in")
	f.produce("in", "old\n")
	f.do("function create copy --input in --output out --from latest")
	f.do("function stop copy")
	// An old version of the request stands in for the days of retention.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.OffsetCommit), 4)
	client := f.client(kgo.MaxVersions(versions))
	for _, group := range []string{f.status("function copy").Group, "__function.copy.another"} {
		response, err := (&kmsg.OffsetCommitRequest{Group: group, Generation: -1, RetentionTimeMillis: 1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "in", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}},
		}}).RequestWith(t.Context(), client)
		require.NoError(t, err)
		require.Zero(t, response.Topics[0].Partitions[0].ErrorCode)
	}
	require.Eventually(t, func() bool { return !strings.Contains(f.do("group list"), "another") }, time.Minute, 20*time.Millisecond)
	assert.Contains(t, f.do("group list"), f.status("function copy").Group)
	f.do("function start copy")
	f.do("function trigger copy new")
	assert.Equal(t, "new\n", f.do("consume out"))
}

func TestWhatWasDeletedUnreadIsToldOf(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	f.do("function create copy --input in --output out")
	f.do("function trigger copy 0")
	f.do("function stop copy")
	f.produce("in", "1\n2\n3\n")
	_, err := kadm.NewClient(f.client()).DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: "in", At: 3}}.Offsets())
	require.NoError(t, err)
	run(t, "function start copy", at(f.Node(2)))
	f.await(`(?s)running +1 +1 +0 +0 +2 .*offsets 1 to 2 of in/0 were deleted before they were read`, "function status copy")
}

func TestTheLargestInputFitsTheTopicsThatAreCreated(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in --config max.message.bytes=2000100")
	f.do("topic create small --config max.message.bytes=1000")
	f.produce("in", strings.Repeat("x", 2_000_000)+"\n")
	f.do("function create fits --input in --output out")
	f.do("function create fails --input in --output small --dead-letter failed --retries 0")
	f.do("function create waits --input in --output small --backoff 10ms")
	f.await(`running +1 +1 +0 +0 `, "function status fits")
	f.await(`running +1 +0 +1 +1 `, "function status fails")
	f.await(`raise its max.message.bytes`, "function status waits")
	f.do("topic alter small --config max.message.bytes=3000000")
	for _, topic := range []string{"out", "failed", "small"} {
		f.await(`^x+\n$`, "consume "+topic)
	}
}

func TestAMirrorDoesNotFeedItself(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create own")
	f.produce("own", "one\n")
	_, warning, _ := run(t, "source create loop --connector kafka --option topics=own --option brokers="+f.Bootstrap()[0], at(f.Node(2)))
	assert.Contains(t, warning, "it would write own to itself")
	f.do("source update loop --option prefix=copy.")
	f.await("^one\n$", "consume copy.own")
	assert.Equal(t, "one\n", f.do("consume own"))
}

// brake is a publisher that holds up its node's metadata from when it is pulled until it is released.
type brake struct {
	pulled, holding atomic.Bool
	released        context.Context
}

func (*brake) Name() string { return "brake" }

func (b *brake) OnMetadataUpdate(*delta.MetadataDelta, *image.MetadataImage, loader.Manifest) error {
	if b.pulled.Load() {
		b.holding.Store(true)
		<-b.released.Done()
	}
	return nil
}

// laggingFunctions is how many functions copy the topic "in" of a laggingFarm. Each asks a broker at random.
const laggingFunctions = 12

// laggingFarm has a worker on broker 2, and a broker 3 that has seen "in" grow to two partitions, and nothing since.
type laggingFarm struct {
	farm
	ahead   *kgo.Broker
	release func()
}

func newLaggingFarm(t *testing.T, guarantee string) laggingFarm {
	released, release := context.WithCancel(t.Context())
	late := &brake{released: released}
	f := laggingFarm{release: release, farm: farm{t: t, Cluster: balsatest.New(t, balsatest.Config{
		Brokers: 2, Topics: []balsatest.Topic{{Name: "in", Partitions: 1}},
		Settings:     map[string]string{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"},
		NodeSettings: map[int32]map[string]string{3: {"balsa.worker.enable": "false"}},
		Publishers: func(node int32) []loader.MetadataPublisher {
			return map[int32][]loader.MetadataPublisher{3: {late}}[node]
		},
	})}}
	for i := range laggingFunctions {
		f.do(fmt.Sprintf("function create copy%d --input in --output out --guarantee %s", i, guarantee))
	}
	f.awaitLogs("the instance is running")
	late.pulled.Store(true)
	admin, err := kgo.NewClient(kgo.SeedBrokers(f.Bootstrap()...))
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	f.ahead = admin.Broker(2)
	f.grow(2)
	require.Eventually(t, late.holding.Load, time.Minute, time.Millisecond)
	f.awaitLogs("(the instance is running.*){2}")
	return f
}

func (f laggingFarm) awaitLogs(pattern string) {
	for i := range laggingFunctions {
		f.await("(?s)"+pattern, fmt.Sprint("function logs copy", i))
	}
}

func (f laggingFarm) grow(count int32) {
	request := &kmsg.CreatePartitionsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "in", Count: count}}}
	response, err := request.RequestWith(f.t.Context(), f.ahead)
	require.NoError(f.t, err)
	require.Zero(f.t, response.Topics[0].ErrorCode)
}

// requireRead lets broker 3 catch up, and insists that each function copies a record from the third partition.
func (f laggingFarm) requireRead() {
	f.release()
	require.NoError(f.t, f.Settle())
	f.produce("in", "new\n", "--partition=2")
	f.await(fmt.Sprintf("^(new\n){%d}$", laggingFunctions), "consume out")
}

func TestANewPartitionIsReadThoughABrokerLearnsOfItLate(t *testing.T) {
	t.Parallel()
	f := newLaggingFarm(t, "at-least-once")
	f.grow(3)
	f.awaitLogs("(the instance is running.*){3}")
	f.requireRead()
}

func TestATopicCreatedAgainIsReadThoughABrokerLearnsOfItLate(t *testing.T) {
	t.Parallel()
	f := newLaggingFarm(t, "effectively-once") // whose commits name the input by its id
	remove := &kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("in")}}}
	deleted, err := remove.RequestWith(t.Context(), f.ahead)
	require.NoError(t, err)
	require.Zero(t, deleted.Topics[0].ErrorCode)
	create := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "in", NumPartitions: 3, ReplicationFactor: 1}}}
	created, err := create.RequestWith(t.Context(), f.ahead)
	require.NoError(t, err)
	require.Zero(t, created.Topics[0].ErrorCode)
	f.awaitLogs("(the instance is running.*){3}|created again")
	f.requireRead()
	for i := range laggingFunctions {
		assert.NotContains(t, f.do(fmt.Sprint("function logs copy", i)), "committing:")
	}
}
