package procs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Repository is the top of the repository.
var Repository = func() string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(here, "../../../..")
}()

// plain is the command as it is built with no flags. Linking takes seconds, so a package's tests do it once.
var plain struct {
	sync.Mutex
	program []byte
}

// Build compiles the balsa command, with any flags for "go build", and returns its path.
func Build(tb testing.TB, flags ...string) string {
	tb.Helper()
	binary := filepath.Join(tb.TempDir(), "balsa")
	if len(flags) > 0 {
		compile(tb, binary, flags)
		return binary
	}
	plain.Lock()
	defer plain.Unlock()
	var err error
	if plain.program == nil {
		compile(tb, binary, nil)
		plain.program, err = os.ReadFile(binary)
	} else {
		// A child that another test forks now would inherit the open file, and make it too busy to run.
		syscall.ForkLock.RLock()
		err = os.WriteFile(binary, plain.program, 0o700)
		syscall.ForkLock.RUnlock()
	}
	require.NoError(tb, err)
	return binary
}

func compile(tb testing.TB, binary string, flags []string) {
	tb.Helper()
	args := slices.Concat([]string{"-C", Repository, "build", "-o", binary}, flags, []string{"./cmd/balsa"})
	output, err := exec.Command("go", args...).CombinedOutput()
	require.NoError(tb, err, "%s", output)
}

// FetchModules downloads what [Build] needs, for a suite that then has no network.
func FetchModules() error {
	if output, err := exec.Command("go", "-C", Repository, "list", "-deps", "./cmd/balsa").CombinedOutput(); err != nil {
		return fmt.Errorf("downloading balsa's modules: %w: %s", err, output)
	}
	return nil
}

// Edit replaces a text that a source file has exactly once.
type Edit struct{ File, Old, New string }

// Overlay returns the flag for [Build] that compiles balsa with some edits. The files stay as they are.
func Overlay(tb testing.TB, edits ...Edit) string {
	tb.Helper()
	dir, replace := tb.TempDir(), map[string]string{}
	for i, edit := range edits {
		source := filepath.Join(Repository, edit.File)
		text, err := os.ReadFile(cmp.Or(replace[source], source))
		require.NoError(tb, err)
		require.Equal(tb, 1, strings.Count(string(text), edit.Old), "%s must have this once: %s", edit.File, edit.Old)
		replace[source] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		require.NoError(tb, os.WriteFile(replace[source], []byte(strings.Replace(string(text), edit.Old, edit.New, 1)), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(tb, err)
	path := filepath.Join(dir, "overlay.json")
	require.NoError(tb, os.WriteFile(path, overlay, 0o600))
	return "-overlay=" + path
}
