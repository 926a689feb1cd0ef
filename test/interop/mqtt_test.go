package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/security/certstest"
	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/mosquitto"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/internal/python"
)

const mqttNode = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@localhost:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
balsa.protocols=kafka,mqtt
`

// startMQTTNode starts one node, with these lines among its settings.
func startMQTTNode(t *testing.T, settings string) *procs.Process {
	server := procs.Spawn(t, exec.Command(procs.Build(t), "server", certstest.File(t, mqttNode+"log.dirs="+t.TempDir()+"\n"+settings)))
	manual.AwaitOutput(t, server, "the broker is ready")
	return server
}

// transcript is what the clients of a scenario have seen. Mosquitto is set where that is meant to differ from Want.
type transcript struct{ Got, Want, Mosquitto []string }

// playScenarios starts those of the folder mqtt, and returns what waits for their transcripts. The addresses are for TCP, TLS, and
// WebSocket over each.
func playScenarios(t *testing.T, authority string, addresses ...string) func() map[string]transcript {
	args := []string{filepath.Join("mqtt", "run.py"), authority}
	for _, address := range addresses {
		_, port, err := net.SplitHostPort(address)
		require.NoError(t, err)
		args = append(args, port)
	}
	command, err := python.Command(args...)
	require.NoError(t, err)
	player := procs.Spawn(t, command)
	return func() (transcripts map[string]transcript) {
		require.NoError(t, player.Wait())
		require.NoError(t, json.Unmarshal([]byte(player.Output()), &transcripts))
		return transcripts
	}
}

func TestMQTTAgainstMosquitto(t *testing.T) {
	authority := certstest.NewAuthority(t, "ca")
	keys := authority.Issue("node").KeyStore()
	withTLS := fmt.Sprintf("certfile %s\nkeyfile %[1]s\n", keys)
	peer := mosquitto.Start(t, "allow_anonymous false\nset_tcp_nodelay true\n"+mosquitto.PasswordFile(t, "alice", "secret"),
		"", withTLS, "protocol websockets", withTLS+"protocol websockets")
	awaitTheirs := playScenarios(t, authority.TrustStore(), peer.Addresses...)

	server := startMQTTNode(t, `balsa.protocol.mqtt.listeners=MQTT://localhost:1883,MQTTS://localhost:8883
		balsa.protocol.mqtt.allow.anonymous=false
		listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MQTTS:SSL
		ssl.keystore.type=PEM
		ssl.keystore.location=`+keys+`
		balsa.initial.users.file=`+certstest.File(t, "SCRAM-SHA-256=[name=alice,password=secret]"))
	ours, theirs := playScenarios(t, authority.TrustStore(), ":1883", ":8883", ":1883", ":8883")(), awaitTheirs()

	require.NotEmpty(t, ours)
	require.Len(t, theirs, len(ours))
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		t.Run(name, func(t *testing.T) {
			require.NotEmpty(t, ours[name].Want)
			assert.Equal(t, ours[name].Want, ours[name].Got, "balsa")
			if instead := theirs[name].Mosquitto; instead != nil {
				assert.Equal(t, instead, theirs[name].Got, "Mosquitto, which is known to differ")
			} else {
				assert.Equal(t, ours[name].Want, theirs[name].Got, "Mosquitto")
			}
		})
	}
	server.Terminate()
}

func TestKafkasClientsAndDevicesReachEachOther(t *testing.T) {
	server := startMQTTNode(t, "num.partitions=3\nbalsa.protocol.mqtt.listeners=MQTT://localhost:1883\nbalsa.protocol.mqtt.routes=sensors/#:readings")
	s := &manual.Shell{T: t, Dir: t.TempDir()}
	const read = `timeout 60 kcat -C -b localhost:9092 -e -q -X fetch.wait.max.ms=10 -f '%k %s %h\n' -t `
	s.Run("timeout 60 mosquitto_pub -V 311 -i thermometer -q 1 -t sensors/hall -m 21.5")
	s.Run("timeout 60 mosquitto_pub -V 5 -i door -q 2 -r -t home/door -m open -D publish content-type text/plain -D publish user-property by alice")
	for topic, want := range map[string][]string{
		"readings": {"sensors/hall", "21.5", "mqtt.qos=1", "mqtt.client=thermometer"},
		"mqtt":     {"home/door", "open", "mqtt.qos=2", "mqtt.client=door", "mqtt.retain=1", "mqtt.content-type=text/plain", "by=alice"},
	} {
		assert.ElementsMatch(t, want, captures(`([^\s,]+)`, s.Run(read+topic)), topic)
	}

	// The first two records are not for devices: one is in the wrong topic, and the other's key is a filter.
	const lamp = "timeout 60 mosquitto_sub -V 5 -c -i lamp -q 2 -t 'lamps/#' -t 'sensors/#' "
	s.Run(lamp + "-E")
	s.Run(`printf 'sensors/hall=astray\nlamps/+=wild\nlamps/hall=on\n' | timeout 60 kcat -P -b localhost:9092 -t mqtt -p 0 -K =`)
	s.Run("echo lamps/hall=off | timeout 60 kcat -P -b localhost:9092 -t mqtt -p 0 -K = -H mqtt.qos=2 -H mqtt.response-topic=done -H by=bob")
	assert.Equal(t, []string{"lamps/hall on 1", "lamps/hall off 2 done by:bob"}, lines(s.Run(lamp+"-C 2 -F '%t %p %q %R %P'")))
	server.Terminate()
}

func TestTheManualsMQTT(t *testing.T) {
	s := &manual.Shell{T: t, Dir: t.TempDir(), Variables: "PATH=" + filepath.Dir(procs.Build(t)) + ":$PATH\n"}
	dev := s.Spawn("balsa dev")
	manual.AwaitOutput(t, dev, "The cluster is ready")
	s.Variables += "mosquitto_sub() { timeout 60 mosquitto_sub \"$@\"; }\n"
	printed, _ := s.Follow("mqtt.md", "## Try it")
	assert.Equal(t, []string{"home/kitchen/temperature 21.5", "21.5", "Produced 1 record to mqtt.", "on"}, lines(printed))
	for _, port := range []string{"1884", "1885"} {
		assert.Equal(t, "21.5\n", s.Run("mosquitto_sub -t 'home/#' -C 1 -p "+port))
	}
	assert.NotContains(t, dev.Output(), "WARN")
	dev.Terminate()
}
