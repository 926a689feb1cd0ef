package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
)

func TestTheUnitIsValid(t *testing.T) {
	s := inDeploy(t)
	// systemd wants the program to exist, and tells of a key that it ignores only in its output.
	unit := filepath.Join(t.TempDir(), "balsa.service")
	require.NoError(t, os.WriteFile(unit, []byte(strings.Replace(read(t, s.Dir, "balsa.service"), "=/usr/local/bin/balsa ", "=/bin/true ", 1)), 0o600))
	assert.Empty(t, s.Run("systemd-analyze verify '"+unit+"'"))
}

// testUnit runs the unit's command on the image's files, of which it can write only what systemd would let it.
func testUnit(t *testing.T, s *site) {
	unit := map[string][]string{}
	for line := range strings.Lines(read(t, procs.Repository, "deploy/balsa.service")) {
		if key, value, found := strings.Cut(line, "="); found {
			unit[key] = append(unit[key], strings.Fields(value)...)
		}
	}
	require.Equal(t, []string{"strict"}, unit["ProtectSystem"])
	c := s.add("host", unit["Environment"]...)
	c.writable = []string{"/etc/balsa", "/var/lib/" + unit["StateDirectory"][0]}
	for _, name := range unit["RuntimeDirectory"] {
		c.writable = append(c.writable, "/run/"+name)
	}
	for _, path := range c.writable {
		require.NoError(t, os.MkdirAll(filepath.Join(s.image.root, path), 0o755))
		require.NoError(t, os.MkdirAll(filepath.Join(c.dir, path), 0o700))
		require.NoError(t, os.Chown(filepath.Join(c.dir, path), 1000, 1000))
	}
	c.mountedTmp = unit["PrivateTmp"] != nil
	start := func(more string) *procs.Process {
		c.put("/etc/balsa/server.properties", `process.roles=broker,controller
			node.id=1
			controller.quorum.voters=1@localhost:9093
			controller.listener.names=CONTROLLER
			listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
			`+more, 0o644)
		return procs.Spawn(t, c.command(unit["ExecStart"]...))
	}

	// Data in /tmp would not last. The second is in Kafka's sample settings.
	for setting, dir := range map[string]string{"": "/tmp/kafka-logs", "log.dirs=/tmp/kraft-combined-logs": "/tmp/kraft-combined-logs"} {
		node := start(setting)
		manual.AwaitOutput(t, node, dir+": read-only file system")
		assert.Error(t, node.Wait())
	}

	// Handlers and connectors have their sockets in a temporary folder.
	c.run("mktemp -d")
	node := start("log.dirs=/var/lib/balsa/data")
	manual.AwaitOutput(t, node, ready)
	c.run("balsa topic create orders && echo kept | balsa produce orders")
	node.Terminate()
	manual.AwaitOutput(t, start("log.dir=/var/lib/balsa/data"), ready)
	assert.Equal(t, "kept\n", c.run("balsa consume orders"))
}
