package compat_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const archiveName = "node.tar.gz"

// fixtures returns the folder of each release.
func fixtures(t *testing.T) []string {
	folders, err := filepath.Glob("testdata/releases/*")
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	return folders
}

// files returns the content of every file under a folder, by its path there.
func files(t *testing.T, folder string) map[string][]byte {
	all := map[string][]byte{}
	require.NoError(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name], err = os.ReadFile(filepath.Join(folder, name))
		}
		return err
	}))
	return all
}

// pack leaves out owners and times.
func pack(t *testing.T, all map[string][]byte) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(all[name]))}))
		_, err := archive.Write(all[name])
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(archive.Close(), zipped.Close()))
	return packed.Bytes()
}

// unpack returns a node, not yet started, on a copy of a fixture.
func unpack(t *testing.T, fixture string) *node {
	n := newNode(t, t.TempDir())
	file, err := os.Open(filepath.Join(fixture, archiveName))
	require.NoError(t, err)
	defer file.Close()
	zipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	for archive := tar.NewReader(zipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return n
		}
		require.NoError(t, err)
		require.True(t, filepath.IsLocal(header.Name), header.Name)
		content, err := io.ReadAll(archive)
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Dir(n.path(header.Name)), 0o700))
		require.NoError(t, os.WriteFile(n.path(header.Name), content, 0o600))
	}
}
