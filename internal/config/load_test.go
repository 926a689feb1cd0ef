package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each test whose name begins with TestForm is about one form that configuration takes in real
// deployments of Kafka. Those about the content of directories are in package datadir.

// Three nodes' files, which a test adds lines to. A later line replaces an earlier one.
const (
	combined = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@c1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://b1:9092,CONTROLLER://c1:9093
`
	brokerOnly     = combined + "process.roles=broker\nnode.id=4\nlisteners=PLAINTEXT://b4:9092\n"
	controllerOnly = combined + "process.roles=controller\nlisteners=CONTROLLER://:9093\n"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func load(t *testing.T, file string, environ ...string) *Node {
	t.Helper()
	node, err := Load(Sources{File: write(t, file), Environ: environ})
	require.NoError(t, err)
	return node
}

// refusals loads each file, and wants its error to match a regular expression.
func refusals(t *testing.T, patternByFile map[string]string) {
	t.Helper()
	for file, pattern := range patternByFile {
		assert.Regexp(t, pattern, refusal(t, file))
	}
}

// refusal returns the error of a file that must not load.
func refusal(t *testing.T, file string, environ ...string) string {
	t.Helper()
	_, err := Load(Sources{File: write(t, file), Environ: environ})
	require.Error(t, err, file)
	return err.Error()
}

// explained returns what [Explain] says of one key.
func explained(t *testing.T, key, file string, environ ...string) Effective {
	t.Helper()
	_, list, err := Explain(Sources{File: write(t, file), Environ: environ}, false)
	require.NoError(t, err)
	i := slices.IndexFunc(list, func(e Effective) bool { return e.Key == key })
	require.GreaterOrEqual(t, i, 0, key)
	return list[i]
}

// keptWithoutEffect wants a setting to be accepted and kept, and reported once for a reason.
func keptWithoutEffect(t *testing.T, why reason, key, value string) {
	t.Helper()
	file := combined + key + "=" + value
	node := load(t, file)
	assert.Equal(t, value, node.Settings[key])
	assert.Equal(t, []string{why.warning + ": " + key}, node.Warnings)
	e := explained(t, key, file)
	assert.Equal(t, []any{false, why.brief}, []any{e.Honoured, e.Note}, key)
}
