package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/function"
)

func with(key, value string) function.Setup {
	return function.Setup{Name: "test", Instances: 1, Options: map[string]string{key: value}}
}

func TestBadOptionsAreRefused(t *testing.T) {
	assert.ErrorContains(t, new(counter).Configure(with("evry", "1s")), `no option "evry"`)
	assert.ErrorContains(t, new(counter).Configure(with("every", "0s")), "above 0")
	assert.ErrorContains(t, new(counter).Configure(function.Setup{Instances: 2}), "parallelism")
	assert.ErrorContains(t, new(folder).Configure(with("path", "a")), `no option "path"`)
	for _, dir := range []string{"", "../a", t.TempDir()} {
		assert.ErrorContains(t, new(folder).Configure(with("dir", dir)), "needs the option dir")
	}
}

func TestCounterGoesOnFromItsPosition(t *testing.T) {
	positions := map[string][]byte{}
	for _, want := range [][]string{{"1", "2"}, {"3"}} {
		source := new(counter)
		require.NoError(t, source.Configure(with("every", "1ms")))
		require.NoError(t, source.Open(t.Context(), positions))
		for _, number := range want {
			entries, err := source.Read(t.Context())
			require.NoError(t, err)
			require.Len(t, entries, 1)
			assert.Equal(t, number, string(entries[0].Value))
			positions[entries[0].Cursor] = entries[0].Position
		}
		require.NoError(t, source.Close())
	}
}

func TestCounterStopsWaiting(t *testing.T) {
	source := new(counter)
	require.NoError(t, source.Configure(with("every", "1h")))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := source.Read(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestFolderKeepsTheLatestValues(t *testing.T) {
	sink := &folder{top: t.TempDir()}
	require.NoError(t, sink.Configure(with("dir", "a/b")))
	require.NoError(t, sink.Open(t.Context()))
	put := func(key, value string) function.Record {
		return function.Record{Key: []byte(key), Value: []byte(value)}
	}
	written, err := sink.Write(t.Context(), []function.Record{
		put("a", "1"), put("b", "1"), put("a", "2"), {Key: []byte("b")}, {Key: []byte("absent")}, put("../\x00", ""), put("", "no key"), put("never", "1"),
	})
	assert.Equal(t, 6, written)
	assert.ErrorIs(t, err, function.ErrBadRecord)
	_, err = sink.Write(t.Context(), []function.Record{put(strings.Repeat("/", 100), "long")})
	assert.ErrorIs(t, err, function.ErrBadRecord)
	require.NoError(t, sink.Close())

	paths, err := filepath.Glob(sink.top + "/a/b/*")
	require.NoError(t, err)
	files := map[string]string{}
	for _, path := range paths {
		value, err := os.ReadFile(path)
		require.NoError(t, err)
		files[filepath.Base(path)] = string(value)
	}
	assert.Equal(t, map[string]string{"a.value": "2", "..%2F%00.value": ""}, files)
}
