package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/testmain"
)

func TestMain(m *testing.M) {
	testmain.Overlap(6)
	m.Run()
}

// run runs a command line, split at spaces and followed by more arguments as they are.
func run(t *testing.T, line string, more ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	status = Main(t.Context(), append(strings.Fields(line), more...), &out, &errs)
	return out.String(), errs.String(), status
}

func succeed(t *testing.T, line string, more ...string) string {
	t.Helper()
	stdout, stderr, status := run(t, line, more...)
	require.Zero(t, status, "%s: %s", line, stderr)
	require.Empty(t, stderr)
	return stdout
}

func fail(t *testing.T, want, line string, more ...string) {
	t.Helper()
	stdout, stderr, status := run(t, line, more...)
	assert.Equal(t, 1, status, line)
	assert.Empty(t, stdout, line)
	assert.Contains(t, stderr, want, line)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func at(n *balsatest.Node) string { return "--bootstrap=" + n.Address() }

func TestEveryCommandHasHelpWithAnExampleAndIsInTheManual(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	var manual []byte
	for _, path := range pages {
		if filepath.Base(path) != "cli.md" { // which is generated, and so has every command
			page, err := os.ReadFile(path)
			require.NoError(t, err)
			manual = append(manual, page...)
		}
	}
	var check func(*cobra.Command)
	check = func(command *cobra.Command) {
		help := succeed(t, strings.TrimPrefix(command.CommandPath(), "balsa")+" --help")
		assert.Contains(t, help, "Examples:\n  "+command.CommandPath())
		assert.True(t, bytes.Contains(manual, []byte(command.CommandPath())), "no page mentions %s", command.CommandPath())
		for _, child := range command.Commands() {
			check(child)
		}
	}
	check(newRoot())
}

func TestTopicCommands(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3})
	controller, broker := at(c.Node(1)), at(c.Node(2))

	assert.JSONEq(t, "[]", succeed(t, "topic list --json", broker))
	assert.Equal(t, "Created topic orders: 2 partitions, 3 replicas each.\n",
		succeed(t, "topic create orders --partitions 2 --config retention.ms=5 --config cleanup.policy=compact,delete", broker))
	succeed(t, "topic create single --replication-factor 1", controller)
	assert.Regexp(t, `^NAME +PARTITIONS +REPLICAS +ID\norders +2 +3 +\S{22}\nsingle +1 +1 +\S{22}\n$`, succeed(t, "topic list", controller))

	altered := decode[topicDescription](t,
		succeed(t, "topic alter orders --partitions 3 --config segment.ms=9 --delete-config retention.ms --json", controller))
	assert.Len(t, altered.Partitions, 3)
	assert.Equal(t, map[string]string{"cleanup.policy": "compact,delete", "segment.ms": "9"}, altered.Configs)
	described := succeed(t, "topic describe orders", controller)
	assert.Regexp(t, `Config +segment.ms=9\n`, described)
	assert.Regexp(t, `\n2 +\d +0 +\d,\d,\d +\d,\d,\d +-\n$`, described)

	fail(t, "TOPIC_ALREADY_EXISTS", "topic create orders", broker)
	fail(t, "INVALID_TOPIC_EXCEPTION", "topic create", "no spaces", broker)
	fail(t, "INVALID_REPLICATION_FACTOR", "topic create x --replication-factor 4", broker)
	fail(t, "INVALID_PARTITIONS", "topic create x --partitions 0", broker)
	fail(t, "retention.ms", "topic create x --config retention.ms=soon", broker)
	fail(t, "--config takes KEY=VALUE", "topic create x --config retention.ms", broker)
	fail(t, `topics have no setting "nope"`, "topic alter orders --delete-config nope", broker)
	fail(t, "INVALID_PARTITIONS", "topic alter orders --partitions 1 --config segment.ms=10", broker)
	assert.Equal(t, described, succeed(t, "topic describe orders", controller), "half of a bad alter was made")

	assert.Equal(t, "Deleted topic orders.\n", succeed(t, "topic delete orders", broker))
	for _, verb := range []string{"describe orders", "delete orders", "alter orders --partitions 9"} {
		fail(t, "UNKNOWN_TOPIC_OR_PARTITION", "topic "+verb, broker)
	}
}

func TestQuorumStatus(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 1})
	leader, err := c.ActiveController()
	require.NoError(t, err)
	for _, n := range c.Nodes() {
		status := decode[report.Quorum](t, succeed(t, "quorum status --json", at(n)))
		assert.Equal(t, leader.ID(), status.Leader)
		require.Len(t, status.Nodes, 4)
		for i, described := range status.Nodes {
			assert.Equal(t, c.Nodes()[i].Address(), described.Address)
		}
		assert.Equal(t, "leader", status.Nodes[leader.ID()-1].Role)
		assert.Equal(t, "observer", status.Nodes[3].Role)
	}

	require.NoError(t, leader.Crash())
	require.NoError(t, c.Settle())
	assert.Regexp(t, leader.Address()+` +- +- +never`, succeed(t, "quorum status", "--bootstrap="+leader.Address()+","+c.Node(4).Address()))
	for _, n := range c.Controllers() {
		require.NoError(t, n.Crash())
	}
	fail(t, "is a majority of the controllers up?", "quorum status --timeout 500ms", at(c.Node(4)))
	assert.Contains(t, succeed(t, "image ls /cluster/brokers", at(c.Node(4))), c.Node(4).Address(), "the debugger needs no quorum")

	started := make(chan error)
	go func() { started <- c.Node(1).Start() }()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, stderr, _ := run(t, "quorum status --timeout 200ms", at(c.Node(1)))
		assert.Contains(collect, stderr, "node 1 has not caught up yet: it is waiting for the quorum to have a leader")
	}, time.Minute, time.Millisecond)
	require.NoError(t, c.Node(2).Start())
	require.NoError(t, <-started)
}

func TestImageIsTheSameLiveAndOnDiskOnEveryNode(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 3, Topics: []balsatest.Topic{{Name: "orders", Partitions: 2}}})
	want := succeed(t, "image dump /topics", at(c.Node(1)))
	require.Contains(t, want, "/topics/orders/1 partition=1 leader=")
	fingerprint := c.Node(1).Image().Fingerprint().String()
	for _, n := range c.Nodes() {
		for _, source := range []string{at(n), "--dir=" + n.Dir()} {
			assert.Equal(t, want, succeed(t, "image dump /topics", source))
			provenance := decode[map[string]any](t, succeed(t, "image cat provenance --json", source))
			assert.Equal(t, fingerprint, provenance["fingerprint"])
			assert.EqualValues(t, n.ID(), provenance["node"])
		}
	}

	n := c.Node(4)
	require.NoError(t, n.Crash())
	dir := "--dir=" + n.Dir()
	assert.Equal(t, want, succeed(t, "image dump /topics", dir))
	for _, verb := range []string{"ls", "cat", "tree", "dump"} {
		assert.Contains(t, succeed(t, "image "+verb+" /topics", dir), "orders")
		assert.True(t, json.Valid([]byte(succeed(t, "image "+verb+" --json", dir))), verb)
	}
	fail(t, `there is no "order" in /topics, which holds: orders`, "image cat /topics/order", dir)

	segments, err := filepath.Glob(filepath.Join(n.Dir(), "metadata/journal/*.log"))
	require.NoError(t, err)
	content, err := os.ReadFile(segments[0])
	require.NoError(t, err)
	content[len(content)-1]++
	require.NoError(t, os.WriteFile(segments[0], content, 0o600))
	stdout, stderr, status := run(t, "image ls /cluster/controllers", dir)
	assert.Zero(t, status)
	assert.Contains(t, stdout, c.Node(1).Address())
	assert.Contains(t, stderr, "showing the image before the damage")
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	port, err := freeport.Reserve()
	require.NoError(t, err)
	defer port.Release()
	nobody, empty, kafka := "--bootstrap="+port.Address(), t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(kafka, "meta.properties"), nil, 0o600))

	fail(t, "connection refused; is a node running", "topic list", nobody)
	fail(t, "connection refused", "image ls", nobody)
	fail(t, "--bootstrap takes HOST:PORT", "topic list --bootstrap localhost")
	fail(t, "--timeout is 0s", "topic list --timeout 0", nobody)
	fail(t, `has no command "creat"; it has create, list`, "topic creat x", nobody)
	fail(t, "Usage: balsa topic create NAME", "topic create", nobody)
	fail(t, "at least one of the flags", "topic alter x", nobody)
	fail(t, "not both", "image ls", nobody, "--dir", empty)
	fail(t, "give the data directory of a balsa node", "image ls --dir", empty)
	fail(t, "Apache Kafka's own data", "image ls --dir", kafka)
	fail(t, "Apache Kafka's own data", "dev --dir", kafka)
	fail(t, "--brokers is 0", "dev --brokers 0 --dir", empty)
	fail(t, "--port is 65500", "dev --port 65500 --dir", empty)
	fail(t, "has no entry 2@HOST:PORT", "controller --id 2 --quorum 1@"+port.Address()+" --dir", empty)
	fail(t, "--listen HOST:PORT is required", "broker --id 2 --quorum 1@"+port.Address()+" --dir", empty)
	broker := "broker --id 2 --quorum 1@" + port.Address() + " --listen "
	fail(t, "--listen takes HOST:PORT", broker+"9092 --dir", empty)
	fail(t, "give --advertise HOST:PORT", broker+"0.0.0.0:9092 --dir", empty)
	fail(t, "(--quorum)", "broker --id 2 --quorum nonsense --listen "+port.Address()+" --dir", empty)
	fail(t, "is no backup", "image ls --dir", filepath.Join(kafka, "meta.properties"))
	fail(t, "missing.properties", "server", filepath.Join(empty, "missing.properties"))
	left, err := os.ReadDir(empty)
	require.NoError(t, err)
	assert.Empty(t, left)
}
