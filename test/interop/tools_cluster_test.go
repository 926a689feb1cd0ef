package interop

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/interop/oracle"
)

func (k *tools) testMetadataQuorumCommand(t *testing.T) {
	for way, via := range everyWay {
		t.Run(way, func(t *testing.T) {
			quorum := k.tool("MetadataQuorumCommand", via, "describe")
			status := strings.Join(lines(quorum.succeeds(t, "--status")), "\n")
			require.Regexp(t, `^ClusterId: `+oracle.ClusterID+`\nLeaderId: [123]\nLeaderEpoch: [1-9]\d*\nHighWatermark: [1-9]\d*\n`+
				`MaxFollowerLag: \d+\nMaxFollowerLagTimeMs: \d{1,5}\nCurrentVoters: .*\nCurrentObservers: .*$`, status)
			voters, observers, _ := strings.Cut(status, "CurrentObservers")
			assert.ElementsMatch(t, []string{"1", "2", "3"}, captures(`"id": (\d+)`, voters))
			assert.ElementsMatch(t, []string{oracle.Address(1), oracle.Address(2), oracle.Address(3)}, captures(`"CONTROLLER://(.*?)"`, voters))
			assert.ElementsMatch(t, []string{"4", "5", "6"}, captures(`"id": (\d+)`, observers))

			table := strings.Join(lines(quorum.succeeds(t, "--replication")), "\n")
			assert.Regexp(t, `^NodeId DirectoryId LogEndOffset Lag LastFetchTimestamp LastCaughtUpTimestamp Status\n`, table)
			const row = `(?m)^(\d) [\w-]{22} [1-9]\d* \d+ \d{13} \d{13} `
			assert.Equal(t, captures(`LeaderId: (\d)`, status), captures(row+"Leader$", table))
			assert.ElementsMatch(t, []string{"1", "2", "3"}, captures(row+"(Leader|Follower)$", table))
			assert.ElementsMatch(t, []string{"4", "5", "6"}, captures(row+"Observer$", table))

			// The tool refuses a time that is in the future.
			assert.Len(t, captures(`(\d+) ms ago`, quorum.succeeds(t, "--replication --human-readable")), 2*len(nodeIDs))
		})
	}
}

// testClusterTool leaves unregistering to testOutage.
func (k *tools) testClusterTool(t *testing.T) {
	cluster := k.tool("ClusterTool")
	for _, via := range everyWay {
		cluster.prints(t, "cluster-id "+via, "Cluster ID: "+oracle.ClusterID)
	}
	cluster.prints(t, "list-endpoints "+viaBroker, "ID HOST PORT RACK STATE ENDPOINT_TYPE",
		"4 127.0.0.1 19004 rack-4 unfenced broker", "5 127.0.0.1 19005 rack-5 unfenced broker", "6 127.0.0.1 19006 null unfenced broker")
	cluster.prints(t, "list-endpoints "+viaController, "ID HOST PORT RACK ENDPOINT_TYPE",
		"1 127.0.0.1 19001 null controller", "2 127.0.0.1 19002 null controller", "3 127.0.0.1 19003 null controller")
	assert.Len(t, captures(`\t(RemoveRaftVoter)\(81\): 0 \[usable: 0\]`, cluster.succeeds(t, "api-versions "+viaController)), 3)
	cluster.fails(t, "cluster-id --bootstrap-controller "+bootstrap, "MismatchedEndpointTypeException")
}

func (k *tools) testFeatureCommand(t *testing.T) {
	for way, via := range everyWay {
		t.Run(way, func(t *testing.T) {
			features := k.tool("FeatureCommand", via)
			levels := func() []string {
				described := strings.Join(lines(features.succeeds(t, "describe")), "\n")
				assert.Regexp(t, `Feature: metadata.version SupportedMinVersion: \S+ SupportedMaxVersion: 4.4-IV2 FinalizedVersionLevel: 4.4-IV2 Epoch: \d+`, described)
				assert.Regexp(t, `Feature: eligible.leader.replicas.version .* FinalizedVersionLevel: 1 `, described)
				assert.Regexp(t, `Feature: group.version .* FinalizedVersionLevel: 1 `, described)
				assert.Regexp(t, `Feature: transaction.version .* FinalizedVersionLevel: 2 `, described)
				return captures(`(Feature: .*) Epoch`, described)
			}
			before := levels()

			// A new cluster is at the newest levels, so an upgrade can only confirm them.
			features.prints(t, "upgrade --feature metadata.version=33", "metadata.version was upgraded to 33.")
			features.prints(t, "upgrade --feature eligible.leader.replicas.version=1 --dry-run", "eligible.leader.replicas.version can be upgraded to 1.")
			features.fails(t, "upgrade --feature metadata.version=20", "Could not upgrade metadata.version to 20.")
			features.fails(t, "upgrade --feature metadata.version=999", "Could not upgrade metadata.version to 999.")
			features.fails(t, "upgrade --feature no.such.feature=1", "Could not upgrade no.such.feature to 1.")
			assert.Equal(t, before, levels())
		})
	}
	// The tool names every feature of that release, whichever ones the cluster has.
	t.Run("a whole release", func(t *testing.T) {
		const upgrade = "upgrade --release-version 4.4 --dry-run"
		if features := k.tool("FeatureCommand", viaBroker); *againstKafka {
			assert.Contains(t, lines(features.succeeds(t, upgrade)), "metadata.version can be upgraded to 33.")
		} else {
			features.fails(t, upgrade, "has no such feature") // see "Features" in docs/differences.md
		}
	})
}

func (k *tools) testBrokerAPIVersionsCommand(t *testing.T) {
	output := k.tool("BrokerApiVersionsCommand").succeeds(t, viaBroker)
	assert.ElementsMatch(t, []string{
		"127.0.0.1:19004 (id: 4 rack: rack-4 isFenced: false)",
		"127.0.0.1:19005 (id: 5 rack: rack-5 isFenced: false)",
		"127.0.0.1:19006 (id: 6 rack: null isFenced: false)",
	}, captures(`(?m)^(.*) -> \($`, output))
	for _, api := range []string{
		"Produce(0): 0 to 13 [usable: 13]",
		"Fetch(1): 4 to 18 [usable: 18]",
		"ListOffsets(2): 1 to 11 [usable: 11]",
		"Metadata(3): 0 to 13 [usable: 13]",
		"OffsetCommit(8): 2 to 10 [usable: 10]",
		"OffsetFetch(9): 1 to 10 [usable: 10]",
		"FindCoordinator(10): 0 to 6 [usable: 6]",
		"JoinGroup(11): 0 to 9 [usable: 9]",
		"Heartbeat(12): 0 to 4 [usable: 4]",
		"LeaveGroup(13): 0 to 5 [usable: 5]",
		"SyncGroup(14): 0 to 5 [usable: 5]",
		"DescribeGroups(15): 0 to 6 [usable: 6]",
		"ListGroups(16): 0 to 5 [usable: 5]",
		"ApiVersions(18): 0 to 5 [usable: 5]",
		"CreateTopics(19): 2 to 7 [usable: 7]",
		"DeleteTopics(20): 1 to 6 [usable: 6]",
		"DeleteRecords(21): 0 to 2 [usable: 2]",
		"InitProducerId(22): 0 to 5 [usable: 5]",
		"OffsetForLeaderEpoch(23): 2 to 4 [usable: 4]",
		"AddPartitionsToTxn(24): 0 to 5 [usable: 5]",
		"AddOffsetsToTxn(25): 0 to 4 [usable: 4]",
		"EndTxn(26): 0 to 5 [usable: 5]",
		"WriteTxnMarkers(27): 1 to 2 [usable: 2]",
		"TxnOffsetCommit(28): 0 to 6 [usable: 6]",
		"DescribeAcls(29): 1 to 3 [usable: 3]",
		"DescribeConfigs(32): 1 to 4 [usable: 4]",
		"AlterConfigs(33): 0 to 2 [usable: 2]",
		"DescribeLogDirs(35): 1 to 5 [usable: 5]",
		"CreatePartitions(37): 0 to 3 [usable: 3]",
		"DeleteGroups(42): 0 to 3 [usable: 3]",
		"ElectLeaders(43): 0 to 2 [usable: 2]",
		"IncrementalAlterConfigs(44): 0 to 1 [usable: 1]",
		"AlterPartitionReassignments(45): 0 to 1 [usable: 1]",
		"ListPartitionReassignments(46): 0 [usable: 0]",
		"OffsetDelete(47): 0 [usable: 0]",
		"DescribeQuorum(55): 0 to 2 [usable: 2]",
		"UpdateFeatures(57): 0 to 2 [usable: 2]",
		"DescribeCluster(60): 0 to 2 [usable: 2]",
		"DescribeProducers(61): 0 [usable: 0]",
		"UnregisterBroker(64): 0 [usable: 0]",
		"DescribeTransactions(65): 0 [usable: 0]",
		"ListTransactions(66): 0 to 2 [usable: 2]",
		"ConsumerGroupHeartbeat(68): 0 to 1 [usable: 1]",
		"ConsumerGroupDescribe(69): 0 to 1 [usable: 1]",
		"ListConfigResources(74): 0 to 1 [usable: 1]",
		"DescribeTopicPartitions(75): 0 [usable: 0]",
		"AddRaftVoter(80): 0 to 1 [usable: 1]",
		"RemoveRaftVoter(81): 0 [usable: 0]",
		"UnregisterController(94): 0 [usable: 0]",
	} {
		assert.Equal(t, len(brokerIDs), strings.Count(output, "\t"+api), "the brokers that list %s", api)
	}
}
