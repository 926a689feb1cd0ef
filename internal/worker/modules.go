package worker

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/worker/store"
)

// unusedTime is how long a module that no function names is kept, as one may be about to.
const unusedTime = 2 * time.Minute

// modules has a folder for each digest, with the module and its compiled form. It trusts nothing that an earlier start has left.
type modules struct {
	dir string

	mu sync.Mutex
	// used says when each that is there was last asked for. It is nil until the folder has been emptied.
	used map[string]time.Time
}

// fetch returns the path of a function's module.
func (m *modules) fetch(ctx context.Context, cluster store.Cluster, f image.Function) (string, error) {
	path := filepath.Join(m.dir, f.Wasm, "module.wasm")
	if err := m.touch(f.Wasm); err != nil {
		return "", err
	} else if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	file, err := os.CreateTemp(filepath.Dir(path), "download")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err := cmp.Or(cluster.Download(ctx, f, file), file.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(file.Name(), path)
}

func (m *modules) touch(digest string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used == nil {
		if err := os.RemoveAll(m.dir); err != nil {
			return err
		}
		m.used = map[string]time.Time{}
	}
	m.used[digest] = time.Now()
	return os.MkdirAll(filepath.Join(m.dir, digest), 0o700)
}

func (m *modules) prune(wanted map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for digest, at := range m.used {
		if !wanted[digest] && time.Since(at) > unusedTime && os.RemoveAll(filepath.Join(m.dir, digest)) == nil {
			delete(m.used, digest)
		}
	}
}
