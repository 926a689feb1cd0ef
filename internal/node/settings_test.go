package node_test

import (
	"context"
	"errors"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kafkatest"
)

// alter sets a key, or deletes it if the value is "".
func alter(ctx context.Context, a *kafkatest.Admin, kind kmsg.ConfigResourceType, name, key, value string) error {
	change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value}
	if value == "" {
		change.Op = kmsg.IncrementalAlterConfigOpDelete
	}
	response, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{change}},
	}}).RequestWith(ctx, a)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Resources[0].ErrorCode)
}

// admits reports whether a node answers a new client, whose connection stays open until the test ends.
func admits(t *testing.T, n *balsatest.Node) bool {
	conn, err := net.Dial("tcp", n.Address())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, writeErr := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ApiVersionsRequest{}, 1))
	_, readErr := conn.Read(make([]byte, 1))
	return errors.Join(writeErr, readErr) == nil
}

func TestMaxConnectionsChangesAtRunTime(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 2})
	first, second, controller := c.Brokers()[0], c.Brokers()[1], c.Controllers()[0]
	set := func(name, key, value string) {
		t.Helper()
		require.NoError(t, alter(t.Context(), admin(t, controller), kmsg.ConfigResourceTypeBroker, name, key, value))
		require.NoError(t, c.Settle())
		for _, n := range c.Brokers() { // the cache shows an image before the other publishers have it
			shown := int(n.Image().Provenance().Position.Offset)
			require.Eventually(t, func() bool { return metric(t, n, "balsa_loader_published_offset") >= shown }, time.Minute, time.Millisecond)
		}
	}
	require.True(t, admits(t, first))
	require.True(t, admits(t, second))

	set("", "max.connections", "1")
	assert.Equal(t, []bool{false, false, true}, []bool{admits(t, first), admits(t, second), admits(t, controller)})
	set(strconv.Itoa(int(first.ID())), "max.connections", "100")
	assert.Equal(t, []bool{true, false}, []bool{admits(t, first), admits(t, second)})
	set("", "max.connections", "")
	assert.True(t, admits(t, second))

	set("", "listener.name.plaintext.max.connections", "1")
	assert.False(t, admits(t, first))
	require.NoError(t, first.Stop())
	require.NoError(t, first.Start())
	// The one place may be taken for a moment by a node that is connecting again, so either client may be the one that is turned away.
	assert.Contains(t, []bool{admits(t, first), admits(t, first)}, false, "the limit outlasts a restart")
}

func TestSettingsWithoutEffectAreNamedInTheLogWithoutTheirValues(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{})
	a, id := admin(t, c.Node(1)), "1"
	require.NoError(t, alter(t.Context(), a, kmsg.ConfigResourceTypeBroker, id, "com.example.token", "hunter2"))
	assert.Contains(t, c.Log(), `have no effect on this node" node=1 count=1 keys=[com.example.token]`)
	assert.NotContains(t, c.Log(), "hunter2")
	stored, _ := c.Node(1).Image().Configs().Get(image.ConfigResource{Type: image.ResourceBroker, Name: id}, "com.example.token")
	assert.False(t, stored.SecretID.IsZero(), "a key that balsa does not know may hold a secret")

	require.NoError(t, alter(t.Context(), a, kmsg.ConfigResourceTypeBrokerLogger, id, "root", "ERROR"))
	require.NoError(t, alter(t.Context(), a, kmsg.ConfigResourceTypeBroker, id, "num.io.threads", "9"))
	assert.NotContains(t, c.Log(), "num.io.threads")
}

func TestAnUnregisteredBrokerStopsAndCanComeBack(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 3, Topics: []balsatest.Topic{{Name: "orders", Partitions: 3}}})
	gone, a := c.Brokers()[0], admin(t, c.Brokers()[1])
	response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: gone.ID()}).RequestWith(t.Context(), a)
	require.NoError(t, err)
	require.Zero(t, response.ErrorCode)
	for _, p := range partitions(t, c.Brokers()[1], "orders") {
		assert.True(t, p.ISR.Contains(p.Leader) && !p.ISR.Contains(gone.ID()) && p.Replicas.Contains(gone.ID()), "%+v", p)
	}
	require.Eventually(t, func() bool { return !gone.Running() }, time.Minute, time.Millisecond)
	require.ErrorContains(t, gone.Stop(), "has been unregistered")

	require.NoError(t, gone.Start())
	wantHealthy(t, c)
}

func TestARunningVoterIsNotUnregistered(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Combined: 3})
	unregister := func() error {
		response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: 3}).RequestWith(t.Context(), admin(t, c.Node(1)))
		require.NoError(t, err)
		return kerr.ErrorForCode(response.ErrorCode)
	}
	require.ErrorIs(t, unregister(), kerr.InvalidRequest)
	require.NoError(t, c.Node(3).Stop())
	require.NoError(t, c.Settle())
	require.NoError(t, unregister())
	require.NoError(t, c.Node(3).Start())
}
