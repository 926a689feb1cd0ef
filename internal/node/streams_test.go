package node_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/proto/apipb"
)

func TestBadPiecesEndAStreamAndBadBatchesAreRefused(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders"}, {Name: "__share_group_state"}}})
	service := apipb.NewRecordServiceClient(callerAt(t, c.Bootstrap()[0], config.Client{}).conn)
	produce := func(requests ...*apipb.ProduceRequest) (*apipb.ProduceResponse, error) {
		stream, err := service.Produce(soon(t))
		require.NoError(t, err)
		for _, request := range requests {
			_ = stream.Send(request) // Recv has the cause of a failure
		}
		require.NoError(t, stream.CloseSend())
		return stream.Recv()
	}
	for want, requests := range map[string][]*apipb.ProduceRequest{
		"said to have -1 bytes":        {{Size: -1}},
		"said to have 200000000 bytes": {{Size: 200_000_000}},
		"ended 3 bytes before":         {{Size: 4, Data: []byte("a")}},
		"lacks 2 bytes":                {{Size: 2}, {Data: []byte("abc")}},
		"lacks 5 bytes":                {{Size: 5}, {Size: 1, Data: []byte("a")}},
	} {
		_, err := produce(requests...)
		assert.Equal(t, codes.InvalidArgument, status.Code(err), want)
		assert.ErrorContains(t, err, want)
	}

	id := c.Node(1).Image().Topics().ByName("orders").ID().Bytes()
	send := func(key *apipb.ReplicaKey, header batch.Header) int32 {
		builder := batch.NewBuilder(header)
		builder.Add(batch.Record{})
		whole, err := builder.Finish(batch.Compression{})
		require.NoError(t, err)
		response, err := produce(&apipb.ProduceRequest{Id: 7, Partition: key, Size: int32(len(whole)), Data: whole[:9]}, &apipb.ProduceRequest{Data: whole[9:]})
		require.NoError(t, err)
		assert.EqualValues(t, 7, response.Id)
		return response.GetRefusal().GetCode()
	}
	// Any two of these would take all the memory that there is for batches, if they were let in.
	for _, key := range []*apipb.ReplicaKey{nil, nil, {TopicId: id}, {TopicId: id}} {
		stream, err := service.Produce(soon(t))
		require.NoError(t, err)
		require.NoError(t, stream.Send(&apipb.ProduceRequest{Partition: key, Size: batch.MaxSize}))
		for range 200 { // which is more than gRPC takes unread
			require.NoError(t, stream.Send(&apipb.ProduceRequest{Data: make([]byte, 32<<10)}))
		}
	}
	assert.Zero(t, send(&apipb.ReplicaKey{TopicId: id}, batch.Header{}))
	assert.EqualValues(t, kerr.InvalidRecord.Code, send(&apipb.ReplicaKey{TopicId: id}, batch.Header{Attributes: batch.Transactional}))
	assert.EqualValues(t, kerr.UnknownTopicOrPartition.Code, send(&apipb.ReplicaKey{TopicId: id, Partition: -1}, batch.Header{}))
	assert.EqualValues(t, kerr.UnknownTopicID.Code, send(&apipb.ReplicaKey{TopicId: make([]byte, 16)}, batch.Header{}))
	reserved := c.Node(1).Image().Topics().ByName("__share_group_state").ID().Bytes()
	assert.EqualValues(t, kerr.InvalidTopicException.Code, send(&apipb.ReplicaKey{TopicId: reserved}, batch.Header{}))
	assert.EqualValues(t, kerr.InvalidRequest.Code, send(nil, batch.Header{}))
}

func TestALookupOverHTTP(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 1, Topics: []balsatest.Topic{{Name: "orders", Partitions: 2}}})
	ask := func(node int32, method, query, body string) string {
		request, err := http.NewRequestWithContext(soon(t), method, "http://"+c.Node(node).Address()+"/v1/lookup"+query, strings.NewReader(body))
		require.NoError(t, err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.Status + " " + string(text)
	}
	assert.Regexp(t, `^200 .*"missing".*no such topic.*"orders".*"leaders":\s*\[2,\s*2\]`, ask(2, http.MethodGet, "?topic=orders&topic=missing", ""))
	assert.Regexp(t, `^400 .*not UTF-8`, ask(2, http.MethodGet, "?topic=%ff", ""))
	assert.Regexp(t, `^400 .*no LookupRequest`, ask(2, http.MethodPost, "", `{"topics": 1}`))
	assert.Regexp(t, `^400 .*too large`, ask(2, http.MethodPost, "", "{}"+strings.Repeat(" ", 70_000)))
	assert.Regexp(t, `^503 .*not a broker`, ask(1, http.MethodGet, "", ""))
}
