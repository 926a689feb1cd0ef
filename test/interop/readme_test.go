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
	"github.com/balsa/balsa/test/internal/procs"
)

var copyName = rand.Uint64()

// shell runs lines in a fresh copy of the repository.
type shell struct {
	t   *testing.T
	dir string
	// variables are the assignments so far.
	variables string
}

// newShell puts each copy where the last was, so that Go compiles it only once.
func newShell(t *testing.T) *shell {
	s := &shell{t: t, dir: filepath.Join(os.TempDir(), fmt.Sprint("balsa-copy-", copyName))}
	require.NoError(t, os.Mkdir(s.dir, 0o700))
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(s.dir)) })
	copyTracked := exec.Command("bash", "-c", `git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$0"`, s.dir)
	copyTracked.Dir = procs.Repository
	output, err := copyTracked.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return s
}

// commands returns the lines of the shell blocks under a heading, up to the next heading.
func (s *shell) commands(file, heading string) (lines []string) {
	text, err := os.ReadFile(filepath.Join(s.dir, file))
	require.NoError(s.t, err)
	_, section, found := strings.Cut("\n"+string(text), "\n"+heading+"\n")
	require.True(s.t, found, "%s has no heading %q", file, heading)
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
		for line := range strings.Lines(block[1]) {
			line, _, _ = strings.Cut(line, " #")
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	require.NotEmpty(s.t, lines)
	return lines
}

func (s *shell) command(line string) *exec.Cmd {
	command := exec.Command("bash", "-c", s.variables+line)
	command.Dir = s.dir
	return command
}

func (s *shell) try(line string) (string, error) {
	output, err := s.command(line).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", line, err, output)
	}
	return string(output), err
}

func (s *shell) run(line string) string {
	s.t.Helper()
	if regexp.MustCompile(`^\w+=\S+$`).MatchString(line) {
		s.variables += line + "\n"
		return ""
	}
	output, err := s.try(line)
	require.NoError(s.t, err)
	return output
}

func (s *shell) spawn(line string) *procs.Process {
	return procs.Spawn(s.t, s.command("exec "+strings.TrimSuffix(line, "&")))
}

func awaitOutput(t *testing.T, p *procs.Process, text string) {
	t.Helper()
	procs.Eventually(t, func() error {
		running := p.Running()
		if strings.Contains(p.Output(), text) {
			return nil
		}
		require.True(t, running, "it exited without printing %q", text)
		return fmt.Errorf("it has not printed %q", text)
	})
}

var addresses = []string{"localhost:9192", "localhost:9193", "localhost:9194", "localhost:9092", "localhost:9093", "localhost:9094"}

// takeTour runs the README's commands, and looks at what its two consumers print.
func (s *shell) takeTour(tour []string) {
	s.t.Helper()
	printed := map[string][]string{}
	for _, line := range tour {
		printed[line] = lines(s.run(line))
	}
	assert.Equal(s.t, []string{"hello from balsa"}, printed["./balsa consume orders"])
	assert.Subset(s.t, printed["kcat -C -b localhost:9092 -t orders -e"], []string{"hello from balsa", "hello from kcat"})
	assert.ElementsMatch(s.t, []string{"hello from balsa", "hello from kcat"}, lines(s.run("./balsa consume orders")))
}

// wantOrdersEverywhere looks at the README's topic with kcat, and on every node.
func (s *shell) wantOrdersEverywhere() {
	s.t.Helper()
	listing := s.run("kcat -L -b localhost:9092")
	assert.Contains(s.t, listing, " 3 brokers:")
	assert.Contains(s.t, listing, `topic "orders" with 6 partitions:`)
	assert.Len(s.t, regexp.MustCompile(`leader [456], replicas: \d,\d,\d, isrs: \d,\d,\d\n`).FindAllString(listing, -1), 6)
	for _, address := range addresses {
		procs.Eventually(s.t, func() error {
			_, err := s.try("./balsa image cat /topics/orders/5 --bootstrap " + address)
			return err
		})
	}
}

func TestTheFirstScreenAndGettingStarted(t *testing.T) {
	s := newShell(t)
	require.Equal(t, []string{"go run ./cmd/balsa dev", "go test ./..."}, s.commands("README.md", "# balsa"))
	tour := s.commands("README.md", "## Look around")
	s.run(tour[0]) // builds, so that the next line is quick
	dev := s.spawn("go run ./cmd/balsa dev")
	awaitOutput(t, dev, "The cluster is ready")
	s.takeTour(tour[1:])
	s.wantOrdersEverywhere()
	assert.Equal(t, 3, strings.Count(s.run("./balsa quorum status"), "observer"))

	// One broker can leave without the rest.
	response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: 6}).RequestWith(t.Context(), kafkatest.Dial(t, "localhost:9092"))
	require.NoError(t, err)
	require.Zero(t, response.ErrorCode)
	awaitOutput(t, dev, "the other nodes go on")
	s.run("./balsa topic create later")

	data := filepath.Dir(regexp.MustCompile(`\S+controller-1`).FindString(dev.Output()))
	require.DirExists(t, data)
	dev.Signal(syscall.SIGINT)
	_ = dev.Wait() // "go run" reports the signal, whatever its child does
	assert.NoDirExists(t, data)

	// The manual's walk keeps its data, which a second start finds.
	start := s.commands("docs/getting-started.md", "## Start a cluster")
	s.run(start[0])
	dev = s.spawn(start[1])
	awaitOutput(t, dev, "The cluster is ready")
	for _, heading := range []string{"## Make a topic", "## Write and read records", "## Look at the metadata"} {
		for _, line := range s.commands("docs/getting-started.md", heading) {
			s.run(line)
		}
	}
	dev.Terminate()
	for _, line := range s.commands("docs/getting-started.md", "## Stop, and look again") {
		assert.Contains(t, s.run(line), "orders")
	}
	_, err = s.try(start[1] + " --controllers 1")
	require.ErrorContains(t, err, "give --controllers 3")
	dev = s.spawn(start[1])
	awaitOutput(t, dev, "The cluster is ready")
	assert.ElementsMatch(t, []string{"3 pears", "1 melon", "2 plums"}, lines(s.run("./balsa consume orders")))
	dev.Terminate()
}

func TestSixProcessesInAnyOrder(t *testing.T) {
	clone := newShell(t)
	tour := clone.commands("README.md", "## Look around")
	clone.run(tour[0])
	for _, order := range [][]int{{0, 1, 2, 3, 4, 5}, {5, 4, 3, 2, 1, 0}, rand.Perm(6)} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			s := &shell{t: t, dir: clone.dir}
			s.run("rm -rf data")
			var starts []string
			for _, line := range s.commands("README.md", "## Six separate processes") {
				if strings.HasSuffix(line, "&") {
					starts = append(starts, line)
				} else {
					s.run(line)
				}
			}
			require.Len(t, starts, 6)

			// Each is running before the next begins: it is ready, or says whom it awaits.
			nodes := make([]*procs.Process, 6)
			for _, i := range order {
				nodes[i] = s.spawn(starts[i])
				awaitOutput(t, nodes[i], "msg=")
			}
			for _, n := range nodes {
				awaitOutput(t, n, " is ready")
			}
			s.takeTour(tour[1:])
			s.wantOrdersEverywhere()

			for i := 5; i >= 0; i-- {
				nodes[i].Terminate()
				assert.Contains(t, s.run(fmt.Sprint("./balsa image ls /topics --dir data/", i+1)), "orders")
			}
		})
	}
}

func TestAServerWithNoFileAndNoVoterIDs(t *testing.T) {
	server := procs.Spawn(t, exec.Command("env", "KAFKA_BALSA_HTTP_LISTENER=localhost:9292", procs.Build(t), "server",
		"--override", "process.roles=broker,controller", "--override", "node.id=1", "--override", "log.dirs="+t.TempDir(),
		"--override", "listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
		"--override", "controller.listener.names=CONTROLLER", "--override", "controller.quorum.bootstrap.servers=localhost:9093"))
	awaitOutput(t, server, "Transitioning from RECOVERY to RUNNING")
	listing, err := exec.Command("kcat", "-L", "-b", "localhost:9092").CombinedOutput()
	require.NoError(t, err, "%s", listing)
	assert.Contains(t, string(listing), "broker 1 at localhost:9092")
	server.Terminate()
}
