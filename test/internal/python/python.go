// Package python gets the Kafka clients that are used from Python, and runs tests of them. It needs
// Python 3.11 or later with its venv module.
package python

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed requirements.txt
var requirements []byte

// environment returns where Fetch keeps the virtual environment. Other packages, or another Python,
// give a new place.
func environment() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	interpreter, err := exec.Command("python3", "-c", "import sys; print(sys.executable, sys.version)").Output()
	if err != nil {
		return "", fmt.Errorf("running python3: %w", err)
	}
	sum := sha256.Sum256(append(interpreter, requirements...))
	return filepath.Join(cache, "balsa-test", fmt.Sprintf("python-%x", sum[:6])), nil
}

// Fetch installs the packages with pip, unless an earlier run has.
func Fetch() error {
	final, err := environment()
	if err != nil {
		return err
	}
	if exists(final) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(final), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(final), "fetch-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }() // at worst it stays in the cache
	list := filepath.Join(work, "requirements.txt")
	if err := os.WriteFile(list, requirements, 0o600); err != nil {
		return err
	}
	for _, command := range []*exec.Cmd{
		exec.Command("python3", "-m", "venv", work),
		exec.Command(interpreterIn(work), "-m", "pip", "install", "--quiet", "--only-binary", ":all:", "--requirement", list),
	} {
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("getting the Python clients with %s: %w\n%s", command, err, output)
		}
	}
	// Moving an environment breaks its scripts, but not its interpreter. Another run may have been first.
	if err := os.Rename(work, final); err != nil && !exists(final) {
		return err
	}
	return nil
}

// Pytest returns a command that runs the tests in a file, and leaves nothing beside it.
func Pytest(file string) (*exec.Cmd, error) {
	return Command("-m", "pytest", "-p", "no:cacheprovider", "-v", "--tb=short", file)
}

// Command returns a command that runs the interpreter that has the clients.
func Command(args ...string) (*exec.Cmd, error) {
	dir, err := environment()
	if err != nil {
		return nil, err
	}
	return exec.Command(interpreterIn(dir), append([]string{"-B"}, args...)...), nil
}

func interpreterIn(dir string) string { return filepath.Join(dir, "bin", "python") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
