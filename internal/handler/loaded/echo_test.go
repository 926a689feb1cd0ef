package loaded_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/broker/protocol/plugin"
)

// asHandler is the argument that makes the test's own executable a handler.
const asHandler = "as-handler"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asHandler {
		plugin.Serve(&echo{draining: make(chan struct{})})
		return
	}
	goleak.VerifyTestMain(m)
}

// echo answers each line. The setting fail names a step to fail in, die one to die in, and poison a file that fails Start while it exists.
type echo struct {
	settings map[string]string
	logger   *slog.Logger
	draining chan struct{}
	slow     sync.WaitGroup
}

func (e *echo) step(name string) error {
	e.logger.Info("step " + name)
	_, unpoisoned := os.Stat(e.settings["poison"])
	switch {
	case e.settings["die"] == name:
		panic("died in " + name)
	case e.settings["fail"] == name, name == "start" && unpoisoned == nil:
		return errors.New("no " + name + " today")
	}
	return nil
}

func (*echo) Accept(name string) bool { return name == "echo" }

func (e *echo) Initialize(config protocol.Config) error {
	e.settings, e.logger = config.Settings, config.Logger
	return e.step("initialize")
}

func (e *echo) Advertise() string                                   { return "at " + e.settings["listener"] }
func (e *echo) Start(context.Context, protocol.BrokerService) error { return e.step("start") }
func (e *echo) Close() error                                        { return e.step("close") }

func (e *echo) Listeners() []protocol.Listener {
	return []protocol.Listener{{Name: "echo", Address: e.settings["listener"]}}
}

func (e *echo) Serve(_ context.Context, conn protocol.Conn) {
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		answer := lines.Text()
		switch answer {
		case "pid":
			answer = fmt.Sprint(os.Getpid())
		case "who":
			answer = fmt.Sprint(conn.Principal, " ", conn.Listener, " ", conn.RemoteAddr(), " ", conn.LocalAddr())
		case "knows":
			answer = fmt.Sprint(e.settings, os.Environ())
		case "panic":
			panic("as asked")
		case "slow":
			e.slow.Add(1)
			defer e.slow.Done()
			_, _ = fmt.Fprintln(conn, "begun")
			<-e.draining
			_, _ = fmt.Fprintln(conn, strings.Repeat("a", 1<<20))
			return
		}
		_, _ = fmt.Fprintln(conn, answer)
	}
	_, _ = fmt.Fprintln(conn, "goodbye")
}

func (e *echo) Drain(context.Context) error {
	close(e.draining)
	e.slow.Wait()
	return e.step("drain")
}
