package node_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestAnyNodeTakesAWriteAndShowsItWhenItReplies(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 2, Combined: 1, Brokers: 2})
	var writers sync.WaitGroup
	for _, n := range c.Nodes() {
		a, name := admin(t, n), fmt.Sprint("via-", n.ID())
		writers.Go(func() {
			assert.NoError(t, a.CreateTopic(t.Context(), name, 2, -1))
			assert.NotNil(t, n.Image().Topics().ByName(name))
			for i := range 20 {
				assert.NoError(t, a.SetConfig(t.Context(), name, "retention.ms", strconv.Itoa(i)))
				shown, _ := n.Image().Configs().Get(image.TopicResource(name), "retention.ms")
				assert.Equal(t, strconv.Itoa(i), shown.Value)
			}
			assert.NoError(t, a.DeleteTopic(t.Context(), name))
			assert.Nil(t, n.Image().Topics().ByName(name))
		})
	}
	writers.Wait()
	require.NoError(t, c.Settle())
}

// causeLog is a publisher that keeps the causes it is shown.
type causeLog struct {
	mu     sync.Mutex
	causes []*metadatapb.Cause
}

func (*causeLog) Name() string { return "causes" }

func (l *causeLog) OnMetadataUpdate(_ *delta.MetadataDelta, _ *image.MetadataImage, manifest loader.Manifest) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.causes = append(l.causes, manifest.Causes...)
	return nil
}

func (l *causeLog) await(t *testing.T, summary string) (found *metadatapb.Cause) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		l.mu.Lock()
		defer l.mu.Unlock()
		i := slices.IndexFunc(l.causes, func(cause *metadatapb.Cause) bool { return cause.GetSummary() == summary })
		require.GreaterOrEqual(t, i, 0, "%q is not among %v", summary, l.causes)
		found = l.causes[i]
	}, time.Minute, 5*time.Millisecond)
	return found
}

func TestEveryOperationRecordsItsCause(t *testing.T) {
	t.Parallel()
	log := new(causeLog)
	c := balsatest.New(t, balsatest.Config{Brokers: 3, Publishers: func(node int32) []loader.MetadataPublisher {
		if node != 1 {
			return nil
		}
		return []loader.MetadataPublisher{log}
	}})

	require.NoError(t, admin(t, c.Node(3)).CreateTopic(t.Context(), "orders", 3, 3))
	request := log.await(t, "created topic orders")
	assert.Equal(t, metadatapb.CauseKind_CAUSE_KIND_REQUEST, request.GetKind())
	assert.EqualValues(t, 3, request.GetNodeId())
	assert.Equal(t, "User:ANONYMOUS", request.GetCaller().GetPrincipal())
	assert.Equal(t, "test", request.GetCaller().GetClientId())
	assert.Contains(t, request.GetCaller().GetAddress(), "127.0.0.1:")

	require.NoError(t, c.Node(2).Crash())
	log.await(t, "broker 2 was fenced (connection refused)")
	require.NoError(t, c.Node(2).Start())
	log.await(t, "broker 2 registered after an unclean restart")

	require.NoError(t, c.Node(3).Stop())
	log.await(t, "broker 3 was fenced (it is shutting down)")
	require.NoError(t, c.Node(3).Start())
	log.await(t, "broker 3 registered after a clean restart")

	c.Node(4).CutOff()
	log.await(t, "broker 4 was fenced (no heartbeat for 3s)")
}

func TestReplicasAreSpreadOverRacks(t *testing.T) {
	t.Parallel()
	racks := map[int32]string{2: "a", 3: "a", 4: "b", 5: "b"}
	settings := map[int32]map[string]string{}
	for id, rack := range racks {
		settings[id] = map[string]string{"broker.rack": rack}
	}
	c := balsatest.New(t, balsatest.Config{
		Brokers: 4, NodeSettings: settings, Topics: []balsatest.Topic{{Name: "orders", Partitions: 16, ReplicationFactor: 2}},
	})
	for _, p := range partitions(t, c.Node(2), "orders") {
		assert.NotEqual(t, racks[p.Replicas.At(0)], racks[p.Replicas.At(1)], "replicas %s", p.Replicas)
	}
}

// It does not run in parallel, and makes its requests before the cluster, because making them can hold
// up the whole process for longer than an election timeout.
func TestKAFKA14996AMillionTopicsCostNoFailover(t *testing.T) {
	request := &kmsg.CreateTopicsRequest{Version: 7, Topics: make([]kmsg.CreateTopicsRequestTopic, 1_000_000)}
	for i := range request.Topics {
		request.Topics[i] = kmsg.CreateTopicsRequestTopic{Topic: "t" + strconv.Itoa(i), NumPartitions: 1, ReplicationFactor: 3}
	}
	million := kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
	request.Topics = slices.Clone(request.Topics[:100_000])
	c := sixNodes(t, nil)
	before := c.Node(4).Image().Provenance()

	// A million is turned down at the door, and a tenth of that by the controller.
	conn, err := net.Dial("tcp", c.Node(4).Address())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(million)
	require.NoError(t, err)
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	response, err := request.RequestWith(t.Context(), admin(t, c.Node(4)))
	require.NoError(t, err)
	require.Equal(t, kerr.PolicyViolation.Code, response.Topics[0].ErrorCode)
	require.ErrorIs(t, admin(t, c.Node(4)).CreateTopic(t.Context(), "huge", 2_000_000_000, 3), kerr.PolicyViolation)

	require.NoError(t, admin(t, c.Node(4)).CreateTopic(t.Context(), "small", 1, 3))
	assert.Equal(t, before.Controller, c.Node(4).Image().Provenance().Controller)
	assert.Equal(t, 2, c.Node(4).Image().Topics().Len())
}

func TestStaticMinISRBecomesTheClusters(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{
		Brokers: 3, NodeSettings: map[int32]map[string]string{3: {"min.insync.replicas": "3"}},
		Topics: []balsatest.Topic{{Name: "orders"}},
	})
	for _, n := range c.Nodes() {
		assert.Equal(t, 3, n.Image().MinISR("orders", partitions(t, n, "orders")[0]))
	}
}
