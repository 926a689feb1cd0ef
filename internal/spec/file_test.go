package spec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
)

const sinkFile = `version: 1
name: orders
input: [&topic a, b]
wasm: build/f.wasm
connector: postgres
option:
  table: *topic
  version: 1.10
config: {strict: no, null: null, url: "x?a=1,b=2"}
worker: 0, 7
`

var badFiles = map[string]string{
	"":                          "it has no options",
	"- input":                   `lines of the form "name: value"`,
	"input: [a":                 "line 1",
	"input: a\n---\ninput: b":   "line 3: a second document",
	"input: a\noutput: b":       `line 2: a sink has no option "output"; it has input, wasm,`,
	"input: a\n\ninput: b":      "line 3: input is there twice",
	"version: 2":                `line 1: version is that of the file's format, and is "2"`,
	"name: a\nparallelism: two": `line 2: parallelism is "two"`,
	"connector:":                "line 1: connector has no value",
	"connector: ~":              "line 1: connector has no value",
	"config:\nname: a":          "line 1: config has no value",
	"connector: [a]":            "line 1: connector must be one value",
	"input: {a: b}":             "line 1: input must be one value, or a list",
	"input: &loop [*loop]":      "line 1: input must be one value, or a list",
	"option: a=b":               "line 1: option must have lines",
	"option: {a: [b]}":          "line 1: option must have lines",
	"option: {a: 1, a: 2}":      `line 1: option has "a" twice`,
	"option: {a=b: c}":          "line 1: option has a key with =",
}

func read(t *testing.T, d *Draft, text string) (path string, _ error) {
	t.Helper()
	path, d.Kind = filepath.Join(t.TempDir(), "f.yaml"), Sink
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path, d.ReadFile(path)
}

func TestAFilesValuesAreTakenAsTheyAreWritten(t *testing.T) {
	var d Draft
	path, err := read(t, &d, sinkFile)
	require.NoError(t, err)
	assert.Equal(t, Draft{WasmFile: filepath.Join(filepath.Dir(path), "build", "f.wasm"), FunctionSpec: image.FunctionSpec{
		Name: "orders", Kind: Sink, Inputs: []string{"a", "b"}, Connector: "postgres", Workers: []int32{0, 7},
		Options: map[string]string{"table": "a", "version": "1.10"}, Config: map[string]string{"strict": "no", "null": "null", "url": "x?a=1,b=2"},
	}}, d)
}

func TestOnlyARelativeModuleInTheFileBeginsAtItsFolder(t *testing.T) {
	for text, want := range map[string]string{"name: a": "given.wasm", "wasm: /f.wasm": "/f.wasm"} {
		d := Draft{WasmFile: "given.wasm"}
		_, err := read(t, &d, text)
		require.NoError(t, err)
		assert.Equal(t, want, d.WasmFile)
	}
}

func TestABadFileIsRefusedWithItsPathAndLine(t *testing.T) {
	for text, want := range badFiles {
		path, err := read(t, new(Draft), text)
		require.ErrorContains(t, err, want, text)
		require.ErrorContains(t, err, path+": ")
	}
	_, err := read(t, new(Draft), strings.Repeat("#", 64<<10+1))
	require.ErrorContains(t, err, "at most 64 KiB")
	require.ErrorContains(t, new(Draft).ReadFile(t.TempDir()), "no plain file")
	require.ErrorIs(t, new(Draft).ReadFile(filepath.Join(t.TempDir(), "none")), os.ErrNotExist)
}

func FuzzFile(f *testing.F) {
	f.Add(sinkFile)
	f.Add("name: a\ninput: a\nconnector: c\noption: {k: v}\nsecret: {k: v}\ndead-letter: d\nretries: 1\nbackoff: 1s\nfrom: latest")
	for text := range badFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d := Draft{FunctionSpec: image.FunctionSpec{Kind: Sink}}
		if d.parse([]byte(text), ".") != nil || Check(d.FunctionSpec) != nil {
			return
		}
		stored := image.FunctionFrom(image.Function{FunctionSpec: d.FunctionSpec}.Record().GetFunction())
		require.NoError(t, Check(stored.FunctionSpec))
		require.Equal(t, Values(d.FunctionSpec), Values(stored.FunctionSpec))
	})
}
