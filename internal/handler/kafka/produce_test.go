package kafka

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/socket/sockettest"
)

func someBatch(t *testing.T, size int) []byte {
	b := batch.NewBuilder(batch.Header{ProducerID: batch.NoProducer})
	b.Add(batch.Record{Value: make([]byte, size)})
	built, err := b.Finish(batch.Compression{})
	require.NoError(t, err)
	return built
}

func produceOf(t *testing.T, acks int16, topic string) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: acks, TimeoutMillis: 5000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: someBatch(t, 1)}},
	}}}
}

// produced reads the next reply, and returns its correlation id, its offset and its error.
func (c *client) produced() string {
	response := &kmsg.ProduceResponse{Version: 12}
	id := c.receive(response)
	p := response.Topics[0].Partitions[0]
	return fmt.Sprint(id, p.BaseOffset, p.ErrorCode)
}

func TestProducesAreAppendedAtOnceAndAnsweredInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, replicas := startWithRecords(t, nil)
		c, all := f.dial("EXTERNAL"), produceOf(t, acksAll, events)
		c.send(slices.Concat(frameOf(all, 1), frameOf(produceOf(t, acksLeader, events), 2), frameOf(produceOf(t, acksNone, events), 3),
			frameOf(produceOf(t, acksAll, "unknown"), 4), frameOf(all, 5), frameOf(all, 6), frameOf(ping, 7), frameOf(all, 8)))
		synctest.Wait()
		require.Equal(t, 5, replicas.appends(), "all before the request of another kind")
		replicas.change(func() { assert.Equal(t, 5, replicas.pushed) })

		replicas.commit(2, nil)
		replicas.commit(1, errNotHere)
		replicas.commit(0, nil)
		for _, want := range []string{"1 0 0", "2 1 0", "4 -1 3", "5 3 6", "6 4 0"} {
			assert.Equal(t, want, c.produced())
		}
		assert.EqualValues(t, 7, c.receive(ping.ResponseKind()))
		began := time.Now()
		assert.Equal(t, "8 5 7", c.produced())
		assert.Equal(t, 5*time.Second, time.Since(began))
	})
}

func TestAPatientProducerIsPipelinedAgainOnceItSendsAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, replicas := startWithRecords(t, nil)
		near, far := net.Pipe()
		server, request := &sockettest.Conn{Conn: near}, frameOf(produceOf(t, acksAll, events), 1)
		c := f.serve("EXTERNAL", server, far)
		answer := func(i int) {
			synctest.Wait()
			replicas.commit(i, nil)
			require.Equal(t, fmt.Sprint(1, i, 0), c.produced())
		}
		sendThree := func() {
			for range 3 {
				_, _ = c.Write(request) // a failure shows in the answers
			}
		}
		for i := range patientAfter {
			c.send(request)
			answer(i)
		}

		go sendThree()
		synctest.Wait()
		require.Equal(t, patientAfter+1, replicas.appends(), "the connection's own goroutine waits for the commit")
		server.Waiting.Store(true)
		answer(patientAfter)
		synctest.Wait()
		require.Equal(t, patientAfter+3, replicas.appends())
		answer(patientAfter + 1)
		answer(patientAfter + 2)
	})
}

func TestAProducerThatDoesNotReadIsReadOnlySoFar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, replicas := startWithRecords(t, nil)
		c, request := f.dial("EXTERNAL"), produceOf(t, acksLeader, events)
		request.Topics[0].Partitions[0].Records = someBatch(t, 2*allowanceBytes)
		go func() { _, _ = c.Write(slices.Repeat(frameOf(request, 1), 2*maxPipelined)) }() // it ends with the connection
		synctest.Wait()
		assert.Equal(t, maxPipelined+2, replicas.appends(), "one is being answered, and one waits for a place")
		assert.True(t, f.holdsNoBudget(), "the batches are not kept")

		other := f.dial("EXTERNAL")
		other.send(frameOf(request, 1))
		assert.Equal(t, fmt.Sprint(1, maxPipelined+2, 0), other.produced())
		assert.Equal(t, transferGrace, c.awaitEnd())
	})
}

func TestWithoutAcksARefusalClosesTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, replicas := startWithRecords(t, nil)
		c := f.dial("EXTERNAL")
		c.send(slices.Concat(frameOf(produceOf(t, acksAll, events), 1), frameOf(produceOf(t, acksNone, "orders"), 2),
			frameOf(produceOf(t, acksNone, events), 3)))
		synctest.Wait()
		replicas.commit(0, nil)
		assert.Equal(t, "1 0 0", c.produced(), "what came before is still answered")
		_, err := c.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		assert.Equal(t, 1, replicas.appends())
	})
}

func TestADrainWaitsForTheAnswersToProduces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, replicas := startWithRecords(t, nil)
		c, drained := f.dial("EXTERNAL"), make(chan error, 1)
		c.send(frameOf(produceOf(t, acksAll, events), 1))
		synctest.Wait()
		go func() { drained <- f.Drain(t.Context()) }()
		time.Sleep(time.Second)
		assert.Empty(t, drained)
		replicas.commit(0, nil)
		assert.Equal(t, "1 0 0", c.produced())
		assert.NoError(t, <-drained)
	})
}

func TestTheWrongBrokerNamesTheLeaderOnTheCallersListener(t *testing.T) {
	f, _ := startWithRecords(t, nil)
	response := ask[*kmsg.ProduceResponse](f, produceOf(t, acksAll, "orders"))
	p := response.Topics[0].Partitions[0]
	assert.Equal(t, kerr.NotLeaderForPartition.Code, p.ErrorCode)
	assert.Equal(t, kmsg.ProduceResponseTopicPartitionCurrentLeader{LeaderID: 1, LeaderEpoch: 5}, p.CurrentLeader)
	assert.Equal(t, []kmsg.ProduceResponseBroker{{NodeID: 1, Host: "e1", Port: 9092}}, response.Brokers)
}

func TestOnlyBrokersWriteToInternalTopics(t *testing.T) {
	f, _ := startWithRecords(t, nil)
	response := ask[*kmsg.ProduceResponse](f, produceOf(t, acksAll, "__consumer_offsets"))
	assert.Equal(t, kerr.InvalidTopicException.Code, response.Topics[0].Partitions[0].ErrorCode)
}
