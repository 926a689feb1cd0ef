package faults

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

func TestClientsCannotTakeTheFilesThatTheLogsNeed(t *testing.T) {
	t.Parallel()
	const limit, partitions = 512, 300
	c := procs.StartWithin(t, procs.OneController, limit)
	ctx, cancel := context.WithTimeout(t.Context(), procs.Patience)
	defer cancel()
	broker := c.Brokers()[0]
	require.NoError(t, kafkatest.Dial(t, broker.Address()).CreateTopic(ctx, "orders", partitions, 3))
	c.AwaitHealthy()
	producer := dialBrokers(t, c)
	write := func(count int32) {
		var records []*kgo.Record
		for p := range count {
			records = append(records, &kgo.Record{Topic: "orders", Partition: p})
		}
		require.NoError(t, producer.ProduceSync(ctx, records...).FirstErr())
	}
	write(6) // which connects to every broker

	for range 2 * limit {
		conn, err := net.Dial("tcp", broker.Address())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
	write(partitions)
	assert.Contains(t, broker.Output(), "the connections' share of ulimit -n is reached")
	assert.NotContains(t, broker.Output(), "too many open files")
}
