package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Three nodes' files, which a test adds lines to. A later line replaces an earlier one.
const (
	combined = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@c1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://b1:9092,CONTROLLER://c1:9093
`
	brokerOnly     = combined + "process.roles=broker\nnode.id=4\nlisteners=PLAINTEXT://b4:9092\n"
	controllerOnly = combined + "process.roles=controller\nlisteners=CONTROLLER://:9093\n"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func load(t *testing.T, file string, environ ...string) *Node {
	t.Helper()
	node, err := Load(Sources{File: write(t, file), Environ: environ})
	require.NoError(t, err)
	return node
}

// refusals loads each file, and wants its error to match a regular expression.
func refusals(t *testing.T, patternByFile map[string]string) {
	t.Helper()
	for file, pattern := range patternByFile {
		_, err := Load(Sources{File: write(t, file)})
		require.Error(t, err, file)
		assert.Regexp(t, pattern, err.Error())
	}
}

func TestNoSettingsGiveOneCombinedNode(t *testing.T) {
	node, err := Load(Sources{Environ: []string{"PATH=/bin"}})
	require.NoError(t, err)
	node.Settings = nil
	dir, err := filepath.Abs("/tmp/kafka-logs")
	require.NoError(t, err)
	assert.Equal(t, &Node{
		ID: 1, Broker: true, Controller: true, Quorum: []Voter{{1, "localhost:9093"}},
		Listeners: []Listener{
			{"PLAINTEXT", ":9092", "localhost", 9092, false, "PLAINTEXT"},
			{"CONTROLLER", "localhost:9093", "localhost", 9093, true, "PLAINTEXT"},
		},
		InterBrokerListener: "PLAINTEXT", LogDirs: []string{dir}, MetadataDir: dir,
		ElectionTimeout: time.Second, SnapshotBytes: 20 << 20, SnapshotInterval: time.Hour, RetentionBytes: 100 << 20,
		RetentionTime: 7 * 24 * time.Hour, RefillTimeout: 30 * time.Second, HeartbeatInterval: 2 * time.Second,
		SessionTimeout: 9 * time.Second, ControlledShutdown: true, ShutdownTimeout: 20 * time.Second,
		ReplicaLagTime: 30 * time.Second, DeleteTopics: true, MaxRequestBytes: 100 << 20, MaxConnections: 65536,
		IdleTimeout: 10 * time.Minute,
	}, node)
}

func TestAnyOfKafkasKeysDropsTheSingleNode(t *testing.T) {
	_, err := Load(Sources{Environ: []string{"KAFKA_NUM_PARTITIONS=3"}})
	require.ErrorContains(t, err, "process.roles: it must be set")

	node, err := Load(Sources{Environ: []string{"CLUSTER_ID=c", "KAFKA_HEAP_OPTS=-Xmx1g", "KAFKA_BALSA_HTTP_LISTENER=:9644"}})
	require.NoError(t, err)
	assert.Equal(t, []any{int32(1), "c", ":9644"}, []any{node.ID, node.ClusterID, node.HTTPListener})
}

func TestVariablesAlone(t *testing.T) {
	node, err := Load(Sources{Environ: []string{
		"KAFKA_PROCESS_ROLES=broker", "KAFKA_NODE_ID=4", "KAFKA_CONTROLLER_QUORUM_VOTERS=1@c1:9093",
		"KAFKA_LISTENER_NAME_A__B_SCRAM___SHA___512_SASL_JAAS_CONFIG=x",
	}})
	require.NoError(t, err)
	assert.EqualValues(t, 4, node.ID)
	assert.Equal(t, ":9092", node.Listeners[0].Bind)
	assert.Contains(t, node.Settings, "listener.name.a_b.scram-sha-512.sasl.jaas.config")
}

func TestPrecedence(t *testing.T) {
	node, err := Load(Sources{
		// The file alone would be refused: it is checked only after merging.
		File:      write(t, combined+"process.roles=broker\nnum.partitions=1\nbroker.rack=file\nmin.insync.replicas=1"),
		Environ:   []string{"KAFKA_PROCESS_ROLES=controller,broker", "KAFKA_NUM_PARTITIONS=2", "KAFKA_BROKER_RACK=variable"},
		Overrides: []string{"broker.rack=first", "broker.rack=a=b"},
	})
	require.NoError(t, err)
	assert.Equal(t, []any{true, true, int32(1), int32(2), "a=b"},
		[]any{node.Broker, node.Controller, node.MinISR, node.NumPartitions, node.Rack})
}

func TestBitnamisPrefix(t *testing.T) {
	node := load(t, combined, "KAFKA_CFG_DELETE_TOPIC_ENABLE=false", "KAFKA_BROKER_RACK=a", "KAFKA_CFG_BROKER_RACK=b",
		"KAFKA_CFG_NUM_PARTITIONS=2", "KAFKA_NUM_PARTITIONS=2")
	assert.False(t, node.DeleteTopics)
	assert.Equal(t, "a", node.Rack)
	assert.Equal(t, []string{"KAFKA_BROKER_RACK and KAFKA_CFG_BROKER_RACK set broker.rack to different values; " +
		"KAFKA_BROKER_RACK wins"}, node.Warnings)
}

func TestKubernetesServiceVariablesAreIgnoredInSilence(t *testing.T) {
	node := load(t, combined, "KAFKA_PORT=tcp://10.0.0.1:9092", "KAFKA_SERVICE_HOST=10.0.0.1", "KAFKA_SERVICE_PORT_PLAIN=9092",
		"KAFKA_PORT_9092_TCP=tcp://10.0.0.1:9092", "KAFKA_PORT_9092_TCP_ADDR=10.0.0.1", "KAFKA_BALSA_PORT=tcp://10.0.0.2:80")
	assert.Empty(t, node.Warnings)
	assert.Len(t, node.Settings, 5)
}

func TestLogLevel(t *testing.T) {
	assert.Equal(t, slog.LevelDebug, load(t, combined, "KAFKA_LOG4J_ROOT_LOGLEVEL=TRACE").LogLevel)
	assert.Equal(t, slog.LevelWarn, load(t, combined, "KAFKA_BALSA_LOG_LEVEL=warn", "KAFKA_LOG4J_ROOT_LOGLEVEL=INFO").LogLevel)
}

func TestKeysWithoutEffectAreReportedOnceWithoutTheirValues(t *testing.T) {
	node := load(t, combined+`num.io.threads=8
num.io.threads=hunter2
log.retention.hours=1
log.flush.interval.messages=9223372036854775807
message.max.bytes=200000000
ssl.key.password=hunter2
share.coordinator.state.topic.min.isr=1
authorizer.class.name=
logs.dir=hunter2
"hunter2";
`, "KAFKA_HEAP_OPTS=hunter2", "KAFKA_JMX_PORT=9", "KAFKA_VERSION=4", "KAFKA_OPTS=hunter2", "KAFKA_PORT=9092")
	require.Len(t, node.Warnings, 4)
	assert.Regexp(t, `neither.*: a malformed key \(.*line 15\), logs.dir \(.*line 14\), port \(variable KAFKA_PORT\)$`,
		node.Warnings[0])
	assert.Regexp(t, `JVM.*: KAFKA_HEAP_OPTS, KAFKA_JMX_PORT, KAFKA_OPTS, KAFKA_VERSION, num.io.threads$`, node.Warnings[1])
	assert.Regexp(t, `no records.*: log.flush.interval.messages, log.retention.hours, message.max.bytes$`, node.Warnings[2])
	assert.Regexp(t, `yet: authorizer.class.name, share.coordinator.state.topic.min.isr, ssl.key.password$`, node.Warnings[3])
	assert.NotContains(t, strings.Join(node.Warnings, "\n"), "hunter2")
	assert.Equal(t, "kafka-logs", filepath.Base(node.MetadataDir), "logs.dir is not log.dir")
}

func TestWhatBalsaCannotHonourStopsTheStart(t *testing.T) {
	refusals(t, map[string]string{
		combined + "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer": `authorizer.class.name .*no ACLs`,
		combined + "config.providers=env\nssl.key.password=${env:PASSWORD}":                        `ssl.key.password .*provider "env"`,
		combined + "log.dirs=${file:/etc/dirs:data}":                                               `log.dirs .*provider "file"`,
		combined + "balsa.http.listen=:80":                                                         `balsa.http.listen .*no such key.*balsa.http.listener`,
	})
	assert.Len(t, load(t, combined+"config.providers=env\nconfig.providers.env.class=x").Warnings, 1, "no value uses it")
}

func TestAnErrorSaysWhichKeyAndWhereAndWhatIsAllowed(t *testing.T) {
	refusals(t, map[string]string{
		combined + "num.partitions=0":                            `^num.partitions \(.*server.properties, line 6\): "0" .* from 1 to`,
		combined + "num.partitions=3 # three":                    `a comment needs a line of its own`,
		combined + "default.replication.factor=40000":            `from 1 to 32767`,
		combined + "delete.topic.enable=no\nmax.connections=":    `(?s)max.connections.*line 7.*delete.topic.enable.*true or false`,
		combined + "log.segment.bytes=1k":                        `log.segment.bytes .*line 6.*at least 1048576`,
		combined + "connections.max.idle.ms=0":                   `or -1 for no limit`,
		combined + "balsa.http.listener=9644":                    `HOST:PORT`,
		combined + "balsa.log.level=loud":                        `debug, info`,
		combined + "broker.rack=" + strings.Repeat("r", 256):     `at most 255 bytes`,
		combined + "broker.session.timeout.ms=2000":              `broker.heartbeat.interval.ms is 2000, but must be less`,
		brokerOnly + "broker.session.timeout.ms=1000":            `must be less`,
		controllerOnly + "broker.heartbeat.interval.ms=10000000": `must be less`,
	})
	_, err := Load(Sources{File: write(t, combined), Environ: []string{"KAFKA_CFG_NUM_PARTITIONS=x"}})
	require.ErrorContains(t, err, "num.partitions (variable KAFKA_CFG_NUM_PARTITIONS)")
	_, err = Load(Sources{File: write(t, combined), Overrides: []string{"num.partitions=x"}})
	require.ErrorContains(t, err, "num.partitions (--override)")
	_, err = Load(Sources{Overrides: []string{"a=b", "hunter2"}})
	require.EqualError(t, err, "--override number 2 is not of the form key=value")
	_, err = FromSettings(map[string]string{"num.partitions": "x"})
	require.ErrorContains(t, err, `num.partitions: "x" is not allowed`)
}

func TestValuesAtTheirLimits(t *testing.T) {
	node := load(t, combined+`metadata.max.retention.ms=-9223372036854775808
replica.lag.time.max.ms=9223372036854775807
connections.max.idle.ms=-1
unclean.leader.election.enable=TRUE`)
	assert.Negative(t, node.RetentionTime)
	assert.Equal(t, longest, node.ReplicaLagTime)
	assert.Zero(t, node.IdleTimeout)
	assert.True(t, node.UncleanElection)
	assert.Equal(t, time.Second, load(t, controllerOnly+"broker.session.timeout.ms=1000").SessionTimeout,
		"the brokers' interval is not known here")
}

func TestDirectories(t *testing.T) {
	base := t.TempDir()
	t.Chdir(base)
	a, b := filepath.Join(base, "a"), filepath.Join(base, "b")
	for file, want := range map[string][]any{
		combined + "log.dir=a":                        {[]string{a}, a},
		combined + "log.dirs=./b/, a,\nlog.dir=c":     {[]string{b, a}, b},
		combined + "log.dirs=a\nmetadata.log.dir=b":   {[]string{a}, b},
		combined + "log.dirs=a,b\nmetadata.log.dir=b": {[]string{a, b}, b},
		controllerOnly + "log.dirs=a,b":               {[]string(nil), a},
	} {
		node := load(t, file)
		assert.Equal(t, want, []any{node.LogDirs, node.MetadataDir}, file)
	}
	assert.NoDirExists(t, a)
	refusals(t, map[string]string{combined + "log.dirs=a,./a/": `twice`, combined + `log.dirs="/data"`: `without quotation marks`})
}
