package kafka

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A real client negotiates versions, finds the controller, and routes by broker id.
func TestFranzGo(t *testing.T) {
	f := start(t, nil)
	// Whichever broker the client dials, it reaches this one.
	dial := func(context.Context, string, string) (net.Conn, error) { return f.dial("EXTERNAL"), nil }
	client, err := kgo.NewClient(kgo.SeedBrokers("e2:9092"), kgo.Dialer(dial))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)

	topics, err := admin.ListTopics(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"orders"}, topics.Names())
	assert.EqualValues(t, 5, topics["orders"].Partitions[0].LeaderEpoch)

	f.reply(`create_topics { results { id: "0123456789abcdef" partitions: 2 replication_factor: 1 }}`)
	created, err := admin.CreateTopic(t.Context(), 2, 1, map[string]*string{"cleanup.policy": new("compact")}, "fresh")
	require.NoError(t, err)
	assert.Equal(t, kadm.TopicID(someID), created.ID)
	assert.Equal(t, "compact", *created.Configs["cleanup.policy"].Value)

	f.reply(`delete_topics { results { error { code: 73 message: "deletion is off" }}}`)
	_, err = admin.DeleteTopic(t.Context(), "orders")
	require.ErrorIs(t, err, kerr.TopicDeletionDisabled)

	configs, err := admin.DescribeBrokerConfigs(t.Context(), 2)
	require.NoError(t, err)
	require.NoError(t, configs[0].Err)
	assert.NotEmpty(t, configs[0].Configs)
}
