package disk

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func content(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestWriteFileIsAllOrNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	write := func(text string, outcome error) error {
		return WriteFile(path, func(w io.Writer) error {
			_, _ = io.WriteString(w, text)
			return outcome
		})
	}
	require.NoError(t, write("first", nil))
	assert.ErrorIs(t, write("second", assert.AnError), assert.AnError)
	assert.Equal(t, "first", content(t, path))
	assert.NoFileExists(t, path+TempSuffix)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, FileMode, info.Mode())
}

func TestLateDiscardSparesTheNextDraft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	first, err := NewDraft(path)
	require.NoError(t, err)
	require.NoError(t, first.Commit())
	second, err := NewDraft(path)
	require.NoError(t, err)
	_, _ = second.WriteString("second")
	first.Discard()
	require.NoError(t, second.Commit())
	assert.Equal(t, "second", content(t, path))
}

func TestMakeDir(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	require.NoError(t, MakeDir(path))
	require.NoError(t, MakeDir(path))
	file := filepath.Join(path, "file")
	require.NoError(t, os.WriteFile(file, nil, FileMode))
	assert.ErrorIs(t, MakeDir(file), syscall.ENOTDIR)
}

func TestAsideDirsAreDistinct(t *testing.T) {
	parent := t.TempDir()
	first, err := MakeAsideDir(parent)
	require.NoError(t, err)
	second, err := MakeAsideDir(parent)
	require.NoError(t, err)
	assert.NotEqual(t, first, second)
	assert.Equal(t, filepath.Join(parent, "damaged"), filepath.Dir(first))
}
