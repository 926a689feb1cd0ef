// Package mosquitto runs a real Mosquitto, from Debian's package, for the length of a test.
package mosquitto

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/test/internal/procs"
)

// Server is one Mosquitto on loopback. It lets in clients that do not log in.
type Server struct {
	*procs.Process
	// Addresses has each listener's HOST:PORT.
	Addresses []string
}

// Start returns a server that takes connections. The settings are lines of mosquitto.conf, and so is each listener,
// which may be empty. It runs in a folder of its own, where it keeps what it persists.
func Start(tb testing.TB, settings string, listeners ...string) *Server {
	tb.Helper()
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/mosquitto")
	}
	require.NoError(tb, err, "Mosquitto is missing: apt-get install mosquitto mosquitto-clients")

	// Root would otherwise become a user who cannot read the test's files, and outlive the test's process.
	s, text := &Server{}, "user root\nallow_anonymous true\nconnection_messages false\n"+settings+"\n"
	for _, listener := range listeners {
		port, err := freeport.Reserve()
		require.NoError(tb, err)
		tb.Cleanup(port.Release)
		s.Addresses = append(s.Addresses, port.Address())
		text += fmt.Sprintf("listener %d 127.0.0.1\nsocket_domain ipv4\n%s\n", port.Number, listener)
	}
	command := exec.Command(program, "-c", "mosquitto.conf")
	command.Dir = tb.TempDir()
	require.NoError(tb, os.WriteFile(filepath.Join(command.Dir, "mosquitto.conf"), []byte(text), 0o600))
	s.Process = procs.Spawn(tb, command)
	procs.Eventually(tb, func() error {
		require.True(tb, s.Running(), "Mosquitto has exited")
		if output := s.Output(); !strings.Contains(output, " running\n") {
			return fmt.Errorf("no listener is open yet: %s", output)
		}
		return nil
	})
	return s
}

// PasswordFile returns the setting that gives a server one user.
func PasswordFile(tb testing.TB, user, password string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "passwords")
	output, err := exec.Command("mosquitto_passwd", "-c", "-b", path, user, password).CombinedOutput()
	require.NoError(tb, err, "%s", output)
	return "password_file " + path
}
