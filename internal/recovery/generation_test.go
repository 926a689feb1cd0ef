package recovery

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/transport"
)

func TestANewGenerationKeepsFunctionsAndRunsThemNowhere(t *testing.T) {
	f := image.Function{FunctionSpec: image.FunctionSpec{Name: "f", Parallelism: 2}, ID: metatest.ID(1), Revision: 3}
	source := metatest.Image(t, f.Record(), image.Broker{ID: 1, Epoch: 1, Worker: true}.Record(), image.Worker{ID: 7, Epoch: 2}.Record(),
		image.Assignment{Function: "f", Worker: 1}.Record(), image.Assignment{Function: "f", Instance: 1, Worker: 7}.Record())
	chosen := Candidate{View: inspect.View{Image: source}, Kind: kindBackup}
	s := &survey{candidates: []Candidate{chosen}}

	next, err := s.nextGeneration(chosen, source, transport.Cluster{Generation: 1, Recovery: metatest.ID(2)}, Request{Margin: DefaultMargin})
	require.NoError(t, err)
	assert.Equal(t, []image.Function{f}, slices.Collect(next.Functions().All()))
	assert.Empty(t, slices.Collect(next.Functions().Assignments()))
	assert.Empty(t, next.LiveWorkers())
	recovery, _ := next.Cluster().Recovery()
	assert.Equal(t, []int32{1}, recovery.Awaited.Slice(), "a worker has no log to wait for")
}
