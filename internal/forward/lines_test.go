package forward

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/connectivity"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestLinesToBrokersThatHaveLeftAreDropped(t *testing.T) {
	var img *image.MetadataImage
	refused := errors.New("refused")
	p := NewLines(func() *image.MetadataImage { return img }, func(context.Context, image.Broker) (*transport.RPCClient, error) { return nil, refused })
	defer p.Close()
	for _, registered := range [][]int32{{1, 2}, {2, 3}} {
		b := image.NewBuilder(image.Empty())
		for _, id := range registered {
			b.Put(image.Broker{ID: id})
		}
		img = b.Build(image.MetadataProvenance{})
		for _, id := range registered {
			_, err := p.connect(t.Context(), id)
			require.ErrorIs(t, err, refused)
		}
		assert.Equal(t, registered, slices.Sorted(maps.Keys(p.lines)))
	}
}

func TestALineIsKeptUntilItBreaksOrItsBrokerStartsAgain(t *testing.T) {
	cluster := transport.Cluster{History: metadatapb.UUID{1}, Generation: 1, ID: "test"}
	var img *image.MetadataImage
	register := func(incarnation byte) {
		b := image.NewBuilder(image.Empty())
		b.Put(image.Broker{ID: 1, Incarnation: metadatapb.UUID{incarnation}})
		img = b.Build(image.MetadataProvenance{})
	}
	peer, leave := listenAs(t, 1, cluster)
	own := transport.New(transport.Network{}, 9, cluster)
	p := NewLines(func() *image.MetadataImage { return img }, func(ctx context.Context, _ image.Broker) (*transport.RPCClient, error) {
		return own.DialRPC(ctx, peer)
	})
	connect := func() *transport.RPCClient {
		conn, err := p.connect(t.Context(), 1)
		require.NoError(t, err)
		return conn
	}
	register(1)
	first := connect()
	assert.Same(t, first, connect())

	register(2)
	second := connect()
	assert.NotSame(t, first, second)
	assert.Equal(t, connectivity.Shutdown, first.GetState())

	leave()
	require.Eventually(t, second.Broken, time.Minute, time.Millisecond)
	peer, _ = listenAs(t, 1, cluster)
	third := connect()
	assert.NotSame(t, second, third)
	p.Close()
	assert.Equal(t, connectivity.Shutdown, third.GetState())
}
