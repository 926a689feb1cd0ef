package config

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/configdef"
)

func TestAnErrorSaysWhichKeyAndWhereAndWhatIsAllowed(t *testing.T) {
	refusals(t, map[string]string{
		combined + "num.partitions=0":                              `^num.partitions \(.*server.properties, line 6\): "0" .* from 1 to`,
		combined + "num.partitions=3 # three":                      `a comment needs a line of its own`,
		combined + `num.partitions="3"`:                            `quotation marks count as part of a value`,
		combined + "listeners=" + strings.Repeat("A://:1,", 1<<16): `^listeners .*the most allowed is 32767$`,
		combined + "default.replication.factor=40000":              `from 1 to 32767`,
		combined + "delete.topic.enable=no\nmax.connections=":      `(?s)max.connections.*line 7.*delete.topic.enable.*true or false`,
		combined + "log.segment.bytes=1k":                          `log.segment.bytes .*line 6.*at least 1048576`,
		combined + "connections.max.idle.ms=0":                     `or -1 for no limit`,
		combined + "balsa.http.listener=9644":                      `HOST:PORT`,
		combined + "balsa.log.level=loud":                          `debug, info`,
		combined + "broker.rack=" + strings.Repeat("r", 256):       `at most 255 bytes`,
		combined + "broker.session.timeout.ms=2000":                `broker.heartbeat.interval.ms is 2000, but must be less`,
		brokerOnly + "broker.session.timeout.ms=1000":              `must be less`,
		controllerOnly + "broker.heartbeat.interval.ms=10000000":   `must be less`,
	})
	_, err := Load(Sources{File: write(t, combined), Environ: []string{"KAFKA_CFG_NUM_PARTITIONS=x"}})
	require.ErrorContains(t, err, "num.partitions (variable KAFKA_CFG_NUM_PARTITIONS)")
	_, err = Load(Sources{File: write(t, combined), Overrides: []string{"num.partitions=x"}})
	require.ErrorContains(t, err, "num.partitions (--override)")
	_, err = Load(Sources{File: write(t, combined), Overrides: []string{"a=b", "hunter2"}})
	require.EqualError(t, err, "--override number 2 is not of the form key=value")
	_, err = FromSettings(map[string]string{"num.partitions": "x"})
	require.ErrorContains(t, err, `num.partitions: "x" is not allowed`)
}

func TestValuesAtTheirLimits(t *testing.T) {
	node := load(t, combined+`metadata.max.retention.ms=-9223372036854775808
replica.lag.time.max.ms=9223372036854775807
connections.max.idle.ms=-2
max.connections=0
unclean.leader.election.enable=TRUE`)
	assert.Negative(t, node.RetentionTime)
	assert.Equal(t, longest, node.ReplicaLagTime)
	assert.Zero(t, node.IdleTimeout)
	assert.Zero(t, node.MaxConnections)
	assert.True(t, node.UncleanElection)
	assert.Equal(t, time.Second, load(t, controllerOnly+"broker.session.timeout.ms=1000").SessionTimeout,
		"the brokers' interval is not known here")
}

func TestEveryKeyOfKafkasTakesItsDefaultAndRefusesAnotherType(t *testing.T) {
	defaults := ""
	for _, def := range configdef.BrokerKeys() {
		if def.Default != nil && !readWithOthers(def.Key) {
			defaults += def.Key + "=" + *def.Default + "\n"
		}
		switch def.Type {
		case configdef.Boolean, configdef.Short, configdef.Int, configdef.Long, configdef.Double:
			if !def.RuntimeOnly() {
				assert.Regexp(t, `^`+def.Key+` \(.*line 6\): "x" is not allowed: want [^\n]+$`, refusal(t, combined+def.Key+"=x"))
			}
		}
	}
	assert.Empty(t, load(t, combined+defaults).UnknownKeys)
}

// Kafka 4.4.0 refuses each of these, and takes each of those in the next test.
func TestValuesThatKafkaRefuses(t *testing.T) {
	for lines, pattern := range map[string]string{
		"broker.session.timeout.ms=3000000000":                   `32 bits`,
		"num.io.threads=0":                                       `at least 1`,
		"num.io.threads=8 # cores":                               `a comment needs a line of its own`,
		"ssl.client.auth=REQUIRED":                               `one of required, requested, none`,
		"listener.name.plaintext.max.connections=x":              `whole number`,
		"log.retention.hours=0":                                  `or -1 for no limit`,
		"log.cleaner.threads=0":                                  `at least 1 of`,
		"log.cleaner.threads=128":                                `over 1 MiB`,
		"offsets.topic.compression.codec=7":                      `4 \(zstd\)`,
		"group.coordinator.rebalance.protocols=consumer":         `has classic in it`,
		"group.share.assignors=simple,com.example.Other":         `one assignor`,
		"group.streams.rack.aware.assignment.tags=a,a":           `each tag once`,
		"max.connections.per.ip=0":                               `unless max.connections.per.ip.overrides is set`,
		"max.connections.per.ip.overrides=127.0.0.1:x":           `HOST:COUNT`,
		"early.start.listeners=OTHER":                            `names from listeners`,
		"cordoned.log.dirs=/b\nlog.dirs=/a":                      `directories from log.dirs`,
		"metrics.recording.level=x":                              `INFO, DEBUG or TRACE`,
		"group.consumer.heartbeat.interval.ms=1":                 `at least group.consumer.min.heartbeat.interval.ms, which is 5000`,
		"group.consumer.max.session.timeout.ms=1":                `at least group.consumer.session.timeout.ms, which is 45000`,
		"queued.max.request.bytes=1":                             `at least socket.request.max.bytes`,
		"connection.failed.authentication.delay.ms=600000":       `less than connections.max.idle.ms`,
		"connections.max.idle.ms=100":                            `more than connection.failed.authentication.delay.ms, which is 100`,
		"replica.fetch.wait.max.ms=9\nreplica.lag.time.max.ms=8": `at most replica.lag.time.max.ms \(.*line 7\), which is 8`,
	} {
		key, _, _ := strings.Cut(lines, "=")
		assert.Regexp(t, `^`+key+` \(.*line 6\): .*`+pattern+`[^\n]*$`, refusal(t, combined+lines))
	}
}

func TestValuesThatKafkaTakes(t *testing.T) {
	for _, lines := range []string{
		"log.cleaner.threads=127",
		"early.start.listeners=CONTROLLER",
		"cordoned.log.dirs=*",
		"cordoned.log.dirs=/a\nlog.dirs=/a,/b",
		"group.streams.heartbeat.interval.ms=100\ngroup.streams.min.heartbeat.interval.ms=100",
		"unstable.api.versions.enable=False",
		"ssl.truststore.certificates=" + strings.Repeat("x", 1<<16),
	} {
		assert.Len(t, load(t, combined+lines).Warnings, 1, "%.100s", lines)
	}
	for _, lines := range []string{
		"log.retention.ms=1\nlog.retention.hours=0", "log.flush.interval.ms=5\nlog.flush.scheduler.interval.ms=-1",
		"max.connections.per.ip=0\nmax.connections.per.ip.overrides=127.0.0.1:5,[::1]:5", "listener.name.plaintext.max.connection.creation.rate=5",
	} {
		assert.Empty(t, load(t, combined+lines).Warnings, lines)
	}
	keptWithoutEffect(t, runtimeOnly, "leader.replication.throttled.rate", "x")
	keptWithoutEffect(t, noListener, "listener.name.other.max.connections", "x")
	keptWithoutEffect(t, noListener, "listener.name.PLAINTEXT.max.connections", "x")
	keptWithoutEffect(t, notYet, "listener.name.plaintext.socket.send.buffer.bytes", "5")
	assert.Empty(t, load(t, combined+"listener.name.plaintext.max.connections=5").Warnings)
	keptWithoutEffect(t, noUse, "super.users", "User:a;User:b")
	assert.Equal(t, 1, load(t, combined+"transaction.state.log.min.isr=1").Transactions.Topic.MinISR)
	keptWithoutEffect(t, otherState, "transaction.partition.verification.enable", "false")
}

func TestAnEmptyListenerKeyIsExplainedByWhatAppliesInstead(t *testing.T) {
	assert.Equal(t, new("PLAINTEXT"), explained(t, keyInterBrokerListener, combined+keyInterBrokerListener+"=").Value)
}

func TestOrdersNameKeysWithDefaults(t *testing.T) {
	for _, o := range orders() {
		for _, key := range []string{o.low, o.high} {
			_, sound := newSettings().whole(key)
			assert.True(t, sound, key)
		}
	}
}

func TestAnHonouredKeyIsNotHeldToTheDefaultOfAnIgnoredOne(t *testing.T) {
	assert.Equal(t, time.Millisecond, load(t, combined+"replica.lag.time.max.ms=1").ReplicaLagTime)
}

func TestAnAuthorizerStopsTheStart(t *testing.T) {
	assert.Regexp(t, `authorizer.class.name .*cannot load Java classes`, refusal(t, combined+"authorizer.class.name=com.example.Own"))
}

func TestAllFaultsAreReportedAtOnceAndNoneThatFollowsFromAnother(t *testing.T) {
	var keys []string
	for line := range strings.Lines(refusal(t, combined+`node.id=one
listeners=9092
advertised.listeners=9092
listener.security.protocol.map=PLAINTEXT
controller.quorum.voters=c1
log.dirs="/data"
broker.session.timeout.ms=soon
group.consumer.min.session.timeout.ms=soon
group.consumer.session.timeout.ms=6000
balsa.nonsense=1`)) {
		keys = append(keys, strings.Fields(line)[0])
	}
	assert.ElementsMatch(t, []string{
		keyNodeID, keyListeners, keyAdvertised, keyProtocolMap, keyVoters, keyLogDirs, keySession,
		"group.consumer.min.session.timeout.ms", "balsa.nonsense",
	}, keys)

	assert.Regexp(t, `line 6: a value has no key.*\n.*line 7: log.dirs: \\u must.*\nnum.partitions`,
		refusal(t, combined+"=a\nlog.dirs=C:\\users\nnum.partitions=0"))
	lines := strings.Split(refusal(t, combined+strings.Repeat("=a\n", 1000)), "\n")
	assert.Equal(t, []string{"there are more faults than these 50"}, lines[maxFaults:])
}

func TestPiecesOfASecretAreNotShownAsKeys(t *testing.T) {
	node := load(t, combined+"ssl.keystore.key=-----BEGIN\nhunter2MIIEvQ\nhunter2AoGB==\n\"hunter2\";")
	require.Len(t, node.Warnings, 2)
	assert.Equal(t, 3, strings.Count(node.Warnings[0], "a malformed key ("))
	assert.NotContains(t, strings.Join(node.Warnings, "\n"), "hunter2")
}

func TestMessagesCannotUpsetATerminal(t *testing.T) {
	assert.Regexp(t, `^balsa.\\x1b\[2J [^\n]*\n[^\n]*/a\\n\\u202e twice[^\n]*$`,
		refusal(t, combined+`balsa.\u001b[2J=1`+"\n"+`log.dirs=/a\n\u202e,/a\n\u202e/`))
	node := load(t, combined, "KAFKA_\x1b_OPTS=1", "KAFKA_\x1b=1")
	require.Len(t, node.Warnings, 2)
	assert.NotContains(t, strings.Join(append(node.Warnings, node.UnknownKeys...), ""), "\x1b")
}

func TestALimitOfNoConnectionsIsWarnedOf(t *testing.T) {
	for _, key := range []string{"max.connections", "listener.name.plaintext.max.connections"} {
		assert.Regexp(t, "^"+key+" .*line 6.* every client will be turned away", strings.Join(load(t, combined+key+"=0").Warnings, "\n"))
	}
}
