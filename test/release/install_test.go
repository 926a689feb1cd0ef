package release

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
)

// newcomer returns a shell in an empty home, with Go's default settings but this machine's caches.
func newcomer(t *testing.T) *manual.Shell {
	s := &manual.Shell{T: t, Dir: t.TempDir()}
	s.Export("HOME="+s.Dir, "GOENV=off", "GOFLAGS=", "GOPATH=", "GOBIN=", "GOCACHE="+goEnv(t, "GOCACHE"), "GOMODCACHE="+goEnv(t, "GOMODCACHE"),
		"PATH="+strings.Join([]string{s.Dir + "/go/bin", s.Dir + "/.local/bin", goEnv(t, "GOROOT") + "/bin", os.Getenv("PATH")}, ":"))
	// With telemetry on, the go command leaves a process that writes to the home while that is being removed.
	s.Run("go telemetry off")
	return s
}

type version struct {
	Version, Commit string
	Modified        *bool
}

func wantVersion(s *manual.Shell, want version) {
	s.T.Helper()
	require.True(s.T, strings.HasPrefix(s.Run("command -v balsa"), s.Dir), "it is not the program that was installed")
	var got version
	require.NoError(s.T, json.Unmarshal([]byte(s.Run("balsa version --json")), &got))
	assert.Equal(s.T, want, got)
	assert.Equal(s.T, "balsa version "+want.Version+"\n", s.Run("balsa --version"))
	printed, _ := s.Follow("install.md", "## Which version is this")
	assert.Contains(s.T, printed, "balsa version "+want.Version+"\n")
	assert.Contains(s.T, printed, want.Commit)
}

func head(s *manual.Shell) string { return strings.TrimSpace(s.Run("git rev-parse HEAD")) }

func runThreeNodes(s *manual.Shell) {
	_, nodes := s.Follow("install.md", "## Start three nodes")
	require.Len(s.T, nodes, 3)
	for _, n := range nodes {
		manual.AwaitOutput(s.T, n, "the broker is ready")
	}
	printed, _ := s.Follow("install.md", "## Use them")
	assert.Contains(s.T, printed, "6 partitions, 3 replicas each")
	assert.Contains(s.T, printed, "\nhello from three nodes\n")

	nodes[0].Terminate()
	s.Run("echo and two | balsa produce orders --bootstrap localhost:9093")
	assert.ElementsMatch(s.T, []string{"hello from three nodes", "and two", ""}, strings.Split(s.Run("balsa consume orders --bootstrap localhost:9094"), "\n"))
	nodes[1].Terminate()
	nodes[2].Terminate()
}

func TestInstallingFromAClone(t *testing.T) {
	origin, s := repository(t), newcomer(t)
	s.Export("REPOSITORY=file://" + origin.Dir)
	s.Follow("install.md", "## From a clone")
	wantVersion(s, version{tag, head(origin), new(false)})
	runThreeNodes(s)

	s.Run("echo >> balsa/README.md && go -C balsa install ./cmd/balsa")
	wantVersion(s, version{tag + "+dirty", head(origin), new(true)})
}

func TestInstallingFromAModuleProxy(t *testing.T) {
	s := newcomer(t)
	s.Export(procs.Release(t)...)
	served := strings.TrimSpace(s.Run("go list -m -f '{{.Version}}' " + procs.Module + "@latest"))
	s.Export("VERSION=" + served)
	s.Follow("install.md", "## From a module proxy")
	wantVersion(s, version{Version: served})
	runThreeNodes(s)
}

func TestInstallingFromAnArchive(t *testing.T) {
	origin, s := repository(t), newcomer(t)
	origin.Run("make dist TARGETS=linux/amd64")
	s.Run("cp '" + origin.Dir + "'/dist/* .")
	s.Follow("install.md", "## From an archive")
	wantVersion(s, version{tag, head(origin), new(false)})
	runThreeNodes(s)
}
