package interop

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
)

var copyName = rand.Uint64()

// newShell puts each copy where the last was, so that Go compiles it only once.
func newShell(t *testing.T) *manual.Shell {
	s := &manual.Shell{T: t, Dir: filepath.Join(os.TempDir(), fmt.Sprint("balsa-copy-", copyName))}
	require.NoError(t, os.Mkdir(s.Dir, 0o700))
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(s.Dir)) })
	manual.CopyRepository(t, s.Dir)
	return s
}

var addresses = []string{"localhost:9192", "localhost:9193", "localhost:9194", "localhost:9092", "localhost:9093", "localhost:9094"}

// takeTour runs the README's commands, and looks at what its two consumers print.
func takeTour(s *manual.Shell, tour []string) {
	s.T.Helper()
	printed := map[string][]string{}
	for _, line := range tour {
		printed[line] = lines(s.Run(line))
	}
	assert.Equal(s.T, []string{"hello from balsa"}, printed["./balsa consume orders"])
	assert.Subset(s.T, printed["kcat -C -b localhost:9092 -t orders -e"], []string{"hello from balsa", "hello from kcat"})
	assert.ElementsMatch(s.T, []string{"hello from balsa", "hello from kcat"}, lines(s.Run("./balsa consume orders")))
}

// wantOrdersEverywhere looks at the README's topic with kcat, and on every node.
func wantOrdersEverywhere(s *manual.Shell) {
	s.T.Helper()
	listing := s.Run("kcat -L -b localhost:9092")
	assert.Contains(s.T, listing, " 3 brokers:")
	assert.Contains(s.T, listing, `topic "orders" with 6 partitions:`)
	assert.Len(s.T, regexp.MustCompile(`leader [456], replicas: \d,\d,\d, isrs: \d,\d,\d\n`).FindAllString(listing, -1), 6)
	for _, address := range addresses {
		procs.Eventually(s.T, func() error {
			_, err := s.Try("./balsa image cat /topics/orders/5 --bootstrap " + address)
			return err
		})
	}
}

// startSix types the README's six processes into a terminal, and waits for them.
func startSix(s *manual.Shell) *manual.Terminal {
	terminal := s.Open()
	for _, line := range s.Commands("README.md", "## Six separate processes") {
		terminal.Type(line)
	}
	procs.Eventually(s.T, func() error {
		if ready := strings.Count(terminal.Output(), " is ready"); ready < 6 {
			return fmt.Errorf("%d nodes are ready", ready)
		}
		return nil
	})
	return terminal
}

func TestEveryCommandOfTheREADME(t *testing.T) {
	s := newShell(t)
	s.Variables = "PATH=$PWD:$PATH\n"
	require.Equal(t, []string{"go run ./cmd/balsa dev", "go test ./..."}, s.Commands("README.md", "# balsa"))
	tour := s.Commands("README.md", "## Look around")
	s.Run(tour[0]) // builds, so that the next line is quick
	dev := s.Spawn("go run ./cmd/balsa dev")
	manual.AwaitOutput(t, dev, "The cluster is ready")
	takeTour(s, tour[1:])
	wantOrdersEverywhere(s)
	assert.Equal(t, 3, strings.Count(s.Run("./balsa quorum status"), "observer"))

	// One broker can leave without the rest.
	response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: 6}).RequestWith(t.Context(), kafkatest.Dial(t, "localhost:9092"))
	require.NoError(t, err)
	require.Zero(t, response.ErrorCode)
	manual.AwaitOutput(t, dev, "the other nodes go on")
	s.Run("./balsa topic create later")

	data := filepath.Dir(regexp.MustCompile(`\S+controller-1`).FindString(dev.Output()))
	require.DirExists(t, data)
	dev.Signal(syscall.SIGINT)
	_ = dev.Wait() // "go run" reports the signal, whatever its child does
	assert.NoDirExists(t, data)

	terminal := startSix(s)
	terminal.Type("kill $(jobs -p)")
	terminal.Type("wait")
	assert.Equal(t, 6, strings.Count(terminal.Output(), "msg=stopped"))

	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "server.properties"), []byte(`process.roles=broker,controller
		node.id=1
		controller.quorum.bootstrap.servers=localhost:9093
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
		log.dirs=data/alone`), 0o600))
	assert.Contains(t, s.Run("balsa config check server.properties"), "data/alone")
	server := s.Spawn("balsa server server.properties")
	manual.AwaitOutput(t, server, "the broker is ready")
	server.Terminate()

	// .ci/run runs the one that is excused.
	s.WantAllRun("README.md", "go test ./...")
	assert.Contains(t, s.Run("cat .ci/run"), " go test ./...\n")
}

func TestEveryCommandOfGettingStarted(t *testing.T) {
	s := newShell(t)
	s.Variables = "PATH=$PWD:$PATH\n"
	start := s.Commands("docs/getting-started.md", "## Start a cluster")
	s.Run(start[0])
	dev := s.Spawn(start[1])
	manual.AwaitOutput(t, dev, "The cluster is ready")
	for _, heading := range []string{"## Make a topic", "## Write and read records", "## Look at the metadata"} {
		for _, line := range s.Commands("docs/getting-started.md", heading) {
			s.Run(line)
		}
	}
	dev.Terminate()
	for _, line := range s.Commands("docs/getting-started.md", "## Stop, and look again") {
		assert.Contains(t, s.Run(line), "orders")
	}

	// A second start finds the data.
	_, err := s.Try(start[1] + " --controllers 1")
	require.ErrorContains(t, err, "give --controllers 3")
	dev = s.Spawn(start[1])
	manual.AwaitOutput(t, dev, "The cluster is ready")
	assert.ElementsMatch(t, []string{"3 pears", "1 melon", "2 plums"}, lines(s.Run("./balsa consume orders")))
	dev.Terminate()

	terminal := startSix(s)
	for _, line := range s.Commands("docs/getting-started.md", "## See a failover") {
		terminal.Type(line)
	}
	procs.Eventually(t, func() error {
		described := s.Run("./balsa topic describe orders")
		if len(regexp.MustCompile(`(?m)^\d +[45] +\d+ +\S+ +[45],[45] +6$`).FindAllString(described, -1)) != 3 {
			return fmt.Errorf("broker 6 is not offline and out of each ISR:\n%s", described)
		}
		return nil
	})
	terminal.Type("kill $(jobs -p)")
	terminal.Type("wait")
	s.WantAllRun("docs/getting-started.md")
}

func TestSixProcessesInAnyOrder(t *testing.T) {
	clone := newShell(t)
	tour := clone.Commands("README.md", "## Look around")
	clone.Run(tour[0])
	for _, order := range [][]int{{0, 1, 2, 3, 4, 5}, {5, 4, 3, 2, 1, 0}, rand.Perm(6)} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			s := &manual.Shell{T: t, Dir: clone.Dir}
			s.Run("rm -rf data")
			var starts []string
			for _, line := range s.Commands("README.md", "## Six separate processes") {
				if strings.HasSuffix(line, "&") {
					starts = append(starts, line)
				} else {
					s.Run(line)
				}
			}
			require.Len(t, starts, 6)

			// Each is running before the next begins: it is ready, or says whom it awaits.
			nodes := make([]*procs.Process, 6)
			for _, i := range order {
				nodes[i] = s.Spawn(starts[i])
				manual.AwaitOutput(t, nodes[i], "msg=")
			}
			for _, n := range nodes {
				manual.AwaitOutput(t, n, " is ready")
			}
			takeTour(s, tour[1:])
			wantOrdersEverywhere(s)

			for i := 5; i >= 0; i-- {
				nodes[i].Terminate()
				assert.Contains(t, s.Run(fmt.Sprint("./balsa image ls /topics --dir data/", i+1)), "orders")
			}
		})
	}
}

func TestAServerWithNoFileAndNoVoterIDs(t *testing.T) {
	server := procs.Spawn(t, exec.Command("env", "KAFKA_BALSA_HTTP_LISTENER=localhost:9292", procs.Build(t), "server",
		"--override", "process.roles=broker,controller", "--override", "node.id=1", "--override", "log.dirs="+t.TempDir(),
		"--override", "listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
		"--override", "controller.listener.names=CONTROLLER", "--override", "controller.quorum.bootstrap.servers=localhost:9093"))
	manual.AwaitOutput(t, server, "Transitioning from RECOVERY to RUNNING")
	listing, err := exec.Command("kcat", "-L", "-b", "localhost:9092").CombinedOutput()
	require.NoError(t, err, "%s", listing)
	assert.Contains(t, string(listing), "broker 1 at localhost:9092")
	server.Terminate()
}
