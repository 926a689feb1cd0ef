package interop

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/internal/python"
	"github.com/balsa/balsa/test/interop/oracle"
)

// pytest runs a file of testdata/python, whose tests reach settle over HTTP.
func (s *site) pytest(t *testing.T, file string) {
	settler := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.settle(r.Context()); err != nil {
			t.Error(err)
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer settler.Close()
	command, err := python.Pytest(filepath.Join("testdata", "python", file))
	require.NoError(t, err)
	command.Env = append(os.Environ(), "BOOTSTRAP="+bootstrap, "CLUSTER_ID="+oracle.ClusterID, "SETTLE_ADDRESS="+settler.Listener.Addr().String())
	tests := procs.Spawn(t, command)
	require.NoError(t, tests.Wait()) // pytest fails too if it finds no tests
	t.Log(tests.Output())
}
