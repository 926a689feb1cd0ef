package compat_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/cli"
)

// These give a file version 99, as docs/formats.md lays it out, with a sound checksum.
func laterJSON(content []byte) []byte {
	return bytes.Replace(bytes.ReplaceAll(content, []byte(": "), []byte(":")), []byte(`"version":1`), []byte(`"version":99`), 1)
}

func laterFramed(content []byte) []byte {
	laterSealed(content[:32])
	return content
}

func laterSealed(content []byte) []byte {
	binary.BigEndian.PutUint32(content[8:], 99)
	end := len(content) - 4
	binary.BigEndian.PutUint32(content[end:], crc32.Checksum(content[:end], castagnoli))
	return content
}

func (n *node) rewrite(pattern string, change func([]byte) []byte) {
	paths, err := filepath.Glob(n.path(pattern))
	require.NoError(n.t, err)
	require.NotEmpty(n.t, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(n.t, err)
		require.NoError(n.t, os.WriteFile(path, change(content), 0o600))
	}
}

func TestANodeRefusesTheFilesOfALaterRelease(t *testing.T) {
	t.Parallel()
	for pattern, later := range map[string]func([]byte) []byte{
		"balsa.json":                     laterJSON,
		"metadata/journal/*.log":         laterFramed,
		"metadata/journal/*.snapshot":    laterFramed,
		"metadata/raft/raft.snapshot":    laterFramed,
		"partitions.manifest":            laterSealed,
		"partitions/codecs-*/checkpoint": laterSealed,
	} {
		t.Run(pattern, func(t *testing.T) {
			n := unpack(t, fixtures(t)[0])
			n.rewrite("data/"+pattern, later)
			before := files(t, n.path("data"))
			log, status := n.serve(n.context())
			require.Equal(t, 1, status, log)
			assert.Regexp(t, `balsa: .*version 99.*run the release that wrote it`, log)
			after := files(t, n.path("data"))
			for name, content := range before {
				if refused, _ := filepath.Match(pattern, name); refused || strings.HasPrefix(name, "partitions/codecs-") {
					assert.True(t, bytes.Equal(content, after[name]), "%s has changed", name)
				}
			}
		})
	}
}

func TestABackupOfALaterReleaseIsRefused(t *testing.T) {
	t.Parallel()
	n := unpack(t, fixtures(t)[0])
	n.rewrite("metadata.backup", laterFramed)
	var output lockedText
	assert.Equal(t, 1, cli.Main(n.context(), []string{"image", "tree", "--dir", n.path("metadata.backup")}, &output, &output))
	assert.Regexp(t, `version 99.*run the release that wrote it`, output.String())
}
