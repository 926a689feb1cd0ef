package config

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func manual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	return string(page)
}

func TestTheManualListsEachKeyWithItsDefault(t *testing.T) {
	var documented, honoured []string
	section, _, _ := strings.Cut(manual(t), "## Other keys")
	// A default that is not a value of the key, such as "none", is written without backquotes.
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z.]+)` \\| (?:`([^`]+)` \\|)?").FindAllStringSubmatch(section, -1) {
		documented = append(documented, row[1]+"="+row[2])
	}
	for _, def := range Honoured() {
		if def.Default == nil {
			def.Default = new("")
		}
		honoured = append(honoured, def.Key+"="+*def.Default)
	}
	assert.Equal(t, honoured, documented)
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
