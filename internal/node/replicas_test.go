package node_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

func TestTheReplicaServiceAnswersInOrderAndWithinBounds(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 1, Topics: []balsatest.Topic{{Name: "orders"}}})
	get := func(node int32, keys ...*apipb.ReplicaKey) (*apipb.GetReplicasResponse, error) {
		conn, err := transport.DialPublic(t.Context(), c.Node(node).Address())
		require.NoError(t, err)
		defer conn.Close()
		return apipb.NewReplicaServiceClient(conn).GetReplicas(t.Context(), &apipb.GetReplicasRequest{Replicas: keys})
	}
	id := c.Node(2).Image().Topics().ByName("orders").ID().Bytes()
	keys := []*apipb.ReplicaKey{{TopicId: id, Partition: -1}, {TopicId: id}, {TopicId: id, Partition: 1}, {TopicId: make([]byte, 16)}}
	most := slices.Repeat(keys, 250)
	response, err := get(2, most...)
	require.NoError(t, err)
	assert.EqualValues(t, 2, response.NodeId)
	require.Len(t, response.Replicas, len(most))
	for i, replica := range response.Replicas {
		require.Equal(t, i%4 == 1, replica.Found, i)
	}
	assert.EqualValues(t, -1, response.Replicas[1].LastEpoch)

	_, err = get(2, append(most, keys[0])...)
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	_, err = get(2, &apipb.ReplicaKey{TopicId: id[1:]})
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	_, err = get(1, keys...)
	assert.Equal(t, codes.FailedPrecondition, status.Code(err))
}
