package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/topicname"
)

// stage is three brokers with the topic "a", of one partition, and a transactional producer that speaks in single
// requests of chosen versions.
type stage struct {
	*balsatest.Cluster
	t        *testing.T
	client   *kgo.Client
	admin    *kadm.Client
	producer coordination.Producer
}

func newStage(t *testing.T) *stage {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3, Topics: []balsatest.Topic{{Name: "a"}}, Settings: map[string]string{
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	}})
	s := &stage{Cluster: c, t: t}
	s.client = s.dial()
	s.admin = kadm.NewClient(s.client)
	return s
}

// dial returns a client that has never heard of the brokers that are down.
func (s *stage) dial(options ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, n := range s.Brokers() {
		if n.Running() {
			seeds = append(seeds, n.Address())
		}
	}
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(seeds...), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(1000))...)
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

// speaking returns a client that goes no higher than a version of one API.
func (s *stage) speaking(key kmsg.Key, version int16) *kgo.Client {
	versions := kversion.Tip()
	versions.SetMaxKeyVersion(key.Int16(), version)
	return s.dial(kgo.MaxVersions(versions))
}

func (s *stage) image() *image.MetadataImage { return s.Controllers()[0].Image() }

func (s *stage) leader() int {
	p, _ := s.image().Topics().ByName("a").Partition(0)
	return int(p.Leader)
}

func (s *stage) coordinatorOf(id, topic string) *balsatest.Node {
	return s.Node(coordination.Leader(id, s.image().Topics().ByName(topic)))
}

func (s *stage) initProducer() {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = new("t"), 600_000
	response, err := request.RequestWith(s.t.Context(), s.client)
	require.NoError(s.t, err)
	require.Zero(s.t, response.ErrorCode)
	s.producer = coordination.Producer{TransactionalID: "t", ID: response.ProducerID, Epoch: response.ProducerEpoch}
	require.NoError(s.t, s.Settle())
}

func (s *stage) addPartition() {
	response, err := (&kmsg.AddPartitionsToTxnRequest{
		TransactionalID: "t", ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "a", Partitions: []int32{0}}},
	}).RequestWith(s.t.Context(), s.speaking(kmsg.AddPartitionsToTxn, 3))
	require.NoError(s.t, err)
	require.Zero(s.t, response.Topics[0].Partitions[0].ErrorCode)
}

func (s *stage) write(version, epoch int16, sequence int32) error {
	builder := batch.NewBuilder(batch.Header{Attributes: batch.Transactional, ProducerID: s.producer.ID, ProducerEpoch: epoch, BaseSequence: sequence})
	builder.Add(batch.Record{Value: []byte("v")})
	b, err := builder.Finish(batch.Compression{})
	require.NoError(s.t, err)
	response, err := (&kmsg.ProduceRequest{TransactionID: new("t"), Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "a", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b}}},
	}}).RequestWith(s.t.Context(), s.speaking(kmsg.Produce, version).Broker(s.leader()))
	require.NoError(s.t, err)
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func (s *stage) end(version, epoch int16, commit bool) error {
	response, err := (&kmsg.EndTxnRequest{TransactionalID: "t", ProducerID: s.producer.ID, ProducerEpoch: epoch, Commit: commit}).
		RequestWith(s.t.Context(), s.speaking(kmsg.EndTxn, version))
	require.NoError(s.t, err)
	return kerr.ErrorForCode(response.ErrorCode)
}

// awaitOffsets waits until the partition has this last stable offset and this high watermark.
func (s *stage) awaitOffsets(stable, end int64) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		committed, _ := s.admin.ListCommittedOffsets(s.t.Context(), "a")
		ends, _ := s.admin.ListEndOffsets(s.t.Context(), "a")
		assert.Equal(t, []int64{stable, end}, []int64{committed["a"][0].Offset, ends["a"][0].Offset})
	}, time.Minute, 5*time.Millisecond)
}

func TestALateWriteCannotLeaveATransactionHanging(t *testing.T) {
	s := newStage(t)
	s.initProducer()
	assert.ErrorIs(t, s.write(9, 0, 0), kerr.InvalidTxnState, "the partition has not been added")
	s.addPartition()
	require.NoError(t, s.write(9, 0, 0))
	s.awaitOffsets(0, 1)
	require.NoError(t, s.end(3, 0, false))
	s.awaitOffsets(2, 2)
	assert.ErrorIs(t, s.write(9, 0, 1), kerr.InvalidTxnState)

	require.NoError(t, s.write(12, 0, 1), "in the second protocol the write adds the partition")
	require.NoError(t, s.end(5, 0, false))
	s.awaitOffsets(4, 4)
	assert.ErrorIs(t, s.write(12, 0, 2), kerr.InvalidProducerEpoch)
	s.awaitOffsets(4, 4)
}

func TestALateEndCannotEndTheNextTransaction(t *testing.T) {
	s := newStage(t)
	s.initProducer()
	require.NoError(t, s.write(12, 0, 0))
	require.NoError(t, s.end(5, 0, true))
	require.NoError(t, s.write(12, 1, 0))
	assert.ErrorIs(t, s.end(5, 0, true), kerr.ProducerFenced)
	described, err := s.admin.DescribeTransactions(t.Context(), "t")
	require.NoError(t, err)
	assert.Equal(t, "Ongoing", described["t"].State)
	s.awaitOffsets(2, 3)
}

func TestKAFKA5376AWaitingFetchIsToldOfTheAbort(t *testing.T) {
	s := newStage(t)
	s.initProducer()
	require.NoError(t, s.write(12, 0, 0))
	request, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	request.MaxWaitMillis, request.MinBytes, request.IsolationLevel, asked.PartitionMaxBytes = 60_000, 1, 1, 1000
	request.Topics = []kmsg.FetchRequestTopic{{Topic: "a", TopicID: s.image().Topics().ByName("a").ID(), Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	leader, answers := s.dial().Broker(s.leader()), make(chan *kmsg.FetchResponse)
	go func() {
		response, err := request.RequestWith(t.Context(), leader)
		assert.NoError(t, err)
		answers <- response
	}()
	select {
	case <-answers:
		t.Fatal("the fetch has not waited for the transaction")
	case <-time.After(200 * time.Millisecond):
	}
	require.NoError(t, s.end(5, 0, false))
	read := (<-answers).Topics[0].Partitions[0]
	assert.NotEmpty(t, read.RecordBatches)
	assert.Equal(t, []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: s.producer.ID}}, read.AbortedTransactions)
}

func (s *stage) commitOffset(offset int64) error {
	return kadm.NewClient(s.dial()).CommitAllOffsets(s.t.Context(), "g", kadm.Offsets{"a": {0: {Topic: "a", At: offset, LeaderEpoch: -1}}})
}

func (s *stage) offsets() map[string]int64 {
	fetched, err := kadm.NewClient(s.dial()).FetchOffsets(s.t.Context(), "g")
	require.NoError(s.t, err)
	found := map[string]int64{}
	fetched.Each(func(o kadm.OffsetResponse) { found[o.Topic] = o.At })
	return found
}

func TestOffsetsInATransactionOutliveBothCoordinators(t *testing.T) {
	s := newStage(t)
	require.NoError(t, s.commitOffset(1))
	s.initProducer()
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group, request.ProducerID = "t", "g", s.producer.ID
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: "a", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 2}}}}
	for _, c := range []struct {
		version int16
		want    error
	}{{3, kerr.InvalidTxnState}, {5, nil}} {
		response, err := request.RequestWith(t.Context(), s.speaking(kmsg.TxnOffsetCommit, c.version))
		require.NoError(t, err)
		require.Equal(t, c.want, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
	}
	for id, topic := range map[string]string{"g": topicname.Offsets, "t": topicname.Transactions} {
		victim := s.coordinatorOf(id, topic)
		require.NoError(t, victim.Crash())
		require.NoError(t, victim.Start())
		require.NoError(t, s.Settle())
	}
	assert.Equal(t, map[string]int64{"a": 1}, s.offsets())
	require.NoError(t, s.end(5, 0, true))
	require.Eventually(t, func() bool { return s.offsets()["a"] == 2 }, time.Minute, 5*time.Millisecond)

	_, err := s.admin.DeleteTopic(t.Context(), "a")
	require.NoError(t, err)
	require.NoError(t, s.CreateTopic(balsatest.Topic{Name: "a"}))
	assert.Empty(t, s.offsets())
}

func TestWithTooFewReplicasOffsetsAreReadAndNotWritten(t *testing.T) {
	s := newStage(t)
	require.NoError(t, s.commitOffset(1))
	require.NoError(t, s.Settle())
	survivor := s.coordinatorOf("g", topicname.Offsets)
	for _, n := range s.Brokers() {
		if n != survivor {
			require.NoError(t, n.Crash())
		}
	}
	require.NoError(t, s.Settle())
	response, err := (&kmsg.OffsetCommitRequest{Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "a", TopicID: s.image().Topics().ByName("a").ID(), Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 2}}},
	}}).RequestWith(t.Context(), kafkatest.Dial(t, survivor.Address()))
	require.NoError(t, err)
	assert.Equal(t, kerr.CoordinatorNotAvailable.Code, response.Topics[0].Partitions[0].ErrorCode)
	assert.Equal(t, map[string]int64{"a": 1}, s.offsets())
}

func TestInternalTopicsGainReplicasAndNoPartitions(t *testing.T) {
	s := newStage(t)
	for _, n := range s.Brokers()[1:] {
		require.NoError(t, n.Stop())
		response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: n.ID()}).RequestWith(t.Context(), kafkatest.Dial(t, s.Brokers()[0].Address()))
		require.NoError(t, err)
		require.Zero(t, response.ErrorCode)
	}
	require.NoError(t, s.commitOffset(1))
	inSync := func(want int) func(*image.MetadataImage) bool {
		return func(img *image.MetadataImage) bool {
			for _, p := range img.Topics().ByName(topicname.Offsets).Partitions() {
				if p.ISR.Len() != want || p.Replicas.Len() != want {
					return false
				}
			}
			return true
		}
	}
	require.True(t, inSync(1)(s.image()))
	require.NoError(t, s.StartNodes(s.Brokers()[1:]...))
	require.NoError(t, s.Await(inSync(3)))

	// An operator may take one away again.
	time.Sleep(time.Second) // until the brokers have seen that the growth is done
	kept := []int32{s.Brokers()[1].ID(), s.Brokers()[2].ID()}
	moved, err := kadm.NewClient(s.dial()).AlterPartitionAssignments(t.Context(), kadm.AlterPartitionAssignmentsReq{topicname.Offsets: {0: kept, 1: kept, 2: kept}})
	require.NoError(t, errors.Join(err, moved.Error()))
	require.NoError(t, s.Await(inSync(2)))
	require.Never(t, func() bool { return !inSync(2)(s.image()) }, time.Second, 10*time.Millisecond)
	require.NoError(t, s.Brokers()[0].Crash())
	require.NoError(t, s.Settle())
	assert.Equal(t, map[string]int64{"a": 1}, s.offsets())

	grown, err := kadm.NewClient(s.dial()).CreatePartitions(t.Context(), 1, topicname.Offsets)
	require.NoError(t, err)
	assert.ErrorIs(t, grown.Error(), kerr.InvalidPartitions)
}
