package piece

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/proto/apipb"
)

func TestPiecesAreJoinedHoweverTheyAreCut(t *testing.T) {
	take := func(rest *Remainder, piece *apipb.FetchResponse) error {
		wire, err := proto.Marshal(piece)
		require.NoError(t, err)
		var frames mem.BufferSlice
		for i := range wire {
			frames = append(frames, mem.SliceBuffer(wire[i:i+1]))
		}
		return Codec().Unmarshal(frames, rest)
	}
	whole := make([]byte, 6)
	kept, dropped := &Remainder{6, whole}, &Remainder{Missing: 6}
	for _, rest := range []*Remainder{kept, dropped} {
		for _, piece := range []*apipb.FetchResponse{{Data: []byte("ab")}, {}, {Id: 7, Data: []byte("cde")}, {Data: []byte("f")}} {
			require.NoError(t, take(rest, piece))
		}
		assert.Zero(t, rest.Missing)
		require.ErrorIs(t, take(rest, &apipb.FetchResponse{Data: []byte("g")}), errTooMuchData)
	}
	assert.Equal(t, "abcdef", string(whole))
}
