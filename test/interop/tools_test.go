package interop

import (
	"encoding/json"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/interop/oracle"
)

var (
	viaBroker     = "--bootstrap-server " + bootstrap
	viaController = "--bootstrap-controller " + oracle.Address(1)
	// everyWay has all the controllers, so that both the leader and a follower are asked.
	everyWay = map[string]string{
		"through a broker":     viaBroker,
		"through controller 1": viaController,
		"through controller 2": "--bootstrap-controller " + oracle.Address(2),
		"through controller 3": "--bootstrap-controller " + oracle.Address(3),
	}
)

// tools runs Kafka's tools against a site, if there is one, all in the one JVM of testdata/ToolRunner.java.
type tools struct {
	*site
	conn    net.Conn
	results *json.Decoder
}

func startTools(t *testing.T, s *site) *tools {
	conn := spawnConnected(t, kafka.Java("testdata/ToolRunner.java"))()
	return &tools{site: s, conn: conn, results: json.NewDecoder(conn)}
}

// tool is the beginning of a command line: a class of org.apache.kafka.tools, and perhaps arguments.
// Words are split at spaces.
type tool struct {
	tools *tools
	start string
	input string
}

func (k *tools) tool(words ...string) tool { return tool{tools: k, start: strings.Join(words, " ")} }

// reading returns the tool with a text on its standard input.
func (c tool) reading(input string) tool {
	c.input = input
	return c
}

// run returns the exit status and all that was printed, once every broker shows the effect.
func (c tool) run(t *testing.T, args string) (status int, output string) {
	t.Helper()
	words := strings.Fields(c.start + " " + args)
	require.NoError(t, c.tools.conn.SetDeadline(time.Now().Add(2*procs.Patience))) // a tool gives up after one
	request := map[string]any{"mainClass": "org.apache.kafka.tools." + words[0], "args": words[1:], "input": c.input}
	require.NoError(t, json.NewEncoder(c.tools.conn).Encode(request))
	var result struct {
		Status int
		Output string
	}
	require.NoError(t, c.tools.results.Decode(&result), "%s", words)
	t.Logf("%s: status %d\n%.1500s", words, result.Status, result.Output)
	if c.tools.site != nil {
		require.NoError(t, c.tools.settle(t.Context()))
	}
	return result.Status, result.Output
}

// succeeds returns the output of a run that must succeed.
func (c tool) succeeds(t *testing.T, args string) string {
	t.Helper()
	status, output := c.run(t, args)
	assert.Zero(t, status, "the exit status of %s %s", c.start, args)
	return output
}

// prints insists on success, and on exactly these lines in any order.
func (c tool) prints(t *testing.T, args string, want ...string) {
	t.Helper()
	assert.ElementsMatch(t, want, lines(c.succeeds(t, args)), "%s %s", c.start, args)
}

// fails insists on failure, and on a reason among the output.
func (c tool) fails(t *testing.T, args, reason string) {
	t.Helper()
	status, output := c.run(t, args)
	assert.Equal(t, 1, status, "the exit status of %s %s", c.start, args)
	assert.Contains(t, output, reason)
}

// lines returns the lines that are not empty, with the space between their words made single.
func lines(output string) (found []string) {
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) > 0 {
			found = append(found, strings.Join(words, " "))
		}
	}
	return found
}

// captures returns the first group of each match.
func captures(pattern, output string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(output, -1) {
		found = append(found, match[1])
	}
	return found
}
