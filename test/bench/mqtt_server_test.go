package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/test/internal/mosquitto"
	"github.com/balsa/balsa/test/internal/procs"
)

// mqttServer is one process with its devices. Only balsa has a kafkaAddress.
type mqttServer struct {
	*procs.Process
	tb                    testing.TB
	address, kafkaAddress string
	dir                   string
	devices               []*device
}

// startBalsaForMQTT starts one node that is broker and controller, with the default settings.
func startBalsaForMQTT(tb testing.TB, binary string) *mqttServer {
	s := &mqttServer{tb: tb, address: reserve(tb), kafkaAddress: reserve(tb), dir: tb.TempDir()}
	n := config.Shorthand{ID: 1, Dir: filepath.Join(s.dir, "data"), Listen: s.kafkaAddress, Controller: reserve(tb)}
	n.Quorum = "1@" + n.Controller
	settings := n.Settings()
	settings["balsa.protocols"], settings["balsa.protocol.mqtt.listeners"] = "kafka,mqtt", "MQTT://"+s.address
	for pair := range strings.FieldsSeq(*mqttSettings) {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	command := exec.Command(binary, "server")
	for key, value := range settings {
		command.Args = append(command.Args, "--override", key+"="+value)
	}
	s.Process = procs.Spawn(tb, command)
	procs.Eventually(tb, func() error {
		require.True(tb, s.Running(), "balsa has exited")
		if !strings.Contains(s.Output(), "the broker is ready") {
			return fmt.Errorf("the broker is not ready: %s", s.Output())
		}
		return nil
	})
	return s
}

// startMosquitto gives it balsa's window, and has it drop nothing. It writes its store only every half hour, as by default.
func startMosquitto(tb testing.TB, noDelay bool) *mqttServer {
	server := mosquitto.Start(tb, fmt.Sprint("persistence true\nmax_inflight_messages 256\nmax_queued_messages 0\nset_tcp_nodelay ", noDelay), "")
	return &mqttServer{Process: server.Process, tb: tb, address: server.Addresses[0]}
}

// discard leaves the machine to the next server. It kills this one first, which so sends no wills.
func (s *mqttServer) discard() {
	s.Kill()
	for _, d := range s.devices {
		assert.NoError(s.tb, d.conn.Close())
	}
	require.NoError(s.tb, os.RemoveAll(s.dir))
}

// inParallel runs a task for each number, 32 at a time.
func inParallel(tb testing.TB, count int, task func(int) error) {
	group, ctx := errgroup.WithContext(tb.Context())
	group.SetLimit(32)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return task(i) })
	}
	require.NoError(tb, group.Wait())
}

// connect connects devices whose ids are a prefix and a number.
func (s *mqttServer) connect(prefix string, count, bufferSize int, filter func(int) string) []*device {
	devices := make([]*device, count)
	inParallel(s.tb, count, func(i int) (err error) {
		devices[i], err = connectDevice(s.address, fmt.Sprint(prefix, "-", i), filter(i), bufferSize)
		return err
	})
	s.devices = append(s.devices, devices...)
	return devices
}

func noFilter(int) string { return "" }
