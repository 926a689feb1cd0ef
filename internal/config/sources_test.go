package config

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFormVariablesOnly(t *testing.T) {
	node, err := Load(Sources{Environ: []string{
		"KAFKA_PROCESS_ROLES=broker", "KAFKA_NODE_ID=4", "KAFKA_CONTROLLER_QUORUM_VOTERS=1@c1:9093",
	}})
	require.NoError(t, err)
	assert.EqualValues(t, 4, node.ID)
	assert.Equal(t, ":9092", node.Listeners[0].Bind)
}

func TestFormNoSettingsAtAll(t *testing.T) {
	node, err := Load(Sources{Environ: []string{"PATH=/bin"}})
	require.NoError(t, err)
	node.Settings = nil
	dir, err := filepath.Abs("/tmp/kafka-logs")
	require.NoError(t, err)
	assert.Equal(t, &Node{
		ID: 1, Broker: true, Controller: true, Quorum: []Voter{{1, "localhost:9093"}}, Protocols: []string{"kafka"},
		Listeners: []Listener{
			{"PLAINTEXT", ":9092", "localhost", 9092, false, "PLAINTEXT"},
			{"CONTROLLER", "localhost:9093", "localhost", 9093, true, "PLAINTEXT"},
		},
		InterBrokerListener: "PLAINTEXT", LogDirs: []string{dir}, MetadataDir: dir,
		ElectionTimeout: time.Second, SnapshotBytes: 20 << 20, SnapshotInterval: time.Hour, RetentionBytes: 100 << 20,
		RetentionTime: 7 * 24 * time.Hour, RefillTimeout: 30 * time.Second, HeartbeatInterval: 2 * time.Second,
		SessionTimeout: 9 * time.Second, ControlledShutdown: true, ShutdownTimeout: 20 * time.Second,
		Cleaner: true, CleanerBackoff: 15 * time.Second, CleanerBufferBytes: 128 << 20, ScrubInterval: 7 * 24 * time.Hour,
		RetentionInterval: 5 * time.Minute, MaxFetchBytes: 55 << 20, FetchSessions: 1000, BalanceLeaders: true, BalanceSeconds: 300,
		ReplicaLagTime: 30 * time.Second, AutoCreateTopics: true, MaxPagePartitions: 2000, DeleteTopics: true, MaxRequestBytes: 100 << 20, MaxConnections: 65536,
		IdleTimeout: 10 * time.Minute,
		Security: Security{
			Guards: map[string]*Guard{}, ControllerListener: "CONTROLLER", HandshakeTimeout: 10 * time.Second, FailureDelay: 100 * time.Millisecond,
			TokenLifetime: 7 * 24 * time.Hour, TokenPeriod: 24 * time.Hour, TokenCheckInterval: time.Hour,
			QuotaWindow: time.Second, QuotaSpan: 10 * time.Second, MutationSpan: 11 * time.Second,
		},
		Worker: Worker{Enabled: true, MaxInstances: 64, MaxMemoryBytes: 256 << 20},
		Groups: Groups{
			InitialDelay: 3 * time.Second, ClassicSession: Allowed{0, 6 * time.Second, 30 * time.Minute}, ClassicMaxSize: 1<<31 - 1,
			ConsumerSession: Allowed{45 * time.Second, 45 * time.Second, time.Minute}, ConsumerMaxSize: 1<<31 - 1,
			ConsumerHeartbeat: Allowed{5 * time.Second, 5 * time.Second, 15 * time.Second}, Assignors: []string{"uniform", "range"},
			Upgrade: true, Downgrade: true, MaxMetadataBytes: 4096, CommitTimeout: 5 * time.Second, RetentionMinutes: 7 * 24 * 60,
			RetentionInterval: 10 * time.Minute, Topic: InternalTopic{Partitions: 50, SegmentBytes: 100 << 20},
		},
		Transactions: Transactions{15 * time.Minute, 7 * 24 * time.Hour, InternalTopic{Partitions: 50, SegmentBytes: 100 << 20}},
	}, node)
}

func TestFormAnySettingDropsTheSingleNode(t *testing.T) {
	_, err := Load(Sources{Environ: []string{"KAFKA_NUM_PARTITIONS=3"}})
	require.ErrorContains(t, err, "process.roles: it must be set")

	node, err := Load(Sources{Environ: []string{"CLUSTER_ID=c", "KAFKA_HEAP_OPTS=-Xmx1g", "KAFKA_BALSA_HTTP_LISTENER=:9644"}})
	require.NoError(t, err)
	assert.Equal(t, []any{int32(1), "c", ":9644"}, []any{node.ID, node.ClusterID, node.HTTPListener})
}

func TestFormFilePlusVariables(t *testing.T) {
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

func TestFormUnderscoresInNames(t *testing.T) {
	node := load(t, combined, "KAFKA_LISTENER_NAME_A__B_SCRAM___SHA___512_SASL_JAAS_CONFIG=x")
	assert.Equal(t, "x", node.Settings["listener.name.a_b.scram-sha-512.sasl.jaas.config"])
}

func TestFormKafkaCfgPrefix(t *testing.T) {
	node := load(t, combined, "KAFKA_CFG_NUM_PARTITIONS=2")
	assert.EqualValues(t, 2, node.NumPartitions)
	assert.Empty(t, node.Warnings)
}

func TestFormBothPrefixesInOnePod(t *testing.T) {
	node := load(t, combined, "KAFKA_CFG_DELETE_TOPIC_ENABLE=false", "KAFKA_BROKER_RACK=a", "KAFKA_CFG_BROKER_RACK=b",
		"KAFKA_CFG_NUM_PARTITIONS=2", "KAFKA_NUM_PARTITIONS=2")
	assert.False(t, node.DeleteTopics)
	assert.Equal(t, "a", node.Rack)
	assert.Equal(t, []string{"KAFKA_BROKER_RACK and KAFKA_CFG_BROKER_RACK set broker.rack to different values; " +
		"KAFKA_BROKER_RACK wins"}, node.Warnings)
}

func TestFormLauncherVariables(t *testing.T) {
	node := load(t, combined, "KAFKA_HEAP_OPTS=-Xmx1g", "KAFKA_JVM_OPTS=x", "KAFKA_JVM_PERFORMANCE_OPTS=x", "KAFKA_JMX_PORT=9",
		"KAFKA_VERSION=4", "KAFKA_OPTS=-Dx=y")
	assert.Len(t, node.Settings, 5)
	assert.Equal(t, []string{jvmOnly.warning + ": KAFKA_HEAP_OPTS, KAFKA_JMX_PORT, KAFKA_JVM_OPTS, KAFKA_JVM_PERFORMANCE_OPTS, " +
		"KAFKA_OPTS, KAFKA_VERSION"}, node.Warnings)

	node = load(t, combined, "KAFKA_OPTS=-Djava.security.auth.login.config=/etc/jaas.conf")
	assert.Equal(t, []string{noUse.warning + ": KAFKA_OPTS"}, node.Warnings)
}

func TestFormLog4jRootLogLevel(t *testing.T) {
	assert.Equal(t, slog.LevelDebug, load(t, combined, "KAFKA_LOG4J_ROOT_LOGLEVEL=TRACE").LogLevel)
	assert.Equal(t, slog.LevelWarn, load(t, combined, "KAFKA_BALSA_LOG_LEVEL=warn", "KAFKA_LOG4J_ROOT_LOGLEVEL=INFO").LogLevel)
}

func TestFormKubernetesServiceVariables(t *testing.T) {
	node := load(t, combined, "KAFKA_PORT=tcp://10.0.0.1:9092", "KAFKA_SERVICE_HOST=10.0.0.1", "KAFKA_SERVICE_PORT_PLAIN=9092",
		"KAFKA_PORT_9092_TCP=tcp://10.0.0.1:9092", "KAFKA_PORT_9092_TCP_ADDR=10.0.0.1", "KAFKA_BALSA_PORT=tcp://10.0.0.2:80")
	assert.Empty(t, node.Warnings)
	assert.Len(t, node.Settings, 5)
}

func TestFormRepeatedKey(t *testing.T) {
	const file = combined + "num.partitions=wrong\nnum.partitions=3"
	assert.EqualValues(t, 3, load(t, file).NumPartitions)
	assert.Regexp(t, `line 7$`, explained(t, "num.partitions", file).Source)
}
