// Package release tests what is shipped: the archives, each way of installing, and the files in deploy/.
//
// TestInstalling* need only Go, git and make. The others need root, and what .ci/install-release-tools installs.
package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/netns"
	"github.com/balsa/balsa/test/internal/procs"
)

// TestMain runs the tests where the manual's ports are free.
func TestMain(m *testing.M) {
	netns.Main(m, func() error {
		if output, err := exec.Command("go", "-C", procs.Repository, "mod", "download").CombinedOutput(); err != nil {
			return fmt.Errorf("downloading balsa's modules: %w: %s", err, output)
		}
		return nil
	})
}

// tag is that of the commit which [repository] makes.
const tag = "v0.7.3"

// repository returns a shell in a new git repository, whose one commit has the files as they are now.
func repository(t *testing.T) *manual.Shell {
	s := &manual.Shell{T: t, Dir: t.TempDir()}
	manual.CopyRepository(t, s.Dir)
	s.Export("GIT_CONFIG_GLOBAL=/dev/null")
	s.Run("git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test && git tag " + tag)
	return s
}

// inDeploy returns a shell in deploy/.
func inDeploy(t *testing.T) *manual.Shell {
	return &manual.Shell{T: t, Dir: filepath.Join(procs.Repository, "deploy")}
}

func goEnv(t *testing.T, name string) string {
	return strings.TrimSpace(inDeploy(t).Run("go env " + name))
}

// installed returns the path of something that .ci/install-release-tools has made.
func installed(t *testing.T, name string) string {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	path := filepath.Join(cache, "balsa-test/release", name)
	require.FileExists(t, path, "run .ci/install-release-tools")
	return path
}

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}
