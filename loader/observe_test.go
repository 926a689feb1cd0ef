package loader_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

var errArrived = errors.New("arrived")

// until is a feed that ends an observer once it has reached a position.
type until struct {
	*loader.MetadataLoader
	goal      raftlog.Position
	snapshots int
}

func (u *until) Commit(at raftlog.Position, batch *metadatapb.Batch) error {
	return errors.Join(u.MetadataLoader.Commit(at, batch), u.arrived())
}

func (u *until) Restore(snapshot raftlog.Snapshot) error {
	u.snapshots++
	return errors.Join(u.MetadataLoader.Restore(snapshot), u.arrived())
}

func (u *until) arrived() error {
	if u.Image().Provenance().Position.Before(u.goal) {
		return nil
	}
	return errArrived
}

// catchUp observes a node until the feed has its image.
func (u *until) catchUp(t *testing.T, n *balsatest.Node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	want := n.Image()
	u.goal = want.Provenance().Position
	err := raftlog.Observe(ctx, raftlog.ObserverConfig{Bootstrap: []string{n.Address()}, After: u.Image().Provenance().Position}, u)
	require.EqualError(t, err, errArrived.Error())
	assert.Equal(t, want.Fingerprint(), u.Image().Fingerprint())
}

func TestAnObserverResumesByBatchesAndGetsNoSecret(t *testing.T) {
	t.Parallel()
	n := balsatest.New(t, balsatest.Config{}).Nodes()[0]
	const key = "listener.name.other.ssl.key.password"
	resumed, fresh := &until{MetadataLoader: loader.New(loader.Config{})}, &until{MetadataLoader: loader.New(loader.Config{})}
	resumed.catchUp(t, n)

	response, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: new("hunter2")}},
	}}}).RequestWith(t.Context(), kafkatest.Dial(t, n.Address()))
	require.NoError(t, err)
	require.Zero(t, response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)

	for _, u := range []*until{resumed, fresh} {
		u.catchUp(t, n)
		assert.Equal(t, 1, u.snapshots)
		secret, found := u.Image().Configs().Get(image.ConfigResource{Type: image.ResourceBroker, Name: "1"}, key)
		assert.True(t, found)
		assert.Empty(t, secret.Value)
	}
}

func TestAnObserverThatIsTooFarBehindGetsASnapshot(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Settings: map[string]string{
		"metadata.log.max.record.bytes.between.snapshots": "1", "metadata.max.retention.bytes": "1",
	}})
	u := &until{MetadataLoader: loader.New(loader.Config{})}
	u.catchUp(t, c.Nodes()[0])
	// Pruning follows a write in its own time, so it may take more than one round to be left behind.
	for topic := 0; u.snapshots == 1; u.catchUp(t, c.Nodes()[0]) {
		require.Less(t, topic, 1000)
		for range 10 {
			topic++
			require.NoError(t, c.CreateTopic(balsatest.Topic{Name: fmt.Sprint("t", topic)}))
		}
	}
}
