package node_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/quota"
)

func (c caller) setQuota(kind, name, key string, value float64) {
	c.t.Helper()
	require.Zero(c.t, ask[*kmsg.AlterClientQuotasResponse](c, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: kind, Name: &name}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}},
	}}}).Entries[0].ErrorCode)
}

// throttles keeps the first time that a client was told to wait.
type throttles struct{ atomic.Int64 }

func (h *throttles) OnBrokerThrottle(_ kgo.BrokerMetadata, wait time.Duration, _ bool) {
	h.CompareAndSwap(0, int64(wait))
}

var openToAll = map[string]string{"allow.everyone.if.no.acl.found": "true"}

func TestAClientOverItsBytesIsToldToWaitAndItsNeighbourIsNot(t *testing.T) {
	t.Parallel()
	c, root := securedCluster(t, balsatest.Config{}, openToAll)
	root.setQuota("user", "alice", quota.ProducedBytes, 1000)
	root.setQuota("user", "alice", quota.FetchedBytes, 2000)
	value := make([]byte, 100_000)
	_, _ = rand.Read(value)
	write := func(c caller) {
		require.NoError(t, c.ProduceSync(soon(t), &kgo.Record{Topic: "orders", Value: value}).FirstErr())
	}
	read := func(c caller) {
		c.AddConsumeTopics("orders")
		require.NotEmpty(t, c.PollFetches(soon(t)).Records())
	}
	write(root)
	var neighbour throttles
	bob := callerAt(t, c.Bootstrap()[0], plainly("bob"), kgo.WithHooks(&neighbour))
	// Each has a second's worth to begin with.
	for seconds, use := range map[float64]func(caller){99: write, 49: read} {
		var told throttles
		use(callerAt(t, c.Bootstrap()[0], plainly("alice"), kgo.WithHooks(&told)))
		require.Eventually(t, func() bool { return told.Load() > 0 }, time.Minute, time.Millisecond)
		assert.InDelta(t, seconds, time.Duration(told.Load()).Seconds(), 0.5)
	}
	write(bob)
	read(bob)
	assert.Zero(t, neighbour.Load())
}

func TestAClientThatIgnoresItsThrottleTimeIsNotRead(t *testing.T) {
	t.Parallel()
	c, root := securedCluster(t, balsatest.Config{}, openToAll)
	root.setQuota("client-id", "wire", quota.RequestTime, 1e-9)
	w := wireTo(t, c.Bootstrap()[0])
	w.logIn("alice")
	require.Equal(t, quota.MaxThrottle.Milliseconds(), int64(w.ask(&kmsg.MetadataRequest{Version: 6}).(*kmsg.MetadataResponse).ThrottleMillis))
	_, err := w.Write(kmsg.NewRequestFormatter().AppendRequest(nil, new(kmsg.MetadataRequest), 2))
	require.NoError(t, errors.Join(err, w.SetDeadline(time.Now().Add(300*time.Millisecond))))
	_, err = w.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, c.Node(1).Stop())
	assert.NotContains(t, c.Log(), "finished the requests in hand", "the wait has held up the stop")
}

func TestPartitionMutationsAreCountedForTheWholeCluster(t *testing.T) {
	t.Parallel()
	c, root := securedCluster(t, balsatest.Config{Brokers: 2}, openToAll)
	root.setQuota("user", "alice", quota.Mutations, 0.1)
	alice := func(broker int) caller { return callerAt(t, c.Bootstrap()[broker], plainly("alice")) } // as yet unmuted
	assert.Zero(t, alice(0).createTopic("bad name", 100).ThrottleMillis, "what fails costs nothing")

	first := alice(0).createTopic("first", 10)
	assert.Zero(t, first.Topics[0].ErrorCode)
	assert.InDelta(t, 89_000, first.ThrottleMillis, 10_000)
	assert.Equal(t, kerr.ThrottlingQuotaExceeded.Code, alice(1).createTopic("second", 1).Topics[0].ErrorCode)
	assert.Equal(t, kerr.ThrottlingQuotaExceeded.Code,
		ask[*kmsg.DeleteTopicsResponse](alice(1), &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("first")}}}).Topics[0].ErrorCode)
	assert.Zero(t, root.createTopic("second", 1).Topics[0].ErrorCode)

	old := wireTo(t, c.Bootstrap()[1])
	old.logIn("alice")
	grown := old.ask(&kmsg.CreatePartitionsRequest{Version: 1, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "first", Count: 15}}}).(*kmsg.CreatePartitionsResponse)
	assert.Zero(t, grown.Topics[0].ErrorCode, "a client that does not know the refusal only waits")
	assert.Greater(t, grown.ThrottleMillis, first.ThrottleMillis)
}

func TestConnectionsAreLimitedByAddressAndNodesAreNot(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(caller){
		"in number": func(root caller) { root.setForCluster("max.connections.per.ip.overrides", "127.0.0.1:0") },
		"by a rate": func(root caller) { root.setForCluster("max.connection.creation.rate", "1") },
		"by quota":  func(root caller) { root.setQuota("ip", "127.0.0.1", quota.Connections, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, root := securedCluster(t, balsatest.Config{Brokers: 2}, map[string]string{"quota.window.num": "2"})
			limit(root)
			var wires []wire
			for i := range 100 {
				wires = append(wires, wireTo(t, c.Bootstrap()[0]))
				_, _ = wires[i].Write(kmsg.NewRequestFormatter().AppendRequest(nil, new(kmsg.ApiVersionsRequest), 1)) // it may be closed already
			}
			assert.Less(t, len(slices.DeleteFunc(wires, func(w wire) bool { return w.exchange(nil) == nil })), 50)
			_, err := probe(t, c.Node(2), plainly("node"))
			assert.NoError(t, err)
		})
	}
}

func (c caller) setForCluster(key, value string) {
	c.t.Helper()
	result := ask[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}}).Resources[0]
	require.Zero(c.t, result.ErrorCode, fmt.Sprint(result.ErrorMessage))
}
