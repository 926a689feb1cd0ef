package kafka

import (
	"context"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

var (
	ping         = &kmsg.ApiVersionsRequest{}
	deleteOrders = &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"orders"}, TimeoutMillis: 60_000}
)

// slowly makes the controller take a while to delete one topic.
func (f *fakeService) slowly(delay time.Duration) {
	f.decide = func(ctx context.Context, _ *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(delay):
			return deleted(&nodepb.TopicResult{}), nil
		}
	}
}

// awaitEnd returns how long the handler goes on with the connection.
func (c *client) awaitEnd() time.Duration {
	began := time.Now()
	<-c.served
	return time.Since(began)
}

func TestLife(t *testing.T) {
	f := start(t, nil)
	assert.True(t, f.Accept("kafka"))
	assert.False(t, f.Accept("mqtt"))
	assert.Equal(t, []protocol.Listener{{Name: "INTERNAL"}, {Name: "EXTERNAL"}, {Name: "QUORUM"}}, f.Listeners())

	bare := Definition(f.node, nil).New()
	require.NoError(t, bare.Initialize(protocol.Config{}))
	require.ErrorContains(t, bare.Start(t.Context(), struct{ protocol.BrokerService }{}), "must run inside a node")
	require.NoError(t, bare.Close())
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		f.fake.slowly(time.Second)
		c := f.dial("EXTERNAL")
		c.send(slices.Concat(frameOf(deleteOrders, 1), frameOf(ping, 2), frameOf(ping, 3)))
		assert.EqualValues(t, 1, c.receive(deleteOrders.ResponseKind()))
		assert.EqualValues(t, 2, c.receive(ping.ResponseKind()))
		assert.EqualValues(t, 3, c.receive(ping.ResponseKind()))
		assert.InDelta(t, 2, testutil.ToFloat64(f.metrics.requests.WithLabelValues("ApiVersions")), 0)
		assert.Equal(t, 2, testutil.CollectAndCount(f.metrics.requestSeconds))
	})
}

func TestABadFrameCostsOnlyItsConnection(t *testing.T) {
	for name, test := range map[string]struct {
		frame []byte
		why   reason
	}{
		"negative size":      {[]byte{0xff, 0xff, 0xff, 0xff}, malformed},
		"empty":              {sized(nil), malformed},
		"no client id":       {sized([]byte{0, 3, 0, 1, 0, 0, 0, 1}), malformed},
		"one byte too large": {sized(make([]byte, 1001)), tooLarge},
		"HTTP":               {[]byte("GET / HTTP/1.1\r\n\r\n"), tooLarge},
		"unknown key":        {sized([]byte{0x7f, 0, 0, 0, 0, 0, 0, 1, 0, 0}), unsupported},
		"an API not served":  {frameOf(&kmsg.VoteRequest{}, 1), unsupported},
		"too new":            {frameOf(&kmsg.MetadataRequest{Version: 14}, 1), unsupported},
		"too old":            {frameOf(&kmsg.CreateTopicsRequest{Version: 1}, 1), unsupported},
		"a panic":            {frameOf(deleteOrders, 1), panicked},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, map[string]string{"socket.request.max.bytes": "1000"})
			f.fake.decide = func(context.Context, *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) { panic("a bug") }
			bystander := f.dial("EXTERNAL")
			f.dial("EXTERNAL").refused(test.frame)
			assert.Equal(t, 1, f.badFrames(test.why))
			bystander.ask(ping)
		})
	}
}

func TestAClaimedSizeTakesNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		assert.Less(t, allocatedBy(func() {
			f.dial("EXTERNAL").send([]byte{0x06, 0, 0, 0, 0, 3}) // 96 MiB
			synctest.Wait()
		}), int64(1<<20))
		require.True(t, f.memory.free.TryAcquire(f.memory.capacity))
		f.memory.free.Release(f.memory.capacity)
	})
}

func TestSilentClientsAreLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, map[string]string{"connections.max.idle.ms": "120000"})
		idle := f.dial("EXTERNAL")
		time.Sleep(time.Minute)
		idle.ask(ping)
		assert.Equal(t, 2*time.Minute, idle.awaitEnd(), "idle")

		stalled := f.dial("EXTERNAL")
		stalled.send(frameOf(ping, 1)[:9])
		assert.Equal(t, transferGrace, stalled.awaitEnd(), "stopped in the middle of a frame")

		deaf := f.dial("EXTERNAL")
		deaf.send(frameOf(ping, 1))
		assert.Equal(t, transferGrace, deaf.awaitEnd(), "not reading")

		patient := start(t, map[string]string{"connections.max.idle.ms": "-1"}).dial("EXTERNAL")
		patient.ask(ping)
		time.Sleep(24 * time.Hour)
		patient.ask(ping)
	})
}

func TestLargeRequestsShareOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		f.memory = newBudget(1 << 20)
		f.fake.slowly(budgetWait + budgetWait/2)
		large := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: make([]string, 1500), TimeoutMillis: 60_000}
		first := f.dial("EXTERNAL")
		first.send(frameOf(large, 1))
		synctest.Wait()

		began := time.Now()
		f.dial("EXTERNAL").ask(ping)
		assert.Zero(t, time.Since(began), "a small request does not wait")
		f.dial("EXTERNAL").refused(frameOf(large, 1))
		assert.Equal(t, budgetWait, time.Since(began))
		assert.Equal(t, 1, f.badFrames(noMemory))

		second := f.dial("EXTERNAL")
		second.send(frameOf(large, 2))
		assert.EqualValues(t, 1, first.receive(large.ResponseKind()))
		assert.EqualValues(t, 2, second.receive(large.ResponseKind()), "it gets what the first gave back")
	})
}

func TestAnswersLargerThanTheBudget(t *testing.T) {
	f := start(t, nil)
	f.memory = newBudget(1 << 20)
	f.addTopic("wide", [16]byte{3}, slices.Repeat([]image.Partition{partition(1, 1)}, 10_000)...)
	response := ask[*kmsg.MetadataResponse](f, &kmsg.MetadataRequest{Version: 12})
	assert.Len(t, response.Topics[2].Partitions, 10_000, "a client is not to blame for the cluster's size")

	again := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders"}
	f.dial("EXTERNAL").refused(frameOf(&kmsg.DescribeConfigsRequest{
		Version: 4, Resources: slices.Repeat([]kmsg.DescribeConfigsRequestResource{again}, 500),
	}, 1))
	assert.Equal(t, 1, f.badFrames(tooLarge))
}

func TestDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		f.fake.slowly(3 * time.Second)
		idle, busy := f.dial("EXTERNAL"), f.dial("EXTERNAL")
		busy.send(slices.Concat(frameOf(deleteOrders, 1), frameOf(ping, 2)))
		synctest.Wait()

		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, f.Drain(short), context.DeadlineExceeded)
		assert.Zero(t, idle.awaitEnd())
		assert.Zero(t, f.dial("EXTERNAL").awaitEnd())

		var response kmsg.DeleteTopicsResponse
		response.Version = deleteOrders.Version
		busy.receive(&response)
		assert.Zero(t, response.Topics[0].ErrorCode)
		require.NoError(t, f.Drain(t.Context()))
		_, err := busy.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF, "the request that was not in hand gets no answer")
	})
}

func TestTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		f.fake.slowly(time.Hour)
		for millis, want := range map[int32]time.Duration{
			1500: 1500 * time.Millisecond, 0: 30 * time.Second, -1: 30 * time.Second, 1<<31 - 1: 5 * time.Minute,
		} {
			began := time.Now()
			response := ask[*kmsg.DeleteTopicsResponse](f,
				&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"orders"}, TimeoutMillis: millis})
			assert.Equal(t, want, time.Since(began))
			assert.Equal(t, kerr.RequestTimedOut.Code, response.Topics[0].ErrorCode)
		}
	})
}
