package executable

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readOne(t *testing.T, text string) (Definition, string) {
	dir := t.TempDir()
	for name, content := range map[string]string{"File.YML": text, "run": "", "plain": "", ".hidden.yaml": "", "notes.txt": ""} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	require.NoError(t, os.Chmod(filepath.Join(dir, "run"), 0o700))
	definitions, err := ReadFolder(dir)
	require.NoError(t, err)
	require.Len(t, definitions, 1)
	return definitions[0], dir
}

func TestADefinitionInItsSpellings(t *testing.T) {
	const usual = "name: Lines\ndescription: 1.10\ncommand: run\nargs: [--port, 010]\n"
	for _, text := range []string{
		usual, "\ufeff" + strings.ReplaceAll(usual, "\n", "\r\n"), "# a comment\n---\nversion: 1\n" + usual + "---\n",
		`{"name": "lines", "description": "1.10", "command": "./run", "args": ["--port", "010"]}`,
		"\xff\xfe" + strings.Join(strings.Split(usual, ""), "\x00") + "\x00",
	} {
		d, dir := readOne(t, text)
		assert.Equal(t, Definition{
			File: filepath.Join(dir, "File.YML"), Name: "lines", Description: "1.10", Command: filepath.Join(dir, "run"), Args: []string{"--port", "010"},
		}, d)
	}
}

func TestABrokenDefinitionSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "it must have a name and a command",
		"name=a":                              `lines of the form "name: value"`,
		"name: a\n\tcommand: run":             "line 2",
		"name: a\ncomand: run":                `line 2: "comand" is none of`,
		"name: a\nname: b\ncommand: run":      `line 2: "name" is there twice`,
		"name: a\ncommand: [run, x]":          `"command" must be one text`,
		"name: a\ncommand: run\nargs: x":      "must be a list",
		"name: a\ncommand: run --fast":        "arguments go in the list args",
		"name: a\ncommand: gone":              "no such file",
		"name: a\ncommand: plain":             "chmod +x",
		"name: a\nversion: 2\nnew: field":     "this release reads 1",
		"name: a\ncommand: run\n---\nname: b": "line 4: a second document",
		"#" + strings.Repeat(" ", 64<<10):     "at most 64 KiB",
	} {
		d, _ := readOne(t, text)
		assert.ErrorContains(t, d.Fault, "File.YML: ")
		assert.ErrorContains(t, d.Fault, want)
		assert.Contains(t, []string{"a", "file"}, d.Name)
	}
}

func FuzzDefinition(f *testing.F) {
	f.Add("name: &a x\ncommand: *a\nargs: [1]\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		if d := new(Definition); d.parse([]byte(text)) == nil {
			assert.NotEmpty(t, d.Name)
			assert.NotEmpty(t, d.Command)
		}
	})
}

func TestWhatAProgramPrintsIsLoggedByTheLine(t *testing.T) {
	var log strings.Builder
	o := &output{logger: slog.New(slog.NewTextHandler(&log, nil)), level: slog.LevelWarn}
	for _, piece := range []string{
		`{"time":"x","level":"ERROR","msg":"full",`, `"bytes":12345678901234567890}` + "\n\npanic: oh\x1b", "\n", strings.Repeat("a", 5*maxLineBytes),
	} {
		_, _ = o.Write([]byte(piece))
	}
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	require.Len(t, lines, 7)
	assert.Contains(t, lines[0], "level=ERROR msg=full bytes=12345678901234567890")
	assert.Contains(t, lines[1], `level=WARN msg="its process has printed a line" line="panic: oh\x1b"`)
	assert.Equal(t, "panic: oh\x1b", o.lastWords())
}
