package rebalance

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
)

// clusterOf has a broker for each rack, from id 1, and one topic. The rack "down" is a fenced broker.
func clusterOf(t *testing.T, racks []string, assignment ...[]int32) *image.MetadataImage {
	var partitions []image.Partition
	for _, replicas := range assignment {
		partitions = append(partitions, metatest.Partition(replicas...))
	}
	records := metatest.CreateTopic(metatest.ID(1), "orders", partitions...)
	for i, rack := range racks {
		records = append(records, image.Broker{ID: int32(i + 1), Epoch: int64(i + 1), Rack: rack, Fenced: rack == "down"}.Record())
	}
	return metatest.Image(t, records...)
}

func after(assignment [][]int32, moves []Move) (next [][]int32, copies int) {
	next = slices.Clone(assignment)
	for _, m := range moves {
		next[m.Partition], copies = m.To, copies+len(m.Added())
	}
	return next, copies
}

func loads(brokers int, assignment [][]int32) []int {
	counts := make([]int, brokers)
	for _, id := range slices.Concat(assignment...) {
		counts[id-1]++
	}
	return counts
}

func TestEvenPlans(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		brokers, rackCount := rapid.IntRange(1, 7).Draw(r, "brokers"), rapid.IntRange(0, 4).Draw(r, "racks")
		racks, ids := make([]string, brokers), make([]int32, brokers)
		for i := range brokers {
			if ids[i] = int32(i + 1); rackCount > 0 {
				racks[i] = fmt.Sprint(i % rackCount)
			}
		}
		used := ids[:rapid.IntRange(1, brokers).Draw(r, "used")]
		assignment := rapid.SliceOfN(rapid.Custom(func(r *rapid.T) []int32 {
			return rapid.Permutation(used).Draw(r, "order")[:rapid.IntRange(1, min(3, len(used))).Draw(r, "factor")]
		}), 1, 40).Draw(r, "assignment")

		next, copies := after(assignment, Even(clusterOf(t, racks, assignment...)))
		require.Empty(r, Even(clusterOf(t, racks, next...)), "a second plan has nothing to do")
		for i, replicas := range next {
			spread := map[string]bool{}
			for _, id := range replicas {
				spread[racks[id-1]] = true
			}
			require.Len(r, slices.Compact(slices.Sorted(slices.Values(replicas))), len(assignment[i]))
			require.Len(r, slices.Collect(maps.Keys(spread)), max(1, min(len(replicas), rackCount, brokers)))
		}
		if rackCount > 1 {
			return
		}
		was, now := loads(brokers, assignment), loads(brokers, next)
		require.LessOrEqual(r, slices.Max(now)-slices.Min(now), 1)
		slices.Sort(was)
		slices.Sort(now)
		least := 0
		for i := range now {
			least += max(0, now[i]-was[i])
		}
		require.Equal(r, least, copies, "nothing is copied that need not be")
	})
}

func TestEvenLeavesAFencedBrokerAloneAndSharesOutTheLeaders(t *testing.T) {
	assignment := slices.Repeat([][]int32{{1, 2, 3}}, 4)
	next, copies := after(assignment, Even(clusterOf(t, []string{"", "", "down", "down"}, assignment...)))
	assert.Zero(t, copies)
	assert.ElementsMatch(t, [][]int32{{2, 1, 3}, {2, 1, 3}, {1, 2, 3}, {1, 2, 3}}, next)
}

func TestDrain(t *testing.T) {
	racks, assignment := []string{"a", "b", "a", "b", "b"}, [][]int32{{1, 2}, {2, 3}, {2, 1}, {3, 4}}
	moves, err := Drain(clusterOf(t, racks, assignment...), 2)
	require.NoError(t, err)
	next, copies := after(assignment, moves)
	assert.Equal(t, [][]int32{{1, 5}, {4, 3}, {5, 1}, {3, 4}}, next)
	assert.Equal(t, 3, copies)

	_, err = Drain(clusterOf(t, racks, assignment...), 9)
	require.EqualError(t, err, "there is no broker 9")
	_, err = Drain(clusterOf(t, []string{"", "", "down"}, []int32{1, 2}), 1)
	require.ErrorContains(t, err, "has a replica of orders/0 already")
	moves, err = Drain(clusterOf(t, []string{"", ""}, []int32{1, 7}), 7)
	require.NoError(t, err)
	assert.Equal(t, []Move{{"orders", 0, []int32{1, 7}, []int32{1, 2}}}, moves, "a broker that is unregistered")
}
