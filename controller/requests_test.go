package controller

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// wantCode checks how a request failed as a whole, or that it did not if want is nil.
func wantCode(t *testing.T, want *kerr.Error, response *nodepb.SubmitResponse) {
	t.Helper()
	require.Equal(t, want, kerr.TypedErrorForCode(int16(response.GetError().GetCode())), response.GetError().GetMessage())
}

func (q *quorum) submit(request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	return q.leader().Submit(q.t.Context(), request)
}

func (q *quorum) must(request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	q.t.Helper()
	response := q.submit(request)
	wantCode(q.t, nil, response)
	return response
}

// begin submits a request, and returns when that has got as far as it can.
func (q *quorum) begin(ctx context.Context, request *nodepb.SubmitRequest) <-chan *nodepb.SubmitResponse {
	response, leader := make(chan *nodepb.SubmitResponse, 1), q.leader()
	go func() { response <- leader.Submit(ctx, request) }()
	synctest.Wait()
	return response
}

func (q *quorum) broker(id int32) image.Broker {
	broker, _ := q.image().Cluster().Broker(id)
	return broker
}

func registration(id int32) *nodepb.SubmitRequest {
	broker := image.Broker{
		ID: id, Incarnation: metadatapb.NewUUID(), Features: image.SupportedFeatures(),
		Directories: []metadatapb.UUID{{0: byte(id)}},
	}
	return &nodepb.SubmitRequest{NodeId: id, Kind: &nodepb.SubmitRequest_RegisterBroker{
		RegisterBroker: &nodepb.RegisterBrokerRequest{
			ClusterId: "test", Broker: broker.Record().GetRegisterBroker(), PreviousEpoch: -1,
		},
	}}
}

// heartbeat is that of a broker that has published the whole log.
func (q *quorum) heartbeat(id int32) *nodepb.SubmitRequest {
	epoch := q.broker(id).Epoch
	return &nodepb.SubmitRequest{NodeId: id, Kind: &nodepb.SubmitRequest_Heartbeat{Heartbeat: &nodepb.HeartbeatRequest{
		BrokerEpoch: epoch, PublishedEpoch: epoch, Published: q.image().Provenance().Position.Proto(),
	}}}
}

func (q *quorum) beat(ids ...int32) {
	q.t.Helper()
	for _, id := range ids {
		require.False(q.t, q.must(q.heartbeat(id)).GetHeartbeat().GetFenced())
	}
}

func (q *quorum) mayShutDown(id int32) bool {
	q.t.Helper()
	request := q.heartbeat(id)
	request.GetHeartbeat().WantShutdown = true
	return q.must(request).GetHeartbeat().GetMayShutDown()
}

// join registers and unfences a broker, and forgets the batches so far.
func (q *quorum) join(id int32) {
	q.t.Helper()
	q.must(registration(id))
	q.beat(id)
	q.take()
}

// creation makes a topic whose partitions are all on these replicas, or on brokers 1, 2 and 3.
func creation(name string, partitions int32, replicas ...int32) *nodepb.SubmitRequest {
	if replicas == nil {
		replicas = []int32{1, 2, 3}
	}
	topic := &nodepb.NewTopic{Name: name, Partitions: -1, ReplicationFactor: -1}
	for index := range partitions {
		topic.Assignments = append(topic.Assignments, &nodepb.Assignment{Partition: index, Replicas: replicas})
	}
	return creationOf(topic)
}

func creationOf(topics ...*nodepb.NewTopic) *nodepb.SubmitRequest {
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreateTopics{
		CreateTopics: &nodepb.CreateTopicsRequest{Topics: topics},
	}}
}

func topicCode(response *nodepb.SubmitResponse) *kerr.Error {
	return kerr.TypedErrorForCode(int16(response.GetCreateTopics().GetResults()[0].GetError().GetCode()))
}

// create forgets the batches so far.
func (q *quorum) create(name string, partitions int32, replicas ...int32) {
	q.t.Helper()
	require.Nil(q.t, topicCode(q.must(creation(name, partitions, replicas...))))
	q.take()
}

// leaders counts the partitions that each broker leads.
func (q *quorum) leaders() map[int32]int {
	synctest.Wait()
	counts := map[int32]int{}
	for topic := range q.image().Topics().All() {
		for _, p := range topic.Partitions() {
			counts[p.Leader]++
		}
	}
	return counts
}
