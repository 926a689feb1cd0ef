package forward

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/transport"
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
