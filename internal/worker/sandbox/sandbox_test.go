package sandbox

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/abi"
)

// counter is a host that has no state.
type counter struct {
	Host
	emitted int
}

func (c *counter) Emit(*abi.Record) error {
	c.emitted++
	return nil
}

// BenchmarkRoundTrip is what a record of 1 KB costs on its way through a module, with no cluster.
func BenchmarkRoundTrip(b *testing.B) {
	file := filepath.Join(b.TempDir(), "module.wasm")
	build := exec.Command("go", "build", "-o", file, "../../../function/testdata/menagerie")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	output, err := build.CombinedOutput()
	require.NoError(b, err, "%s", output)
	s, err := Start(b.Context(), Config{File: file, Memory: 64 << 20, Timeout: time.Minute, Config: map[string]string{"mode": "pass"}, Log: func(slog.Level, string) {}})
	require.NoError(b, err)
	defer s.Close()
	const batch = 1000
	host, record := new(counter), &abi.Record{Topic: "in", Value: make([]byte, 1000), Time: time.Now()}
	for b.Loop() {
		if host.emitted%batch == 0 {
			s.Give(func(yield func(*abi.Record) bool) {
				for range batch {
					yield(record)
				}
			})
		}
		if _, err := s.Await(host); err != nil {
			b.Fatal(err)
		}
	}
}
