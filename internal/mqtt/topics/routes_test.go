package topics

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAFilterReachesTheLogOfEveryNameThatItMatches(t *testing.T) {
	text := func(check func(string) error, levels ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 3), func(l []string) string { return strings.Join(l, "/") }).
			Filter(func(s string) bool { return check(s) == nil })
	}
	filters := text(CheckFilter, "a", "$b", "+", "#")
	rapid.Check(t, func(t *rapid.T) {
		routes := Routes{List: []Route{{filters.Draw(t, "first"), "first"}, {filters.Draw(t, "second"), "second"}}, Default: "rest"}
		filter, name := filters.Draw(t, "filter"), text(CheckName, "a", "$b", "c").Draw(t, "name")
		if Matches(filter, name) {
			require.Contains(t, routes.LogsFor(filter), routes.LogOf(name))
		}
	})
	routes := Routes{List: []Route{{"a/+/c", "first"}, {"a/#", "second"}}, Default: "rest"}
	for filter, want := range map[string]string{"a/b/c": "first", "a/b/+": "first second", "a": "second", "#": "first second rest", "b/#": "rest"} {
		assert.Equal(t, want, strings.Join(routes.LogsFor(filter), " "), filter)
	}
}
