package topics

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestWhatIsANameAndWhatAFilter(t *testing.T) {
	deepest := strings.Repeat("/", MaxLevels-1)
	for text, want := range map[string][2]bool{
		"a": {true, true}, "/": {true, true}, "a b//$c": {true, true}, deepest: {true, true},
		"#": {false, true}, "+/a/+/#": {false, true},
		"": {}, "a#": {}, "a/+b": {}, "#/a": {}, "a/#/": {}, "#/#": {}, "++": {}, deepest + "/": {},
	} {
		assert.Equal(t, want, [2]bool{CheckName(text) == nil, CheckFilter(text) == nil}, text)
	}
}

func TestMatches(t *testing.T) {
	names := []string{"a", "a/", "a/b", "a/b/c", "/a", "A", "$s", "$s/b", "a/$s"}
	for filter, want := range map[string]string{
		"a": "a", "a/": "a/", "+": "a A", "a/+": "a/ a/b a/$s", "+/b": "a/b", "+/+": "a/ a/b /a a/$s", "a/#": "a a/ a/b a/b/c a/$s",
		"a/+/#": "a/ a/b a/b/c a/$s", "#": "a a/ a/b a/b/c /a A a/$s", "$s/#": "$s $s/b", "a/b/c/+": "",
	} {
		got := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !Matches(filter, name) })
		assert.Equal(t, want, strings.Join(got, " "), filter)
	}
}

func texts(check func(string) error, levels ...string) *rapid.Generator[[]string] {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 3), func(levels []string) string { return strings.Join(levels, "/") })
	return rapid.SliceOfDistinct(text.Filter(func(text string) bool { return check(text) == nil }), rapid.ID)
}

// plant puts all texts into a tree, and deletes every third.
func plant(t *rapid.T, all []string) (tree *Tree[string], kept []string) {
	tree = new(Tree[string])
	for _, text := range all {
		tree.Put(text, text)
	}
	for i, text := range all {
		if i%3 == 2 {
			tree.Delete(text)
		} else {
			kept = append(kept, text)
		}
	}
	for _, text := range all {
		_, found := tree.Get(text)
		require.Equal(t, slices.Contains(kept, text), found, text)
	}
	return tree, kept
}

func TestTheTreesAgreeWithMatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		byName, names := plant(t, texts(CheckName, "a", "", "$s").Draw(t, "names"))
		byFilter, filters := plant(t, texts(CheckFilter, "a", "", "$s", "+", "#").Draw(t, "filters"))
		for _, name := range names {
			want := slices.DeleteFunc(slices.Clone(filters), func(filter string) bool { return !Matches(filter, name) })
			require.ElementsMatch(t, want, slices.Collect(byFilter.FiltersFor(name)), name)
			for range byFilter.FiltersFor(name) { // which panics if it goes on
				break
			}
		}
		for _, filter := range filters {
			want := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !Matches(filter, name) })
			require.ElementsMatch(t, want, slices.Collect(byName.NamesFor(filter)), filter)
			for range byName.NamesFor(filter) {
				break
			}
			byFilter.Delete(filter)
		}
		require.Zero(t, *byFilter, "nothing is left behind")
	})
}
