package worker

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const maxSecretBytes = 256 << 10

// ownersSecret looks in the folder that is named after a user, so that nobody's function can have another's.
func ownersSecret(dir, owner, file string) (string, error) {
	if dir == "" {
		return "", errors.New("the worker has no balsa.worker.secrets.dir")
	}
	user, isUser := strings.CutPrefix(owner, "User:")
	if folder := url.PathEscape(user); isUser && strings.Trim(folder, ".") != "" {
		return ReadSecret(filepath.Join(dir, folder), file)
	}
	return "", fmt.Errorf("%.200q can have no folder of secrets", owner)
}

// ReadSecret returns a file's content, less a last line break. The name has passed the spec's check.
func ReadSecret(dir, file string) (string, error) {
	path := filepath.Join(dir, file)
	if info, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	} else if !info.Mode().IsRegular() || info.Size() > maxSecretBytes {
		return "", fmt.Errorf("%s is no plain file of at most %d KiB", path, maxSecretBytes>>10)
	}
	content, err := os.ReadFile(path)
	return strings.TrimSuffix(strings.TrimSuffix(string(content), "\n"), "\r"), err
}
