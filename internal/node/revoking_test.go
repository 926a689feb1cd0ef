package node_test

import (
	"context"
	"iter"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/apipb"
)

// dials counts a client's connections.
type dials struct{ atomic.Int32 }

func (d *dials) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) { d.Add(1) }

func TestARevokedRightStopsOpenConnectionsOnEveryBroker(t *testing.T) {
	t.Parallel()
	c, root := securedCluster(t, balsatest.Config{Brokers: 3}, nil)
	root.grant("alice", slices.Concat(topic(acl.Read), on(acl.Cluster, acl.Describe, acl.DescribeConfigs))...)
	require.NoError(t, c.Settle())
	fetch := func(as caller) int16 {
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{{
			TopicID: c.Node(1).Image().Topics().ByName("orders").ID(), Partitions: []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()},
		}}
		return ask[*kmsg.FetchResponse](as, request).Topics[0].Partitions[0].ErrorCode
	}
	var connections dials
	streams := map[caller]apipb.ImageService_FollowClient{}
	for _, address := range c.Bootstrap() {
		alice := callerAt(t, address, plainly("alice"), kgo.WithHooks(&connections))
		require.Zero(t, fetch(alice))
		stream, err := apipb.NewImageServiceClient(alice.conn).Follow(soon(t), new(apipb.FollowRequest))
		require.NoError(t, err)
		_, err = stream.Recv()
		require.NoError(t, err)
		streams[alice] = stream
	}
	before := connections.Load()

	root.grant("alice")
	require.NoError(t, c.Settle())
	for alice, stream := range streams {
		assert.Equal(t, kerr.TopicAuthorizationFailed.Code, fetch(alice))
		var err error
		for err == nil {
			_, err = stream.Recv()
		}
		assert.Equal(t, codes.PermissionDenied, status.Code(err))
	}
	assert.Equal(t, before, connections.Load(), "it has connected anew")
}

func TestAForwardedRequestKeepsItsPrincipal(t *testing.T) {
	t.Parallel()
	causes := new(causeLog)
	c, root := securedCluster(t, balsatest.Config{Brokers: 1, Publishers: func(node int32) []loader.MetadataPublisher {
		return map[int32][]loader.MetadataPublisher{1: {causes}}[node]
	}}, nil)
	root.grant("alice", on(acl.Topic("hers"), acl.Create)...)
	created := ask[*kmsg.CreateTopicsResponse](callerAt(t, c.Bootstrap()[0], plainly("alice")), &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "his", NumPartitions: 1, ReplicationFactor: 1}, {Topic: "hers", NumPartitions: 1, ReplicationFactor: 1},
	}}).Topics
	assert.Equal(t, []int16{kerr.TopicAuthorizationFailed.Code, 0}, []int16{created[0].ErrorCode, created[1].ErrorCode})
	assert.Equal(t, "User:alice", causes.await(t, "created topic hers").GetCaller().GetPrincipal())
}

func TestARegularExpressionFindsOnlyWhatItsMemberMayDescribe(t *testing.T) {
	t.Parallel()
	c, root := securedCluster(t, balsatest.Config{}, nil)
	root.createTopic("others", 1)
	root.grant("alice", slices.Concat(group(acl.Read), topic(acl.Read))...)
	alice := callerAt(t, c.Bootstrap()[0], plainly("alice"))
	request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	request.Group, request.MemberID, request.SubscribedTopicRegex, request.RebalanceTimeoutMillis = "billing", "a", new("o.*"), 1000
	request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	assigned := func() (names []string) {
		response, err := request.RequestWith(soon(t), alice.Client)
		require.NoError(t, err)
		require.Zero(t, response.ErrorCode)
		request.MemberEpoch = response.MemberEpoch
		for _, topic := range response.Assignment.Topics {
			names = append(names, c.Node(1).Image().Topics().ByID(topic.TopicID).Name())
		}
		return names
	}
	assert.Equal(t, []string{"orders"}, assigned())
	root.grant("alice", slices.Concat(group(acl.Read), on(acl.Topic("others"), acl.Read))...)
	assert.Equal(t, []string{"others"}, assigned())
}

// serviceKeeper is a protocol handler that only keeps its service, and tells each client its principal.
type serviceKeeper struct {
	protocol.Handler
	address string
	service protocol.BrokerService
}

func (*serviceKeeper) Accept(string) bool               { return true }
func (*serviceKeeper) Initialize(protocol.Config) error { return nil }
func (*serviceKeeper) Advertise() string                { return "" }
func (*serviceKeeper) Close() error                     { return nil }

func (k *serviceKeeper) Listeners() []protocol.Listener {
	return []protocol.Listener{{Name: "OWN", Address: k.address}}
}

func (k *serviceKeeper) Start(_ context.Context, service protocol.BrokerService) error {
	k.service = service
	return nil
}

func (*serviceKeeper) Serve(_ context.Context, conn protocol.Conn) {
	_, _ = conn.Write([]byte(conn.Principal))
}

func (k *serviceKeeper) definition() []protocol.Definition {
	return []protocol.Definition{{Name: "keeper", New: func() protocol.Handler { return k }}}
}

// The Kafka handler refuses much by itself, so this asks as one that checks nothing.
func TestTheServiceHoldsAnyHandlerToTheRules(t *testing.T) {
	t.Parallel()
	keeper := &serviceKeeper{address: freeAddress(t)}
	c, root := securedCluster(t, balsatest.Config{Handlers: keeper.definition()}, nil)
	service, bob, ctx := keeper.service.(handler.Service), protocol.Caller{Principal: "User:bob"}, soon(t)
	root.grant("bob", slices.Concat(group(acl.All), txn(acl.All))...)

	id, partitions := records.Partition{Topic: c.Node(1).Image().Topics().ByName("orders").ID()}, []coordination.Partition{{Topic: "orders"}}
	replicas, _ := service.Replicas(bob)
	groups, _ := service.Groups(bob)
	transactions, _ := service.Transactions(bob)
	producer, second := coordination.Producer{TransactionalID: "payments"}, func(_ any, err error) error { return err }
	_, _, guardErr := replicas.Guard(id, batch.Header{})
	altered, err := service.Submit(ctx, bob, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AlterConfigs{
		AlterConfigs: &nodepb.AlterConfigsRequest{Resources: []*nodepb.ResourceChange{{ResourceType: 2, ResourceName: "orders"}}},
	}})
	require.NoError(t, err)
	for i, err := range []error{
		guardErr, second(replicas.Append(id, nil, false)), second(replicas.Read(records.ReadRequest{Partition: id})), second(replicas.FindOffset(id, -1, -1)),
		second(replicas.EpochEnd(id, -1, 0)), second(replicas.DeleteRecords(id, 0)), second(replicas.Producers(id)), second(replicas.Status(id)),
		groups.Commit(ctx, coordination.Commit{Group: "billing", Offsets: []coordination.Offset{{Partition: partitions[0]}}}),
		second(groups.Offsets(ctx, coordination.OffsetQuery{Group: "billing", Partitions: partitions})), second(groups.DeleteOffsets(ctx, "billing", partitions)),
		second(transactions.Enlist(ctx, producer, partitions, true)), transactions.Verify(ctx, producer, partitions, nil)[0],
		transactions.WriteMarker(ctx, coordination.Marker{}, []records.Partition{id})[0], altered.GetAlterConfigs().Results[0].Error,
	} {
		assert.ErrorContains(t, err, "User:bob lacks the right", "call %d", i)
	}
	assert.Empty(t, replicas.Directories())
	_, err = service.Submit(ctx, protocol.Caller{Principal: "User:admin"}, &nodepb.SubmitRequest{Kind: new(nodepb.SubmitRequest_Heartbeat)})
	assert.ErrorContains(t, err, "only a node")

	metadata, err := service.Metadata(ctx, bob)
	require.NoError(t, err)
	assert.Empty(t, metadata.Topics)
	root.createTopic("seen", 1)
	root.grant("bob", on(acl.Topic("seen"), acl.Describe)...)
	next, stop := iter.Pull(service.LeaderEvents(ctx, bob))
	defer stop()
	event, _ := next()
	assert.Equal(t, []any{"seen", false}, []any{event.Topic, event.Deleted})
	root.grant("bob")
	event, _ = next()
	assert.Equal(t, []any{"seen", true}, []any{event.Topic, event.Deleted})
}
