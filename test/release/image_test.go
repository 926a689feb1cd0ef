package release

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
)

// ready is what Testcontainers waits for.
const ready = "Transitioning from RECOVERY to RUNNING"

func TestTheImage(t *testing.T) {
	built := buildImage(t)
	for name, test := range map[string]func(*testing.T, *site){
		"NoSettings": testNoSettings, "Testcontainers": testTestcontainers, "AFileAndAnotherUser": testAFileAndAnotherUser,
		"Compose": testCompose, "StatefulSet": testStatefulSet, "TheUsersOwnVolume": testTheUsersOwnVolume, "Unit": testUnit,
	} {
		t.Run(name, func(t *testing.T) { test(t, newSite(t, built)) })
	}
}

func testNoSettings(t *testing.T, s *site) {
	c := s.add("kafka")
	assert.Equal(t, "appuser\n", c.run("id -un"))
	assert.Equal(t, "balsa version "+tag+"\n", c.run("balsa --version"))
	assert.ElementsMatch(t, []string{"/tmp", "/var/lib/kafka/data", "/etc/kafka/secrets", "/mnt/shared/config"}, c.writable)

	const health = "/opt/kafka/bin/kafka-broker-api-versions.sh"
	_, err := c.try(health, "--bootstrap-server", "localhost:9092")
	assert.ErrorContains(t, err, "no answer from localhost:9092")
	node := c.start()
	manual.AwaitOutput(t, node, ready)
	c.run(health + " --bootstrap-server localhost:9092")
	c.run("echo client.id=check > '/tmp/a client' && " + health + " --bootstrap-server=localhost:9092 --command-config '/tmp/a client'")
	for args, want := range map[string]string{
		"": "No broker was named", "--version": "Unknown argument --version", "--bootstrap-server": "needs a value",
		"--bootstrap-server localhost:9092 --command-config=/tmp/absent": "/tmp/absent",
	} {
		output, err := c.try("sh", "-c", health+" "+args)
		assert.Error(t, err, args)
		assert.Contains(t, output, want)
	}

	// The manual gives these in place of Kafka's tools.
	c.run("echo secret | balsa user set alice && balsa topic create orders && balsa topic alter orders --config retention.ms=86400000")
	c.run("echo kept | balsa produce orders")
	node.Terminate()

	next := c.replace()
	manual.AwaitOutput(t, next.start(), ready)
	assert.Equal(t, "kept\n", next.run("balsa consume orders"))
}

// testTheUsersOwnVolume has volumes where those who run apache/kafka with its default log.dirs put them.
func testTheUsersOwnVolume(t *testing.T, s *site) {
	c := s.add("kafka")
	// A runtime makes this, to mount on. It would follow a link, to where the image's own volume then goes on top.
	own := filepath.Join(c.dir, "/tmp/kafka-logs")
	require.NoError(t, os.Mkdir(own, 0o700))
	require.NoError(t, os.Chown(own, 1000, 1000))
	manual.AwaitOutput(t, c.start(), ready)
	assert.FileExists(t, filepath.Join(own, "balsa.json"))
	assert.Empty(t, c.run("ls -A "+dataVolume))

	c = s.add("kafka")
	c.mountedTmp = true
	manual.AwaitOutput(t, c.start(), ready)
	assert.Empty(t, c.run("ls -A "+dataVolume))
}

// testTestcontainers does what org.testcontainers.kafka.KafkaContainer does. That learns the published port only once
// the container runs, so it has a shell wait for a script, which it then copies in.
func testTestcontainers(t *testing.T, s *site) {
	c := s.add("4f1c2b7a9d3e",
		"CLUSTER_ID=4L6g3nShT-eMCtK--X86sw", "KAFKA_NODE_ID=1", "KAFKA_PROCESS_ROLES=broker,controller",
		"KAFKA_CONTROLLER_QUORUM_VOTERS=1@localhost:9094", "KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER",
		"KAFKA_LISTENERS=PLAINTEXT://:9092,BROKER://:9093,CONTROLLER://:9094", "KAFKA_INTER_BROKER_LISTENER_NAME=BROKER",
		"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1", "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS=1",
		"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR=1", "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1",
		"KAFKA_LOG_FLUSH_INTERVAL_MESSAGES=9223372036854775807", "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0")
	c.publish(c.name)
	const script = "/tmp/testcontainers_start.sh"
	node := c.start("sh", "-c", "while [ ! -f "+script+" ]; do sleep 0.1; done; "+script)
	c.put(script, "#!/bin/bash\nexport KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://"+c.address+":9092,BROKER://"+c.name+":9093\n/etc/kafka/docker/run \n", 0o777)
	manual.AwaitOutput(t, node, ready)

	client, err := kgo.NewClient(kgo.SeedBrokers(c.address+":9092"), kgo.AllowAutoTopicCreation(), kgo.ConsumerGroup("test"), kgo.ConsumeTopics("orders"))
	require.NoError(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), procs.Patience)
	defer cancel()
	require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("hello")}).FirstErr())
	fetches := client.PollFetches(ctx)
	require.NoError(t, fetches.Err())
	assert.Equal(t, "hello", string(fetches.Records()[0].Value))
	assert.Equal(t, 1, strings.Count(node.Output(), ready))
}

func testAFileAndAnotherUser(t *testing.T, s *site) {
	c := s.add("kafka", "KAFKA_NUM_PARTITIONS=5")
	c.user = "1000650000:0"
	c.put("/mnt/shared/config/server.properties", `process.roles=broker,controller
		node.id=7
		controller.quorum.voters=7@localhost:9093
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://localhost:19092,CONTROLLER://localhost:9093
		log.dirs=/var/lib/kafka/data
		num.partitions=2`, 0o644)
	node := c.start()
	manual.AwaitOutput(t, node, ready)
	assert.Contains(t, c.run("balsa topic create orders --bootstrap localhost:19092"), "5 partitions")
	node.Terminate()

	require.NoError(t, os.Chmod(filepath.Join(c.dir, "/mnt/shared/config"), 0o700))
	node = c.start()
	assert.Error(t, node.Wait())
	assert.Contains(t, node.Output(), "may not look into /mnt/shared/config")
}
