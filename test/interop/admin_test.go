package interop

import (
	"flag"
	"testing"

	"github.com/balsa/balsa/test/internal/procs"
)

var againstKafka = flag.Bool("kafka", false, "run TestAdministration, TestRecords, TestChangingVoters and TestToolsForCoordinators against Apache Kafka, to check their expectations")

// TestAdministration does an operator's work with Kafka's tools and with four admin clients.
// Whatever it expects holds on Kafka too, unless it says so.
// The parts share a cluster, but any can be run alone.
func TestAdministration(t *testing.T) {
	var c *cluster
	if *againstKafka {
		c = startKafka(t)
	} else {
		c = startBalsa(t, procs.Build(t))
	}
	s := newSite(t, c)
	tools := startTools(t, s)
	s.displaceLeaders(t, "franz-go-displaced", "sarama-default-displaced", "sarama-newest-displaced",
		"librdkafka-displaced", "kafka-python-displaced", "tools-displaced")

	t.Run("franz-go", s.testFranzGo)
	t.Run("sarama", s.testSarama)
	t.Run("librdkafka", func(t *testing.T) { s.pytest(t, "test_librdkafka.py") })
	t.Run("kafka-python", func(t *testing.T) { s.pytest(t, "test_kafka_python.py") })

	// This comes after the clients, for it gives their topics back to the preferred leaders too.
	t.Run("LeaderElectionCommand", tools.testLeaderElectionCommand)
	t.Run("TopicCommand", tools.testTopicCommand)
	t.Run("ConfigCommand", tools.testConfigCommand)
	t.Run("ReassignPartitionsCommand", tools.testReassignPartitionsCommand)
	t.Run("MetadataQuorumCommand", tools.testMetadataQuorumCommand)
	t.Run("ClusterTool", tools.testClusterTool)
	t.Run("FeatureCommand", tools.testFeatureCommand)
	t.Run("BrokerApiVersionsCommand", tools.testBrokerAPIVersionsCommand)
	t.Run("tools with a broker stopped", tools.testOutage)
	t.Run("TopicCommand pages", tools.testPaging) // last, for so many logs slow Kafka down
}
