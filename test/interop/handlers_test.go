package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
)

// fetchExampleModules gets what "go mod tidy" needs for a handler, which is more than a build does.
func fetchExampleModules() error {
	if output, err := exec.Command("go", "-C", filepath.Join(procs.Repository, "examples/http"), "mod", "tidy", "-diff").CombinedOutput(); err != nil {
		return fmt.Errorf("downloading the example's modules: %w: %s", err, output)
	}
	return nil
}

// outsider returns a shell in an empty folder, which has the balsa command, and gets balsa's module as a stranger would.
func outsider(t *testing.T) *manual.Shell {
	s := &manual.Shell{T: t, Dir: t.TempDir()}
	s.Export(append(procs.Release(t), "PATH="+filepath.Dir(procs.Build(t))+":"+os.Getenv("PATH"))...)
	return s
}

func TestTheGuideLeadsToARunningHandler(t *testing.T) {
	s := outsider(t)
	printed, running := s.Follow("handlers.md", "## Write a handler")
	assert.Contains(t, printed, "stored at 0\nhello\n")
	assert.Contains(t, printed, "PASS\nok  \texample.com/lines")
	assert.Contains(t, s.Run("balsa image cat /cluster/brokers/4"), "localhost:7070")
	assert.NotContains(t, running[0].Output(), "WARN")
	running[0].Terminate()
}

// handlerProcess returns the id of the last that a broker has started.
func handlerProcess(t *testing.T, broker *procs.Process, count int) (pid int) {
	procs.Eventually(t, func() (err error) {
		starts := regexp.MustCompile(`the handler is running.* pid=(\d+)`).FindAllStringSubmatch(broker.Output(), -1)
		if len(starts) != count {
			return fmt.Errorf("it has started %d", len(starts))
		}
		pid, err = strconv.Atoi(starts[count-1][1])
		return err
	})
	return pid
}

func TestTheExampleHandlerBuiltOutside(t *testing.T) {
	s := outsider(t)
	s.Run(fmt.Sprintf("cp %q/examples/http/{*.go,http.yaml} . && go mod init example.com/http && go mod tidy", procs.Repository))
	assert.Contains(t, s.Run("go list -m "+procs.Module), procs.Module+" v0.0.")
	assert.Contains(t, s.Run("! go run ."), "This is a protocol handler for balsa")

	printed, running := s.Follow("handlers.md", "## The HTTP handler")
	assert.Contains(t, printed, `{"offset":0,"partition":0}`)
	manual.AwaitOutput(t, running[1], `"value":"two coffees"`)
	running[0].Terminate()
	require.NoError(t, running[1].Wait(), "the stream ends in good order")

	// Now with TLS, users and ACLs.
	s.Run("echo 'SCRAM-SHA-256=[name=alice,password=secret]\nSCRAM-SHA-256=[name=bob,password=secret]' > users")
	s.Run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem && cat cert.pem >> key.pem")
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "server.properties"), []byte(`process.roles=broker,controller
		node.id=1
		log.dirs=data
		controller.quorum.voters=1@localhost:9093
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
		listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,HTTP:SSL
		ssl.keystore.type=PEM
		ssl.keystore.location=key.pem
		authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
		super.users=User:ANONYMOUS
		balsa.initial.users.file=users
		balsa.protocols=kafka,http
		balsa.protocols.dir=protocols`), 0o600))
	broker := s.Spawn("balsa server server.properties")
	manual.AwaitOutput(t, broker, "the broker is ready")
	s.Run("balsa topic create orders && balsa acl allow alice read,write --topic orders")
	const curl = "curl -sN --cacert cert.pem -w '%{http_code}' https://localhost:8080/topics/orders "
	for arguments, want := range map[string]string{
		"-u alice:secret -d one": "200", "-u bob:secret -d two": "403", "-u bob:secret": "403", "-u alice:wrong -d three": "401", "-d four": "401",
	} {
		assert.Regexp(t, want+"$", s.Run(curl+arguments), arguments)
	}

	// A client that goes on from its last id misses nothing of what came while the handler was dead.
	stream := s.Spawn(curl + "-u alice:secret")
	manual.AwaitOutput(t, stream, ":1\n")
	lastID := regexp.MustCompile(`\w{32}:1`).FindString(stream.Output())
	require.NoError(t, syscall.Kill(handlerProcess(t, broker, 1), syscall.SIGKILL))
	require.Error(t, stream.Wait())
	s.Run("echo five | kcat -P -b localhost:9092 -t orders")
	second := handlerProcess(t, broker, 2)
	assert.Contains(t, s.Run(curl+"-u alice:secret -d six"), `"offset":2`)
	stream = s.Spawn(curl + "-u alice:secret -H 'Last-Event-ID: " + lastID + "'")
	manual.AwaitOutput(t, stream, `"value":"six"`)
	assert.Equal(t, []string{`"value":"five"`, `"value":"six"`}, regexp.MustCompile(`"value":"\w+"`).FindAllString(stream.Output(), -1))
	assert.Equal(t, []string{"one", "five", "six"}, lines(s.Run("kcat -C -b localhost:9092 -t orders -e -q")))

	broker.Kill()
	procs.Eventually(t, func() error {
		if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", second)); err == nil && !strings.Contains(string(status), ") Z ") {
			return fmt.Errorf("the handler has outlived its broker: %s", status)
		}
		return nil
	})
}
