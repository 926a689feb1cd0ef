// Package handlertest is the conformance test for protocol handlers. It runs a handler in real clusters, inside the brokers and as an
// executable, and checks what its operator will rely on. The handler's author supplies a client of the protocol.
package handlertest

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/balsa/balsa/broker/protocol"
)

// checkTimeout bounds one check.
const checkTimeout = time.Minute

// Suite describes a handler, and how to talk to it.
type Suite struct {
	// Name is the protocol's, in lower case.
	Name string
	New  func() protocol.Handler
	// Package is the main package of the executable, as "go build" takes it. The default is that of the test.
	Package string
	// Settings returns the handler's own, without their prefix, with which it listens at a HOST:PORT and lets in clients that do not log in.
	Settings func(address string) map[string]string
	// Logins says that the protocol has users with passwords.
	Logins bool

	// Produce stores a value, which is a word of ASCII, and returns once the handler has said whether it did.
	Produce func(ctx context.Context, client Client, topic string, value []byte) error
	// Consume returns the first values of a topic, which has one partition. At least one of the two must be set.
	Consume func(ctx context.Context, client Client, topic string, count int) ([][]byte, error)
}

// Client says where to connect, and as whom. Without a user, it does not log in.
type Client struct {
	Address        string
	User, Password string
}

// Run runs each check as a subtest. It needs the go command, and Produce and Consume must return when their context ends.
func Run(t *testing.T, suite Suite) {
	if suite.Name == "" || suite.New == nil || suite.Settings == nil || suite.Produce == nil && suite.Consume == nil {
		t.Fatal("a suite needs Name, New and Settings, and Produce or Consume")
	}
	for _, c := range lifeChecks {
		t.Run(c.name, func(t *testing.T) {
			if err := c.run(suite); err != nil {
				t.Error(err)
			}
		})
	}
	t.Run("inside the broker", func(t *testing.T) { runChecks(t, suite, "") })
	t.Run("as an executable", func(t *testing.T) {
		command := filepath.Join(t.TempDir(), "handler")
		if output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", command, cmp.Or(suite.Package, ".")).CombinedOutput(); err != nil {
			t.Fatalf("building the executable: %v\n%s", err, output)
		}
		runChecks(t, suite, command)
	})
}

// runChecks runs the handler inside the brokers if there is no command.
func runChecks(t *testing.T, suite Suite, command string) {
	r := newRig(t, suite, command)
	for _, c := range checks {
		if c.applies == nil || c.applies(r) {
			t.Run(c.name, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), checkTimeout)
				defer cancel()
				if err := c.run(r, ctx); err != nil {
					t.Error(err)
				}
			})
		}
	}
}
