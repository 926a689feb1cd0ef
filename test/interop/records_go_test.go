package interop

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// shortWait is how long a reader's fetch may wait. Some clients do not close until it is answered.
const shortWait = 20 * time.Millisecond

func writeWithFranz(ctx context.Context, t *testing.T, topic string, partition int, messages []message) {
	codec := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}[partition]
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	defer client.Close()
	var records []*kgo.Record
	for _, m := range messages {
		record := &kgo.Record{Topic: topic, Partition: int32(partition), Key: m.Key, Value: m.Value}
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader(h))
		}
		records = append(records, record)
	}
	require.NoError(t, client.ProduceSync(ctx, records...).FirstErr())
}

func readWithFranz(ctx context.Context, t *testing.T, topic string, partition, count int) (messages []message) {
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.FetchMaxWait(shortWait),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {int32(partition): kgo.NewOffset().AtStart()}}))
	require.NoError(t, err)
	defer client.Close()
	for len(messages) < count {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			m := message{Key: record.Key, Value: record.Value}
			for _, h := range record.Headers {
				m.Headers = append(m.Headers, header(h))
			}
			messages = append(messages, m)
		}
	}
	return messages
}

func writeWithSarama(_ context.Context, t *testing.T, topic string, partition int, messages []message) {
	config := sarama.NewConfig()
	require.NoError(t, config.Producer.Compression.UnmarshalText([]byte(codecs[partition])))
	config.Producer.Partitioner, config.Producer.Return.Successes = sarama.NewManualPartitioner, true
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	producer, err := sarama.NewSyncProducer([]string{bootstrap}, config)
	require.NoError(t, err)
	defer producer.Close()
	var records []*sarama.ProducerMessage
	for _, m := range messages {
		record := &sarama.ProducerMessage{Topic: topic, Partition: int32(partition), Key: sarama.ByteEncoder(m.Key), Value: sarama.ByteEncoder(m.Value)}
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
		records = append(records, record)
	}
	require.NoError(t, producer.SendMessages(records))
}

func readWithSarama(ctx context.Context, t *testing.T, topic string, partition, count int) (messages []message) {
	config := sarama.NewConfig()
	config.Consumer.MaxWaitTime, config.Consumer.Return.Errors = shortWait, true
	consumer, err := sarama.NewConsumer([]string{bootstrap}, config)
	require.NoError(t, err)
	defer consumer.Close()
	records, err := consumer.ConsumePartition(topic, int32(partition), sarama.OffsetOldest)
	require.NoError(t, err)
	defer records.Close()
	for len(messages) < count {
		select {
		case record := <-records.Messages():
			m := message{Key: record.Key, Value: record.Value}
			for _, h := range record.Headers {
				m.Headers = append(m.Headers, header{string(h.Key), h.Value})
			}
			messages = append(messages, m)
		case err := <-records.Errors():
			require.NoError(t, err)
		case <-ctx.Done():
			return messages
		}
	}
	return messages
}

func writeWithKafkaGo(ctx context.Context, t *testing.T, topic string, partition int, messages []message) {
	transport := new(kafkago.Transport)
	defer transport.CloseIdleConnections()
	writer := &kafkago.Writer{
		Addr: kafkago.TCP(bootstrap), Transport: transport, Topic: topic, RequiredAcks: kafkago.RequireAll, BatchTimeout: shortWait,
		Balancer: kafkago.BalancerFunc(func(kafkago.Message, ...int) int { return partition }),
	}
	require.NoError(t, writer.Compression.UnmarshalText([]byte(codecs[partition])))
	var records []kafkago.Message
	for _, m := range messages {
		record := kafkago.Message{Key: m.Key, Value: m.Value}
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, kafkago.Header(h))
		}
		records = append(records, record)
	}
	assert.NoError(t, writer.WriteMessages(ctx, records...))
	assert.NoError(t, writer.Close())
}

func readWithKafkaGo(ctx context.Context, t *testing.T, topic string, partition, count int) (messages []message) {
	reader := kafkago.NewReader(kafkago.ReaderConfig{Brokers: []string{bootstrap}, Topic: topic, Partition: partition, MaxWait: 10 * shortWait})
	defer reader.Close()
	for len(messages) < count {
		record, err := reader.ReadMessage(ctx)
		require.NoError(t, err)
		m := message{Key: record.Key, Value: record.Value}
		for _, h := range record.Headers {
			m.Headers = append(m.Headers, header(h))
		}
		messages = append(messages, m)
	}
	return messages
}
