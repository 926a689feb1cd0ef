package cli

import (
	"context"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/freeport"
)

// startController runs "balsa controller" at a new address, beside node 1, and returns it as ID@HOST:PORT.
func startController(t *testing.T, c *balsatest.Cluster, id int, dir string) (entry string, stop func()) {
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	entry = fmt.Sprintf("%d@%s", id, port.Address())
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		assert.Zero(t, Main(ctx, []string{"controller", "--id", fmt.Sprint(id), "--dir", dir, "--quorum", "1@" + c.Node(1).Address() + "," + entry},
			io.Discard, t.Output()))
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return entry, stop
}

func TestChangingTheQuorum(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 1})
	controller, broker, dir := at(c.Node(1)), at(c.Node(4)), t.TempDir()

	seventh, stop := startController(t, c, 7, dir)
	assert.Regexp(t, `^Added controller 7.\n\nNODE +ROLE +ADDRESS +DIRECTORY\n(\d +(leader|follower) +\S+ +\S{22}\n){4}$`, succeed(t, "quorum add", seventh, broker))
	fail(t, "controller 7 is a voter already", "quorum add", seventh, controller)
	stdout, _, _ := run(t, "doctor", broker) // the newcomer may not be ready yet
	assert.Contains(t, stdout, "note: the quorum has 4 voters")

	stop()
	seventh, _ = startController(t, c, 7, dir)
	moved := decode[changedQuorum](t, succeed(t, "quorum set-address --json", seventh, controller))
	assert.Equal(t, seventh, fmt.Sprintf("%d@%s", moved.Members[3].ID, moved.Members[3].Address))

	assert.Regexp(t, `^Controller 7 leads.\n(?s:.*)\n7 +leader `, succeed(t, "quorum transfer 7", broker))
	assert.NotEqual(t, int32(7), decode[changedQuorum](t, succeed(t, "quorum transfer --json", controller)).Leader)

	eighth, _ := startController(t, c, 8, t.TempDir())
	assert.Contains(t, succeed(t, "quorum replace 7", eighth, broker), "Replaced controller 7 with "+eighth)
	assert.Contains(t, succeed(t, "image why /cluster/controllers/7", broker), "replaced controller 7 with controller 8")
	assert.Contains(t, succeed(t, "quorum remove 8", broker), "Removed controller 8.")
	assert.Regexp(t, `deleted: removed controller 8 from the quorum .*client "balsa"`, succeed(t, "image why /cluster/controllers/8", broker))
	assert.Contains(t, succeed(t, "doctor", broker), "Checked 4 nodes")
	succeed(t, "image verify", broker)

	require.NoError(t, c.Node(3).Crash())
	fail(t, "removing controller 2 would lose the majority: it takes 2 of the 2 voters that would be left, and controller 3 is down",
		"quorum remove 2", broker)
	fail(t, "controller 8 is not a member of the quorum", "quorum remove 8", broker)
}

func TestQuorumArguments(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"add 7", "add localhost:9195", "add 7@localhost", "add 7@:9195", "set-address 7@localhost:0", "replace 1 2"} {
		fail(t, "is written ID@HOST:PORT", "quorum "+line)
	}
	for _, line := range []string{"add x@localhost:9195", "remove 1@localhost:9195", "transfer 2147483648", "replace one 7@localhost:9195"} {
		fail(t, "a controller's id is a whole number", "quorum "+line)
	}
}
