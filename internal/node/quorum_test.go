package node_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/kraft"
	"github.com/balsa/balsa/internal/node"
	"github.com/balsa/balsa/proto/apipb"
)

// extra is one start of a node that balsatest has not laid out.
type extra struct {
	*node.Node
	t    *testing.T
	done chan struct{}
	err  error
}

func startExtra(t *testing.T, short config.Shorthand) *extra {
	t.Helper()
	parsed, err := config.FromSettings(short.Settings())
	require.NoError(t, err)
	e := &extra{Node: node.New(node.Options{Config: parsed, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}), t: t, done: make(chan struct{})}
	go func() {
		defer close(e.done)
		e.err = e.Serve(t.Context())
	}()
	t.Cleanup(func() { <-e.done })
	return e
}

func (e *extra) await(what string, event <-chan struct{}) {
	e.t.Helper()
	select {
	case <-event:
	case <-time.After(time.Minute):
		e.t.Fatal("the node is not", what)
	}
}

func (e *extra) awaitExit() {
	e.t.Helper()
	e.await("stopping", e.done)
	require.NoError(e.t, e.err)
}

func (e *extra) stop() {
	e.t.Helper()
	e.Stop()
	e.awaitExit()
}

func quorumClient(t *testing.T, address string) apipb.QuorumServiceClient {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return apipb.NewQuorumServiceClient(conn)
}

// controllerBeside describes a controller whose settings name node 1 and itself.
func controllerBeside(t *testing.T, c *balsatest.Cluster, id int32) config.Shorthand {
	own := freeAddress(t)
	return config.Shorthand{ID: id, Dir: t.TempDir(), Controller: own, Quorum: fmt.Sprintf("1@%s,%d@%s", c.Node(1).Address(), id, own)}
}

func registered(img *image.MetadataImage, id int32) bool {
	_, found := img.Cluster().Controller(id)
	return found
}

func TestAControllerWaitsUntilItIsAddedAndStopsWhenItIsRemoved(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 1})
	quorum, short := quorumClient(t, c.Node(2).Address()), controllerBeside(t, c, 9)
	awaitWaiting := func() string {
		var shown []byte
		require.Eventually(t, func() bool {
			shown, _ = os.ReadFile(filepath.Join(short.Dir, "meta.properties"))
			return len(shown) > 0
		}, time.Minute, 5*time.Millisecond)
		return string(shown)
	}
	e := startExtra(t, short)
	shown := awaitWaiting()
	e.stop() // and the file that it leaves is not taken for Kafka's
	_, err := kraft.Open(short.Dir)
	require.ErrorIs(t, err, kraft.ErrNotKafka)

	for range 2 { // the second time it comes back with the store of a former voter
		e = startExtra(t, short)
		own := quorumClient(t, short.Controller)
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			_, err := own.TransferLeadership(t.Context(), &apipb.TransferLeadershipRequest{})
			assert.ErrorContains(collect, err, "node 9 is not ready: it is waiting to be added")
		}, time.Minute, 5*time.Millisecond)
		assert.Equal(t, shown, awaitWaiting())
		assert.False(t, registered(c.Node(1).Image(), 9))
		_, err := quorum.AddController(t.Context(), &apipb.AddControllerRequest{Id: 9, Address: short.Controller})
		require.NoError(t, err)
		e.await("ready", e.Ready())
		assert.NoFileExists(t, filepath.Join(short.Dir, "meta.properties"))

		// It leads, and is itself asked for its removal.
		led, err := own.TransferLeadership(t.Context(), &apipb.TransferLeadershipRequest{Id: new(int32(9))})
		require.NoError(t, err)
		assert.Equal(t, int32(9), led.Quorum.LeaderId)
		left, err := own.RemoveController(t.Context(), &apipb.RemoveControllerRequest{Id: 9})
		require.NoError(t, err)
		assert.Len(t, left.Quorum.Members, 1)
		e.awaitExit()
		require.NoError(t, c.Await(func(img *image.MetadataImage) bool { return !registered(img, 9) }))
	}
}

func TestABrokerBecomesAControllerAndCeasesToBeOne(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 1})
	quorum, both := quorumClient(t, c.Node(4).Address()), controllerBeside(t, c, 9)
	both.Listen = freeAddress(t)
	broker := config.Shorthand{ID: 9, Dir: both.Dir, Listen: both.Listen, Quorum: "1@" + c.Node(1).Address()}
	serves := func(e *extra, topic string) {
		e.await("ready", e.Ready())
		require.NoError(t, kafkatest.Dial(t, both.Listen).PlaceTopic(t.Context(), topic, []int32{9, 4}))
	}
	add := &apipb.AddControllerRequest{Id: 9, Address: both.Controller}

	e := startExtra(t, broker)
	serves(e, "before")
	_, err := quorum.AddController(t.Context(), add)
	assert.ErrorContains(t, err, "id 9 belongs to a running broker")
	e.stop()

	e = startExtra(t, both)
	_, err = quorum.AddController(t.Context(), add)
	require.NoError(t, err)
	serves(e, "during")
	_, err = quorum.RemoveController(t.Context(), &apipb.RemoveControllerRequest{Id: 9})
	assert.ErrorContains(t, err, "controller 9 is also a running broker")
	e.stop()
	_, err = quorum.RemoveController(t.Context(), &apipb.RemoveControllerRequest{Id: 9})
	require.NoError(t, err)

	e = startExtra(t, broker)
	serves(e, "after")
	assert.Equal(t, 3, e.Image().Topics().Len())
	assert.False(t, registered(e.Image(), 9))
	assert.NoDirExists(t, filepath.Join(both.Dir, "metadata", "raft"))
}

func TestAWipedFounderWithOldSettingsLeadsNobodyAstray(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 1, Topics: []balsatest.Topic{{Name: "orders"}}})
	quorum := quorumClient(t, c.Node(2).Address())
	for _, id := range []int32{8, 9} {
		short := controllerBeside(t, c, id)
		e := startExtra(t, short)
		_, err := quorum.AddController(t.Context(), &apipb.AddControllerRequest{Id: id, Address: short.Controller})
		require.NoError(t, err)
		e.await("ready", e.Ready())
	}
	assert.Contains(t, c.Log(), "the configured controllers are out of date")
	require.NoError(t, c.Node(1).Crash())
	require.NoError(t, os.RemoveAll(c.Node(1).Dir()))
	require.NoError(t, c.Node(1).Start()) // listed alone, it founds a cluster of its own

	a := admin(t, c.Node(2))
	a.Timeout = time.Minute
	require.NoError(t, a.CreateTopic(t.Context(), "later", 1, 1))
	assert.Equal(t, 2, c.Node(2).Image().Topics().Len())
	assert.Zero(t, c.Node(1).Image().Topics().Len())
}

func TestTheQuorumServicesErrors(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 2, Brokers: 1})
	quorum := quorumClient(t, c.Node(3).Address())
	want := func(code codes.Code) func(any, error) {
		return func(_ any, err error) { assert.Equal(t, code, status.Code(err), "%v", err) }
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	want(codes.NotFound)(quorum.RemoveController(ctx, &apipb.RemoveControllerRequest{Id: 7}))
	want(codes.AlreadyExists)(quorum.AddController(ctx, &apipb.AddControllerRequest{Id: 2, Address: c.Node(2).Address()}))
	want(codes.FailedPrecondition)(quorum.AddController(ctx, &apipb.AddControllerRequest{Id: 7, Address: "nowhere"}))
	want(codes.InvalidArgument)(quorum.RemoveController(ctx, &apipb.RemoveControllerRequest{Id: 2, TimeoutMs: -1}))
	want(codes.InvalidArgument)(quorum.TransferLeadership(ctx, &apipb.TransferLeadershipRequest{Id: new(int32(-1))}))
	require.NoError(t, c.Node(2).Crash())
	require.NoError(t, c.Node(1).Crash())
	want(codes.DeadlineExceeded)(quorum.RemoveController(ctx, &apipb.RemoveControllerRequest{Id: 2, TimeoutMs: 100}))
}

func TestAControllerCannotTakeTheIDOfABrokerThatIsDown(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 1})
	require.NoError(t, c.Node(2).Crash())
	require.NoError(t, c.Settle())
	short := controllerBeside(t, c, 2)
	e := startExtra(t, short)
	_, err := quorumClient(t, c.Node(1).Address()).AddController(t.Context(), &apipb.AddControllerRequest{Id: 2, Address: short.Controller})
	require.ErrorContains(t, err, "id 2 belongs to a broker that is down")
	e.stop()
	require.NoError(t, c.Node(2).Start())
}

func TestABrokerBecomesAControllerToo(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 1})
	require.NoError(t, c.Node(2).Stop())
	short := controllerBeside(t, c, 2)
	short.Dir, short.Listen = c.Node(2).Dir(), c.Node(2).Address()
	e := startExtra(t, short)
	_, err := quorumClient(t, c.Node(1).Address()).AddController(t.Context(), &apipb.AddControllerRequest{Id: 2, Address: short.Controller})
	require.NoError(t, err)
	e.await("ready", e.Ready())
	broker, _ := c.Node(1).Image().Cluster().Broker(2)
	assert.True(t, broker.Active())
	assert.True(t, registered(c.Node(1).Image(), 2))
}
