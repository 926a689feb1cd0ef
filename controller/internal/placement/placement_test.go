package placement

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func spread[K comparable](counts map[K]int) int {
	values := slices.Collect(maps.Values(counts))
	return slices.Max(values) - slices.Min(values)
}

func evenRacks(racks, size int) (brokers []Broker) {
	for id := range racks * size {
		brokers = append(brokers, Broker{ID: int32(id), Rack: strconv.Itoa(id % racks)})
	}
	return brokers
}

func TestAnyCluster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		brokers := make([]Broker, rapid.IntRange(1, 10).Draw(t, "brokers"))
		led := map[int32]int{}
		for i := range brokers {
			brokers[i] = Broker{
				ID:     int32(i),
				Rack:   rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "rack"),
				Fenced: i > 0 && rapid.Bool().Draw(t, "fenced"),
			}
			if !brokers[i].Fenced {
				led[int32(i)] = 0
			}
		}
		factor, seed := rapid.IntRange(1, len(brokers)).Draw(t, "factor"), rapid.Uint64().Draw(t, "seed")
		placer, err := New(brokers, factor, seeded(seed))
		require.NoError(t, err)
		twin, err := New(brokers, factor, seeded(seed))
		require.NoError(t, err)

		for range 40 {
			replicas := placer.Next()
			require.Equal(t, replicas, twin.Next(), "the seed decides")
			require.Len(t, replicas, factor)
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(replicas))), factor, "replicas are distinct")
			require.False(t, brokers[replicas[0]].Fenced)
			led[replicas[0]]++
			require.LessOrEqual(t, spread(led), 1, "leaders are even at every count")

			perRack, usedFenced := map[string]int{}, map[string]bool{}
			for _, id := range replicas {
				perRack[brokers[id].Rack]++
				usedFenced[brokers[id].Rack] = usedFenced[brokers[id].Rack] || brokers[id].Fenced
			}
			fullest := slices.Max(slices.Collect(maps.Values(perRack)))
			for _, spare := range brokers {
				if !slices.Contains(replicas, spare.ID) {
					require.LessOrEqual(t, fullest-perRack[spare.Rack], 1, "an emptier rack had room")
					require.True(t, spare.Fenced || !usedFenced[spare.Rack], "a fenced broker went ahead of an unfenced one")
				}
			}
		}
	})
}

func TestEqualRacksGetEqualLoad(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		brokers := evenRacks(rapid.IntRange(1, 4).Draw(t, "racks"), rapid.IntRange(1, 4).Draw(t, "size"))
		placer, err := New(brokers, rapid.IntRange(1, len(brokers)).Draw(t, "factor"), seeded(rapid.Uint64().Draw(t, "seed")))
		require.NoError(t, err)
		load := map[int32]int{}
		for range 60 * len(brokers) {
			for _, id := range placer.Next() {
				load[id]++
			}
		}
		require.Len(t, load, len(brokers))
		require.Zero(t, spread(load), load)
	})
}

func TestLeaderHasManySuccessors(t *testing.T) {
	for racks, want := range map[int]int{1: 5, 3: 4} {
		placer, err := New(evenRacks(racks, 6/racks), 3, seeded(1))
		require.NoError(t, err)
		successors := map[int32]bool{}
		for range 120 {
			if replicas := placer.Next(); replicas[0] == 0 {
				successors[replicas[1]] = true
			}
		}
		assert.Len(t, successors, want, "with %d racks", racks)
	}
}

func TestSmallTopicsStartAnywhere(t *testing.T) {
	brokers := append(evenRacks(1, 4), Broker{ID: 4, Rack: "small"})
	random, led := seeded(1), map[int32]int{}
	for range 1000 {
		placer, err := New(brokers, 2, random)
		require.NoError(t, err)
		led[placer.Next()[0]]++
	}
	for _, broker := range brokers {
		assert.InDelta(t, 200, led[broker.ID], 50)
	}
}

func TestTooFewBrokers(t *testing.T) {
	_, err := New(evenRacks(1, 2), 3, seeded(1))
	require.EqualError(t, err, "only 2 broker(s) can take replicas")
	_, err = New([]Broker{{ID: 1, Fenced: true}}, 1, seeded(1))
	require.EqualError(t, err, "every broker is fenced")
}
