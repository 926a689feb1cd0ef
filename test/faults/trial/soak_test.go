package trial

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

var soakLength = flag.Duration("soak", 0, "how long TestSoak goes on, from 2m")

func TestSoak(t *testing.T) {
	if *soakLength == 0 {
		t.Skip("it runs with -soak 30m")
	}
	require.GreaterOrEqual(t, *soakLength, 4*soakRound, "-soak is too short for a trend")
	requireClean(t, procs.Build(t, "-tags=faults"), 0, soakPlan(startingSeed(), *soakLength), soak)
}

func TestATrendLeavesOutTheWarmUpAndOutliers(t *testing.T) {
	var samples [][]float64
	for _, value := range []float64{1, 2, 3, 10, 99, 11, 12, 13, 14, 20, 0, 21} {
		samples = append(samples, []float64{0, value})
	}
	early, late := trend(samples, 1)
	assert.Equal(t, [2]float64{11, 20}, [2]float64{early, late})
}
