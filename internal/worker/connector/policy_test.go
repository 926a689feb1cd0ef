package connector_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/worker/connector"
)

func TestPathsOutsideAreRefused(t *testing.T) {
	top := t.TempDir()
	policy := connector.Policy{Dirs: []string{top + "/in"}}
	for _, path := range []string{top + "/out", top + "/inner/a", top + "/in/../out", "../out", "a/../../out", top + "/in", "."} {
		_, err := newSink(t, policy, "file", with(texts{"path": path}))
		assert.ErrorContains(t, err, "balsa.worker.files", path)
		_, err = newSource(t, policy, "file", with(texts{"path": path}))
		assert.ErrorContains(t, err, "balsa.worker.files", path)
	}
	_, err := newSink(t, connector.Policy{}, "file", with(texts{"path": "a"}))
	assert.ErrorContains(t, err, "balsa.worker.files")
}

func TestLinksDoNotLeadOut(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	policy, private := connector.Policy{Dirs: []string{in}}, filepath.Join(out, "private")
	appendTo(t, private, "private")
	for name, target := range (texts{"absolute": private, "relative": "../" + filepath.Base(out) + "/private", "folder": out, "dangling": out + "/new"}) {
		require.NoError(t, os.Symlink(target, filepath.Join(in, name)))
	}
	require.NoError(t, syscall.Mkfifo(filepath.Join(in, "pipe"), 0o666))
	for path, want := range (texts{"absolute": "escapes", "relative": "escapes", "folder/private": "escapes", "dangling": "escapes", "pipe": "no plain file"}) {
		sink, err := newSink(t, policy, "file", with(texts{"path": path}))
		require.NoError(t, err)
		assert.ErrorContains(t, sink.Open(t.Context()), want, path)
		source, err := newSource(t, policy, "file", with(texts{"path": path}))
		require.NoError(t, err)
		assert.ErrorContains(t, source.Open(t.Context(), nil), want, path)
	}

	sink := openSink(t, policy, "file", with(texts{"path": "swapped"}))
	require.NoError(t, os.Rename(filepath.Join(in, "relative"), filepath.Join(in, "swapped")))
	_, err := sink.Write(t.Context(), values("a"))
	assert.ErrorContains(t, err, "escapes")
	assert.Equal(t, "private", content(t, private))
	assert.NoFileExists(t, out+"/new")
}

func TestALinkInsideIsFollowedWhenItChanges(t *testing.T) {
	path := newLog(t)
	appendTo(t, path+"-a", "one\n")
	appendTo(t, path+"-b", "two\n")
	require.NoError(t, os.Symlink("log-a", path))
	r := follow(t, path, nil)
	r.expect("one")
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Symlink("log-b", path))
	r.expect("two")
}

func TestHostsMustBeAllowed(t *testing.T) {
	server := newServer(t, false)
	address := server.Listener.Addr().String()
	for _, c := range []struct {
		hosts   []string
		allowed bool
	}{{nil, false}, {[]string{"127.0.0.1:1", "localhost:*"}, false}, {[]string{address}, true}, {[]string{"127.0.0.1:*"}, true}} {
		policy := connector.Policy{Hosts: c.hosts}
		_, http := newSink(t, policy, "http", with(texts{"url": server.URL}))
		_, postgres := newSink(t, policy, "postgres", with(texts{"host": address, "user": "u", "table": "t"}))
		_, kafka := newSource(t, policy, "kafka", with(texts{"brokers": address, "topics": "t"}))
		for _, err := range []error{http, postgres, kafka} {
			if c.allowed {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, "balsa.worker.hosts")
			}
		}
	}
}
