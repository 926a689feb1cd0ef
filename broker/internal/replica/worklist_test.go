package replica

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestWorklistsBehaveAsSeparateSets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lists, models := []worklist{{bit: unsentBit}, {bit: dueBit}}, []map[*partition]bool{{}, {}}
		all := make([]partition, 12)
		for i := range all {
			all[i].index = int32(i)
		}
		for range 100 {
			which, p := rapid.IntRange(0, 1).Draw(t, "list"), &all[rapid.IntRange(0, len(all)-1).Draw(t, "partition")]
			list, model := &lists[which], models[which]
			switch step := rapid.IntRange(0, 20).Draw(t, "step"); {
			case step < 10:
				list.add(p)
				model[p] = true
			case step < 20:
				list.remove(p)
				delete(model, p)
			default:
				require.Len(t, list.take(), len(model))
				clear(model)
			}
			require.Equal(t, model[p], list.has(p))
			require.Equal(t, len(model), list.count)
			require.ElementsMatch(t, slices.Collect(maps.Keys(model)), list.members())
			require.LessOrEqual(t, len(list.items), 4*list.count, "former members are let go")
		}
	})
}
