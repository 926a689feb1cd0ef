package cli

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
)

// inNewDirectory moves to a directory that holds only a server.properties, with lines from the
// seventh on.
func inNewDirectory(t *testing.T, lines string) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("server.properties", []byte(`process.roles=broker,controller
node.id=1
controller.quorum.voters=1@localhost:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
log.dirs=data
`+lines), 0o600))
}

func checkedSettings(t *testing.T, flags ...string) map[string]config.Effective {
	t.Helper()
	settings := map[string]config.Effective{}
	for _, setting := range decode[configReport](t, succeed(t, "config check server.properties --json", flags...)).Settings {
		assert.NotContains(t, settings, setting.Key)
		settings[setting.Key] = setting
	}
	return settings
}

var columnGap = regexp.MustCompile(`  +`)

func TestConfigCheckShowsValueSourceAndEffect(t *testing.T) {
	inNewDirectory(t, "num.io.threads=8\nlogs.dir=x\ndelete.topic.enable=FALSE\nlog.dir=y\nnum.partitions=1")
	t.Setenv("KAFKA_BROKER_RACK", "west")
	shown := columnGap.ReplaceAllString(succeed(t, "config check server.properties --override num.partitions=6"), "|")
	for _, row := range []string{
		"KEY|SOURCE|HONOURED|VALUE",
		"advertised.listeners|default|yes|PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
		"broker.rack|variable KAFKA_BROKER_RACK|yes|west",
		"broker.session.timeout.ms|default|yes|9000",
		"cluster.id|default|yes|(the quorum's)",
		"delete.topic.enable|server.properties, line 9|yes|false",
		"log.dir|server.properties, line 10|no: log.dirs is set|y",
		"logs.dir|server.properties, line 8|no: unknown key|(hidden; did you mean log.dir?)",
		"num.io.threads|server.properties, line 7|no: only for a JVM|8",
		"num.partitions|--override|yes|6",
		"Warning: ignoring settings that only a JVM has use for: num.io.threads",
	} {
		assert.Contains(t, strings.Split(shown, "\n"), row)
	}
	assert.Equal(t, config.Effective{
		Key: "logs.dir", Hidden: true, Source: "server.properties, line 8", Note: "unknown key", Suggestion: "log.dir",
	}, checkedSettings(t)["logs.dir"])
}

func TestConfigCheckListsKafkasOtherDefaultsOnlyWithAll(t *testing.T) {
	inNewDirectory(t, "")
	assert.Len(t, checkedSettings(t), len(config.Honoured()))
	all := checkedSettings(t, "--all")
	for _, def := range configdef.BrokerKeys() {
		_, listed := all[def.Key]
		assert.Equal(t, !def.RuntimeOnly(), listed, def.Key)
	}
	assert.Equal(t, config.Effective{Key: "log.retention.hours", Value: new("168"), Source: "default", Honoured: true},
		all["log.retention.hours"])
}

func TestConfigCheckShowsNoSecret(t *testing.T) {
	inNewDirectory(t, `ssl.key.password=hunter2
listener.name.plaintext.plain.sasl.jaas.config=hunter2
ssl.key.pasword=hunter2
zookeeper.ssl.keystore.password=hunter2
rsm.config.secret=hunter2
hunter2
config.providers=env
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.vault.param.token=hunter2
sasl.oauthbearer.token.endpoint.url=${env:URL}`)
	t.Setenv("URL", "hunter2")
	t.Setenv("KAFKA_OPTS", "-Dpassword=hunter2")
	for _, flags := range []string{"", "--all", "--json"} {
		shown := succeed(t, "config check server.properties --override ssl.keystore.key=hunter2 "+flags)
		assert.Contains(t, shown, "${env:URL}")
		assert.NotContains(t, shown, "hunter2")
	}
}

func TestConfigCheckKeepsValuesFromUpsettingTheTerminal(t *testing.T) {
	const rack = "a\x1b[2J\n\tb\u009b\u202e\x7f\U000e0001"
	inNewDirectory(t, "")
	plain := succeed(t, "config check server.properties")
	odd := succeed(t, "config check server.properties --override", "broker.rack="+rack)
	assert.Equal(t, strings.Count(plain, "\n"), strings.Count(odd, "\n"))

	t.Setenv("KAFKA_"+rack, "1")
	t.Setenv("KAFKA_BROKER_RACK", rack)
	assert.Equal(t, rack, *checkedSettings(t)["broker.rack"].Value)
	for _, flags := range []string{"", "--json", "--override balsa.\x1b=1"} {
		stdout, stderr, _ := run(t, "config check server.properties "+flags)
		assert.Negative(t, strings.IndexFunc(stdout+stderr, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }), flags)
	}
}

func TestConfigCheckRefusesAsTheStartDoes(t *testing.T) {
	inNewDirectory(t, "num.partitions=0\nnum.io.threads=many\nbalsa.log.levl=info")
	_, want, _ := run(t, "server server.properties")
	assert.Equal(t, 3, strings.Count(want, "\n"))
	fail(t, want, "config check server.properties")
	fail(t, want, "config check server.properties --json")

	inNewDirectory(t, "")
	require.NoError(t, os.Mkdir("data", 0o700))
	require.NoError(t, os.WriteFile(filepath.Join("data", "meta.properties"), nil, 0o600))
	_, want, _ = run(t, "server server.properties")
	stdout, stderr, status := run(t, "config check server.properties")
	assert.Equal(t, 1, status)
	assert.Contains(t, stdout, "log.dirs")
	assert.Contains(t, stderr, "Apache Kafka's own data")
	assert.Equal(t, want, stderr)
}

func TestConfigCheckAsksTheHandlers(t *testing.T) {
	inNewDirectory(t, "balsa.protocols=kafka,mqtt\nbalsa.protocol.mqtt.topic=devices")
	assert.Equal(t, new("devices"), checkedSettings(t)["balsa.protocol.mqtt.topic"].Value)
	for setting, want := range map[string]string{
		"balsa.protocol.mqtt.prot=1":                  "the mqtt handler: it has no setting balsa.protocol.mqtt.prot",
		"balsa.protocol.mqtt.max.packet.bytes=70,000": "want a whole number",
		"balsa.protocol.kafka.port=1":                 "the kafka handler: it has no setting",
		"balsa.protocols=kafka,mqqt":                  "the mqqt handler, which balsa.protocols asks for",
	} {
		fail(t, want, "config check server.properties --override", setting)
	}
}

func TestConfigCheckBindsAndWritesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	inNewDirectory(t, "balsa.http.listener="+taken.Addr().String())
	succeed(t, "config check server.properties")
	left, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestTheManualShowsWhatConfigCheckPrints(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)\\$ balsa (config check .*?)\n(.*?)```").FindStringSubmatch(string(manual))
	require.NotNil(t, example)
	inNewDirectory(t, "num.io.threads=8\nnum.partition=6")
	shown := strings.Split(columnGap.ReplaceAllString(succeed(t, example[1]), "|"), "\n")
	for row := range strings.SplitSeq(columnGap.ReplaceAllString(example[2], "|"), "\n") {
		if row != "…" {
			assert.Contains(t, shown, row)
		}
	}
}
