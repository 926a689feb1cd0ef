package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/test/internal/procs"
)

func (k *tools) testConfigCommand(t *testing.T) {
	t.Run("topics", k.testTopicConfigs)
	t.Run("groups", k.testGroupConfigs)
	t.Run("one broker", k.testBrokerConfigs)
	t.Run("all brokers", k.testDefaultConfigs)
	t.Run("loggers", k.testLoggerConfigs)
	t.Run("through a controller", k.testConfigsThroughAController)
}

// testConfigsThroughAController is the way to mend a setting while no broker is up.
func (k *tools) testConfigsThroughAController(t *testing.T) {
	for _, entity := range []string{"--entity-default", "--entity-name 2"} {
		configs := k.tool("ConfigCommand", viaController, "--entity-type brokers", entity)
		assert.Contains(t, configs.succeeds(t, "--alter --add-config max.connections=5000"), "Completed updating")
		procs.Eventually(t, func() error { // a standby may be a moment behind
			if output := configs.succeeds(t, "--describe"); !strings.Contains(output, "max.connections=5000") {
				return fmt.Errorf("the change does not show in %q", output)
			}
			return nil
		})
		configs.succeeds(t, "--alter --delete-config max.connections")
	}
	k.create(t, "by-controller", []int32{4})
	k.tool("ConfigCommand", viaController, "--entity-type topics --entity-name by-controller").
		prints(t, "--alter --add-config retention.ms=5", "Completed updating config for topic by-controller.")
	assert.Equal(t, settings{"retention.ms": "5"}, k.topicSettings(t, "by-controller"))
}

func (k *tools) testTopicConfigs(t *testing.T) {
	k.create(t, "tuned", []int32{4, 5, 6})
	topics := k.tool("ConfigCommand", viaBroker, "--entity-type topics")
	configs := k.tool(topics.start, "--entity-name tuned")
	const heading, done = "Dynamic configs for topic tuned are:", "Completed updating config for topic tuned."
	const retention = "retention.ms=600000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=600000}"

	configs.prints(t, "--describe", heading)
	configs.prints(t, "--alter --add-config retention.ms=600000,cleanup.policy=[compact,delete]", done)
	assert.Equal(t, settings{"retention.ms": "600000", "cleanup.policy": "compact,delete"}, k.topicSettings(t, "tuned"))
	configs.prints(t, "--describe", heading, retention, "cleanup.policy=compact,delete sensitive=false "+
		"synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}")
	assert.Subset(t, lines(configs.succeeds(t, "--describe --all")), []string{
		"All configs for topic tuned are:", retention,
		"max.message.bytes=1048588 sensitive=false synonyms={DEFAULT_CONFIG:message.max.bytes=1048588}",
		"file.delete.delay.ms=1000 sensitive=false " +
			"synonyms={STATIC_BROKER_CONFIG:log.segment.delete.delay.ms=1000, DEFAULT_CONFIG:log.segment.delete.delay.ms=60000}",
	})
	assert.Subset(t, lines(topics.succeeds(t, "--describe")), []string{heading, retention, "Dynamic configs for topic marker are:"})

	configs.fails(t, "--alter --add-config retention.ms=soon", "InvalidConfigurationException")
	configs.fails(t, "--alter --add-config no.such.key=1", "InvalidConfigurationException")
	topics.fails(t, "--entity-name unknown --alter --add-config retention.ms=1", "UnknownTopicOrPartitionException")
	topics.prints(t, "--entity-name unknown --describe", "The topic 'unknown' doesn't exist and doesn't have dynamic config.")

	configs.prints(t, "--alter --delete-config cleanup.policy", done)
	assert.Equal(t, settings{"retention.ms": "600000"}, k.topicSettings(t, "tuned"))
}

func (k *tools) testGroupConfigs(t *testing.T) {
	configs := k.tool("ConfigCommand", viaBroker, "--entity-type groups --entity-name billing")
	const done = "Completed updating config for group billing."
	configs.prints(t, "--alter --add-config consumer.session.timeout.ms=60000", done)
	procs.Eventually(t, func() error {
		if output := configs.succeeds(t, "--describe"); !strings.Contains(output, "DYNAMIC_GROUP_CONFIG:consumer.session.timeout.ms=60000") {
			return fmt.Errorf("the change does not show in %q", output)
		}
		return nil
	})
	configs.fails(t, "--alter --add-config consumer.session.timeout.ms=1000", "InvalidConfigurationException")
	configs.prints(t, "--alter --delete-config consumer.session.timeout.ms", done)
}

func (k *tools) testBrokerConfigs(t *testing.T) {
	brokers := k.tool("ConfigCommand", viaBroker, "--entity-type brokers")
	configs := k.tool(brokers.start, "--entity-name 5")
	const heading, done = "Dynamic configs for broker 5 are:", "Completed updating config for broker 5."
	const size = "message.max.bytes=2000000 sensitive=false " +
		"synonyms={DYNAMIC_BROKER_CONFIG:message.max.bytes=2000000, DEFAULT_CONFIG:message.max.bytes=1048588}"

	configs.prints(t, "--alter --add-config message.max.bytes=2000000", done)
	assert.Equal(t, settings{"message.max.bytes": "2000000"}, k.brokerSettings(t, 5))
	assert.Empty(t, k.brokerSettings(t, 4))
	configs.prints(t, "--describe", heading, size)
	assert.Subset(t, lines(brokers.succeeds(t, "--describe")), []string{"Dynamic configs for broker 4 are:", heading, size})
	all := configs.succeeds(t, "--describe --all")
	assert.Subset(t, lines(all), []string{
		"All configs for broker 5 are:", size,
		"broker.rack=rack-5 sensitive=false synonyms={STATIC_BROKER_CONFIG:broker.rack=rack-5}",
		"log.retention.hours=72 sensitive=false synonyms={STATIC_BROKER_CONFIG:log.retention.hours=72, DEFAULT_CONFIG:log.retention.hours=168}",
		"num.partitions=1 sensitive=false synonyms={DEFAULT_CONFIG:num.partitions=1}",
		"ssl.keystore.password=null sensitive=true synonyms={STATIC_BROKER_CONFIG:ssl.keystore.password=null}",
	})
	assert.NotContains(t, all, "not-for-clients")

	configs.fails(t, "--alter --add-config node.id=9", "InvalidRequestException")
	configs.fails(t, "--alter --add-config message.max.bytes=many", "InvalidRequestException")
	configs.prints(t, "--alter --delete-config message.max.bytes", done)
	configs.prints(t, "--describe", heading)

	assert.Subset(t, lines(k.tool("ConfigCommand", viaController).succeeds(t, "--entity-type brokers --entity-name 2 --describe --all")), []string{
		"All configs for broker 2 are:", "process.roles=controller sensitive=false synonyms={STATIC_BROKER_CONFIG:process.roles=controller}",
	})
}

func (k *tools) testDefaultConfigs(t *testing.T) {
	configs := k.tool("ConfigCommand", viaBroker, "--entity-type brokers --entity-default")
	const heading, done = "Default configs for brokers in the cluster are:", "Completed updating default config for brokers in the cluster."
	// The controllers' file gives this, and eligible leader replicas need it to be the same everywhere.
	const minISR = "min.insync.replicas=2 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:min.insync.replicas=2}"
	const retention = "retention.ms=7200000 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7200000"
	k.create(t, "inheriting", []int32{4})
	topic := k.tool("ConfigCommand", viaBroker, "--entity-type topics --entity-name inheriting")

	configs.prints(t, "--alter --add-config log.retention.ms=7200000", done)
	configs.prints(t, "--describe", heading, minISR, "log."+retention+"}")
	assert.Contains(t, lines(topic.succeeds(t, "--describe --all")),
		retention+", STATIC_BROKER_CONFIG:log.retention.hours=72, DEFAULT_CONFIG:log.retention.hours=168}")

	configs.prints(t, "--alter --delete-config log.retention.ms", done)
	configs.prints(t, "--describe", heading, minISR)
	assert.Contains(t, lines(topic.succeeds(t, "--describe --all")), "retention.ms=259200000 sensitive=false synonyms={}")
}

func (k *tools) testLoggerConfigs(t *testing.T) {
	for id, via := range map[string]string{"5": viaBroker, "2": viaController} {
		loggers := k.tool("ConfigCommand", via, "--entity-type broker-loggers --entity-name", id)
		for _, level := range []string{"WARN", "INFO"} {
			loggers.prints(t, "--alter --add-config root="+level, "Completed updating config for broker-logger "+id+".")
			assert.Contains(t, lines(loggers.succeeds(t, "--describe")), "root="+level+" sensitive=false synonyms={}")
		}
		loggers.fails(t, "--alter --add-config root=LOUD", "InvalidConfigurationException")
		loggers.fails(t, "--alter --add-config no.such.logger=INFO", "no.such.logger")
		loggers.fails(t, "--alter --delete-config root", "InvalidRequestException")
	}
}
