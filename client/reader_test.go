package client_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/client"
)

func TestAReaderReadsEachCodecOfAKafkaClient(t *testing.T) {
	r := newRig(t, 1, 1)
	reader, at, long := r.reader(r.client(client.Options{}), client.ReaderOptions{}), time.UnixMilli(1_700_000_000_000), []byte(strings.Repeat("balsa ", 50_000))
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		require.NoError(t, r.franz(kgo.ProducerBatchCompression(codec)).ProduceSync(r.ctx,
			&kgo.Record{Key: []byte{}, Value: long, Timestamp: at, Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "b"}}},
			&kgo.Record{Timestamp: at.Add(time.Second)}).FirstErr())
		assert.Equal(t, client.Message{
			Topic: "orders", Offset: int64(2 * i), Key: []byte{}, Value: long, Time: at, Headers: []client.Header{{Key: "a", Value: []byte("1")}, {Key: "b"}},
		}, r.next(reader))
		assert.Equal(t, client.Message{Topic: "orders", Offset: int64(2*i + 1), Time: at.Add(time.Second)}, r.next(reader))
	}
}

func TestAReaderBeginsWhereItIsTold(t *testing.T) {
	r := newRig(t, 1, 2)
	c := r.client(client.Options{})
	p, first := r.producer(c, client.ProducerOptions{Linger: patience}), time.Now().Add(-time.Hour)
	for i, value := range numbered(5) { // in one batch
		record := client.Record{Partition: new(int32(1)), Value: []byte(value), Time: first.Add(time.Duration(i) * time.Second)}
		require.NoError(t, p.SendAsync(r.ctx, record, func(client.Receipt, error) {}))
	}
	require.NoError(t, p.Flush(r.ctx))
	readers := map[string]*client.Reader{
		"0": r.reader(c, client.ReaderOptions{}),
		"2": r.reader(c, client.ReaderOptions{Start: client.At(first.Add(1500 * time.Millisecond))}),
		"3": r.reader(c, client.ReaderOptions{Start: client.Latest(), Offsets: map[int32]int64{1: 3}}),
		"5": r.reader(c, client.ReaderOptions{Start: client.Latest(), Partitions: []int32{1}}),
	}
	r.send(p, 1, "5")
	for want, reader := range readers {
		assert.Equal(t, []string{want}, r.values(reader, 1))
	}
	_, err := c.NewReader(r.ctx, "orders", client.ReaderOptions{Partitions: []int32{2}})
	assert.ErrorIs(t, err, client.ErrUnknownTopic)
	_, err = c.NewReader(r.ctx, "orders", client.ReaderOptions{Partitions: []int32{0}, Offsets: map[int32]int64{1: 0}})
	assert.ErrorContains(t, err, "not among those to read")
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	r := newRig(t, 1, 1)
	franz := r.franz(kgo.TransactionalID("payments"))
	for _, outcome := range []string{"aborted", "committed", "aborted", "committed", "open"} {
		require.NoError(t, franz.BeginTransaction())
		require.NoError(t, franz.ProduceSync(r.ctx, kgo.StringRecord(outcome)).FirstErr())
		if outcome != "open" {
			require.NoError(t, franz.EndTransaction(r.ctx, outcome == "committed"))
		}
	}
	c := r.client(client.Options{})
	r.send(r.producer(c, client.ProducerOptions{}), 0, "plain")
	assert.Equal(t, []string{"aborted", "committed", "aborted", "committed", "open", "plain"}, r.values(r.reader(c, client.ReaderOptions{Uncommitted: true}), 6))
	reader := r.reader(c, client.ReaderOptions{})
	assert.Equal(t, []string{"committed", "committed"}, r.values(reader, 2))
	require.NoError(t, franz.EndTransaction(r.ctx, kgo.TryAbort))
	assert.Equal(t, []string{"plain"}, r.values(reader, 1))
}

func TestDeletedRecordsAreReportedAndPassedOver(t *testing.T) {
	r := newRig(t, 1, 1)
	c := r.client(client.Options{})
	r.send(r.producer(c, client.ProducerOptions{}), 0, numbered(4)...)
	_, err := r.admin().DeleteRecords(r.ctx, kadm.Offsets{"orders": {0: {Topic: "orders", At: 3}}})
	require.NoError(t, err)
	reader := r.reader(c, client.ReaderOptions{Offsets: map[int32]int64{0: 1}})
	_, err = reader.Next(r.ctx)
	assert.ErrorIs(t, err, client.ErrRecordsLost)
	assert.ErrorContains(t, err, "stood at offset 1, and goes on from 3")
	assert.Equal(t, []string{"3"}, r.values(reader, 1))
}

func TestMessagesEndsWithItsContextOrItsReader(t *testing.T) {
	r := newRig(t, 1, 1)
	c := r.client(client.Options{})
	r.send(r.producer(c, client.ProducerOptions{}), 0, "a", "b", "c")
	reader := r.reader(c, client.ReaderOptions{})
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	var got []any
	for m, err := range reader.Messages(ctx) {
		got = append(got, string(m.Value), err)
		cancel()
	}
	for m, err := range reader.Messages(r.ctx) {
		got = append(got, string(m.Value), err)
		reader.Close()
	}
	assert.Equal(t, []any{"a", nil, "", context.Canceled, "b", nil, "", client.ErrClosed}, got)
}
