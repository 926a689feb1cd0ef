package procs

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// Module is the path of balsa's.
const Module = "github.com/balsa/balsa"

// Release serves the repository as a module from a folder, and returns the environment in which the go command finds it there, and
// all other modules in its cache. The version is new each time, and is taken out of the cache when the test ends.
func Release(tb testing.TB) (environ []string) {
	tb.Helper()
	output, err := exec.Command("go", "env", "GOMODCACHE").Output()
	require.NoError(tb, err)
	cache, proxy, version := strings.TrimSpace(string(output)), tb.TempDir(), fmt.Sprint("v0.0.", time.Now().UnixMicro())
	files := filepath.Join(proxy, Module, "@v")
	require.NoError(tb, os.MkdirAll(files, 0o700))
	requirements, err := os.ReadFile(filepath.Join(Repository, "go.mod"))
	require.NoError(tb, err)
	for name, text := range map[string]string{"list": version, version + ".info": fmt.Sprintf(`{"Version":%q}`, version), version + ".mod": string(requirements)} {
		require.NoError(tb, os.WriteFile(filepath.Join(files, name), []byte(text), 0o600))
	}
	archive, err := os.Create(filepath.Join(files, version+".zip"))
	require.NoError(tb, err)
	require.NoError(tb, cmp.Or(zip.CreateFromDir(archive, module.Version{Path: Module, Version: version}, Repository), archive.Close()))

	tb.Cleanup(func() {
		const remove = `chmod -R u+w "$0"; rm -rf "$0" "$1".*`
		output, err := exec.Command("sh", "-c", remove,
			filepath.Join(cache, Module+"@"+version), filepath.Join(cache, "cache/download", Module, "@v", version)).CombinedOutput()
		assert.NoError(tb, err, "%s", output)
	})
	return []string{"GOPROXY=file://" + proxy + ",file://" + filepath.Join(cache, "cache/download"), "GOSUMDB=off", "GOWORK=off", "GOPRIVATE=", "GONOPROXY=none"}
}
