package config

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/compat"
)

func manual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	return string(page)
}

// The first table under each heading is generated, and the text around them is not.
func TestTheReferenceIsCurrent(t *testing.T) {
	const head = "| Key | Default | Meaning |\n|---|---|---|\n"
	var headings []string
	tables := map[string]string{}
	for _, k := range keys {
		require.NotEmpty(t, k.help.meaning, k.name)
		if k.help.table != "" {
			headings = append(headings, k.help.table)
		}
		fallback := cmp.Or(k.help.unset, "none")
		if k.fallback != "" {
			fallback = "`" + k.fallback + "`"
		}
		tables[headings[len(headings)-1]] += fmt.Sprintf("| `%s` | %s | %s |\n", k.name, fallback, k.help.meaning)
	}
	page := manual(t)
	require.Equal(t, len(headings), strings.Count(page, head), "each table of keys must come from the code")
	for _, heading := range headings {
		at := regexp.MustCompile(`\n### ` + regexp.QuoteMeta(heading) + `\n(?:[^#|\n].*\n|\n)*((?:\|.*\n)+)`).FindStringSubmatchIndex(page)
		require.NotNil(t, at, "the page needs the heading %q, with a table under it", heading)
		page = page[:at[2]] + head + tables[heading] + page[at[3]:]
	}
	compat.CheckPage(t, "configuration.md", page)
}

func TestTheManualsExampleLoads(t *testing.T) {
	example := regexp.MustCompile("(?s)```properties\n(.*?)```").FindStringSubmatch(manual(t))
	require.NotNil(t, example)
	assert.Empty(t, load(t, example[1]).Warnings)
}

func TestTheManualListsEachReasonForNoEffect(t *testing.T) {
	for _, why := range reasons {
		assert.Contains(t, manual(t), "\n| "+why.brief+" | ")
	}
}

func TestTheManualsProvidersResolve(t *testing.T) {
	examples := regexp.MustCompile("(?s)```properties\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	require.Len(t, examples, 2)
	node := load(t, examples[0][1]+examples[1][1], "POD_NAME=kafka-1", "POD_ZONE=west")
	assert.Equal(t, []string{"west", "kafka-1.kafka"}, []string{node.Rack, node.Listeners[0].Host})
	assert.Empty(t, node.Warnings)
}
