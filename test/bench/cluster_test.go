package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
)

const (
	clusterID = "YmVuY2htYXJrLWNsdXN0ZQ"
	// patience bounds every wait. Kafka needs most of a minute for some.
	patience = 5 * time.Minute
)

// system is a way to run a node from a properties file.
type system struct {
	server func(properties string) *exec.Cmd
	// format, if set, must run before a node's first start.
	format func(properties string) *exec.Cmd
}

func balsaSystem(tb testing.TB) system {
	binary := procs.Build(tb)
	return system{server: func(properties string) *exec.Cmd { return exec.Command(binary, "server", properties) }}
}

func kafkaSystem(tb testing.TB) system {
	require.NoError(tb, kafka.Fetch())
	return system{server: kafka.Server, format: func(properties string) *exec.Cmd {
		return kafka.Java("kafka.tools.StorageTool", "format", "-t", clusterID, "-c", properties)
	}}
}

// cluster is controllers 1 to 3 and brokers 4 to 6, each a process on loopback.
type cluster struct {
	tb     testing.TB
	system system
	dir    string
	nodes  []*node
}

type node struct {
	*procs.Process
	id         int32
	address    string
	properties string
	client     *kafkatest.Admin
}

// layOut writes the properties files, with what else each node should have, and formats the nodes.
func layOut(tb testing.TB, s system, more func(*node) string) *cluster {
	c := &cluster{tb: tb, system: s, dir: tb.TempDir()}
	var voters []string
	for id := int32(1); id <= 6; id++ {
		n := &node{id: id, address: reserve(tb), properties: filepath.Join(c.dir, fmt.Sprint(id, ".properties"))}
		n.client = dial(tb, n.address)
		if c.nodes = append(c.nodes, n); id <= 3 {
			voters = append(voters, fmt.Sprintf("%d@%s", id, n.address))
		}
	}
	for _, n := range c.nodes {
		role, listener := "broker", "PLAINTEXT"
		if n.id <= 3 {
			role, listener = "controller", "CONTROLLER"
		}
		text := fmt.Sprintf(`process.roles=%s
node.id=%d
controller.quorum.voters=%s
controller.listener.names=CONTROLLER
listeners=%s://%s
log.dirs=%s
default.replication.factor=3
min.insync.replicas=2
%s
`, role, n.id, strings.Join(voters, ","), listener, n.address, filepath.Join(c.dir, fmt.Sprint(n.id)), more(n))
		require.NoError(tb, os.WriteFile(n.properties, []byte(text), 0o600))
		if s.format != nil {
			output, err := s.format(n.properties).CombinedOutput()
			require.NoError(tb, err, "%s", output)
		}
	}
	return c
}

func reserve(tb testing.TB) string {
	port, err := freeport.Reserve()
	require.NoError(tb, err)
	tb.Cleanup(port.Release)
	return port.Address()
}

func dial(tb testing.TB, address string) *kafkatest.Admin {
	client := kafkatest.Dial(tb, address)
	client.Timeout = patience
	return client
}

// start starts nodes, and does not wait.
func (c *cluster) start(nodes ...*node) {
	for _, n := range nodes {
		n.Process = procs.Spawn(c.tb, c.system.server(n.properties))
	}
}

// discard ends the cluster and frees its disk, so that the next has the machine to itself.
func (c *cluster) discard() {
	for _, n := range c.nodes {
		n.Kill()
	}
	require.NoError(c.tb, os.RemoveAll(c.dir))
	syscall.Sync()
}

func (c *cluster) brokers(except ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes[3:]), func(n *node) bool { return slices.Contains(except, n) })
}

// until repeats a check until it succeeds, and returns the time since began. It pauses for a hundredth of
// that time, and at least a millisecond, so that polling costs a slow system no more than a fast one.
func (c *cluster) until(began time.Time, check func() error) time.Duration {
	c.tb.Helper()
	for {
		err, elapsed := check(), time.Since(began)
		if err == nil || elapsed > patience {
			require.NoError(c.tb, err)
			return elapsed
		}
		time.Sleep(max(time.Millisecond, elapsed/100))
	}
}

// usage returns the memory of all six processes after a while, in bytes, and their load meanwhile, in cores.
func (c *cluster) usage(window time.Duration) (resident, cores float64) {
	before, began := c.cpu(), time.Now()
	time.Sleep(window)
	cores = (c.cpu() - before).Seconds() / time.Since(began).Seconds()
	for _, n := range c.nodes {
		resident += float64(n.Resident())
	}
	return resident, cores
}

// cpu returns what all six processes have used so far.
func (c *cluster) cpu() (used time.Duration) {
	for _, n := range c.nodes {
		used += n.CPU()
	}
	return used
}
