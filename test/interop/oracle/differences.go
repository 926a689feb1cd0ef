package oracle

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// difference is one row of the manual's page of deliberate differences.
type difference struct {
	subject, balsa, kafka string
	// allows recognizes the difference in an answer. It is nil for those that no case can show.
	allows predicate
}

// section is one table of that page.
type section struct {
	title string
	rows  []difference
}

var sections = []section{
	{"Defaults", []difference{
		{"The replication factor", "As many as there are registered brokers, up to 3", "1", either(
			values(`\[default\.replication\.factor\].*Value$`, "1", "3"),
			both(leavesFactorOpen, either(
				values(`^Topics\[.*\]\.ReplicationFactor$`, "1", "3"),
				values(`^effect\[topic .*\]$`, `1 partitions of \[1\] replicas`, `1 partitions of \[3\] replicas`))))},
		{"`min.insync.replicas`", "2 with three or more replicas, else 1", "1",
			values(`\[min\.insync\.replicas\]\.ConfigSynonyms\[2\]\.Value$`, "1", "2")},
		{"`max.connections`", "65,536", "No limit", values(`max\.connections\].*Value$`, "2147483647", "65536")},
		{"A broker that finds no controller", "Waits", "Stops after 60 s",
			values(`\[initial\.broker\.registration\.timeout\.ms\]\.(Value|ConfigSynonyms)`, `.*`, `null|\(absent\)`)},
	}},
	{"Running a cluster", []difference{
		{"Formatting", "There is none", "`kafka-storage format`", nil},
		{"A dead process", "Is noticed at once", "Is noticed by timeout", nil},
		{"No replica is known to be complete", "The best of the last known logs is elected", "The last known leader is", nil},
		{"`LastKnownELR`", "Has the replicas that were eligible and may since have lost records, and no others",
			"Has the last leader of a partition that has none",
			both(named("an outage"), func(m mismatch) bool {
				partition, _ := strings.CutSuffix(m.path, ".LastKnownELR")
				return m.balsa == "[]" && m.balsaAnswer[partition+".LeaderID"] == "-1"
			})},
		{"A replica that a reassignment drops", "Leaves the eligible leader replicas too", "Can stay among them",
			both(named("an outage"), func(m mismatch) bool {
				partition, eligible := strings.CutSuffix(m.path, ".EligibleLeaderReplicas")
				return eligible && m.kafka == "[5]" && m.balsa == "[]" && !strings.Contains(m.balsaAnswer[partition+".Replicas"], "5")
			})},
		{"Compaction", "Also keeps the first batch of each leader epoch and the last of each segment, if only as a header. " +
			"A tombstone whose time is up makes a log due", "Keeps each producer's last, and the last that it cleaned", nil},
		{"A reassignment, or its cancellation, that would leave the ISR below its minimum", "Waits, or is refused", "Is carried out", nil},
		{"Unregistering a broker that runs", "It stops, and says why. If it is also a controller, the request is refused",
			"It runs on, unused", nil},
		{"Features", "`metadata.version`, `kraft.version`, `eligible.leader.replicas.version`, `group.version` and " +
			"`transaction.version` are at fixed levels, and `balsa.metadata.version` governs the log. So `kafka-features upgrade` works with `--feature`, and fails with " +
			"`--release-version`", "There are more, and their levels can be changed", either(
			values(`Features\[(share|streams)\.version\]`, `.*`, `\(absent\)`),
			values(`Features\[kraft\.version\]`, `0|\(absent\)`, `1|"?kraft\.version"?`),
			values(`Features\[balsa\.metadata\.version\]`, `\(absent\)`, `.*`),
			values(`^SupportedFeatures\[metadata\.version\]\.MinVersion$`, "7", "33"),
			values(`^SupportedFeatures\[(eligible\.leader\.replicas|group|transaction)\.version\]`, `0|\(absent\)`, `.*`),
			both(named("a feature that could be switched off"), values(`^ErrorCode$`, "0", "95")))},
	}},
	{"Changing the voters", []difference{
		{"A quorum from `controller.quorum.voters`", "Can be changed like any other", "Is static: `UNSUPPORTED_VERSION`", either(
			both(matching(`^AddRaftVoter .*: a voter`), codes("35", "126")),
			both(matching(`^AddRaftVoter .*VoterID=(0|2147483647)$`), codes("35", "7")),
			both(matching(`^RemoveRaftVoter `), codes("35", "127")))},
		{"A controller that waits to be added", "Is not listed, and catches up as part of its addition", "Is an observer, and must have caught up", nil},
		{"A removed controller", "Is unregistered, and stops", "Stays registered until `--unregister`, and runs on as an observer", nil},
		{"A removal that would leave no working majority, or of a controller that is also a running broker", "`INVALID_REQUEST`",
			"Is not checked for", nil},
		{"Unregistering a controller that votes", "`INVALID_REQUEST`", "Is done, unless it is the active one",
			both(matching(`^UnregisterController .*ControllerID=[123]$`), codes("0", "42"))},
		{"A controller whose disk was wiped", "Gets its vote back by itself", "Must be removed and added", nil},
		{"`AckWhenCommitted=false`", "The reply waits for the commit all the same", "It does not", nil},
		{"A voter's listener that has no name", "`INVALID_REQUEST`", "The active controller stops", nil},
	}},
	{"Requests", []difference{
		{"The APIs", "[A subset](kafka.md#apis), each at all of Kafka's versions", "All", func(m mismatch) bool {
			key, _, isAPI := strings.Cut(m.path, "].")
			return isAPI && strings.HasPrefix(key, "ApiKeys[") && m.balsaAnswer.at(key+"].ApiKey") == absent
		}},
		{"Controller listeners", "Also answer what brokers do, with the brokers' inter-broker addresses",
			"Close the connection, or refuse the endpoint type", func(m mismatch) bool {
				refused := m.kafkaAnswer.closed() || m.kafkaAnswer["ErrorCode"] == "114" || m.kafkaAnswer["ErrorCode"] == "42" &&
					m.key() == kmsg.DescribeCluster
				return m.to.isController() && (refused || strings.HasPrefix(m.path, "ApiKeys[") && m.kafka == absent) && m.asItsSeed()
			}},
		{"A standby controller", "Passes a request on to the active one", "Refuses it", func(m mismatch) bool {
			return m.to == standbyController && (m.kafkaAnswer.hasCode("41") || m.kafkaAnswer.hasCode("6")) && m.asItsSeed()
		}},
		{"The reply to a change", "Comes when the answering node shows the change", "May come sooner", nil},
		{"A timeout of 0 or less", "Means 30 s", "Expires at once", func(m mismatch) bool {
			request, timed := m.Request.(kmsg.TimeoutRequest)
			return timed && request.Timeout() <= 0 && m.kafkaAnswer.hasCode("7") && m.asItsSeed()
		}},
		{"The size of one change", "Up to 4 MiB of records", "Up to 10,000 records",
			both(named("over 10,000 partitions"), func(m mismatch) bool {
				return m.kafkaAnswer.hasCode("44") && m.balsaAnswer["Topics[new].ErrorCode"] == "0" && strings.HasPrefix(m.path, "Topics[new]")
			})},
		{"`a.b` and `a_b` in one CreateTopics", "The second is refused, as it would be later", "Both are created",
			both(named("names that collide"), func(m mismatch) bool {
				return strings.HasPrefix(m.path, "Topics[a_b]") && m.balsaAnswer["Topics[a_b].ErrorCode"] == "17"
			})},
		{"A topic's name that is null in Metadata or empty in DescribeTopicPartitions, an unknown operation on a setting",
			"`INVALID_TOPIC_EXCEPTION` or `INVALID_REQUEST`", "`UNKNOWN_SERVER_ERROR`", both(
				matching(`^Metadata v1[23] .*Topic=null|^DescribeTopicPartitions .*\.Topic=""$|^IncrementalAlterConfigs .*\.Op=`),
				func(m mismatch) bool {
					return m.kafkaAnswer.hasCode("-1") && (m.balsaAnswer.hasCode("17") || m.balsaAnswer.hasCode("42")) &&
						m.path != connectionPath && !m.balsaAnswer.hasEffect()
				})},
		{"A resource twice in AlterConfigs", "`INVALID_REQUEST`", "No answer", func(m mismatch) bool {
			return m.kafkaAnswer[connectionPath] == "silent" && m.balsaAnswer.hasCode("42") && !m.balsaAnswer.hasEffect()
		}},
		{"A cursor at partition 2,147,483,647", "Is past the topic's end", "Overflows",
			both(named("Cursor.Partition=2147483647"), values(`^NextCursor|^Topics\[[1-9]`, `.*`, `.*`))},
	}},
	{"Records", recordDifferences},
	{"Internal topics", internalTopicDifferences},
	{"Groups", groupDifferences},
	{"Transactions", transactionDifferences},
	{"Security", securityDifferences},
	{"Settings", []difference{
		{"Client metrics", "Have no settings: `INVALID_REQUEST`", "Have some",
			both(values(`^Resources\[16 `, `.*`, `.*`), func(m mismatch) bool { return m.balsaAnswer.hasCode("42") })},
		{"Loggers", "Only `root`", "One for each class", values(`^Resources\[8 4\]\.Configs\[.*\]`, `.*`, `\(absent\)`).unless(`\[root\]`)},
		{"A broker's list of settings", "Also has `cluster.id` and `balsa.*`", "Has not",
			values(`\.Configs\[(cluster\.id|balsa\..*)\]`, `\(absent\)`, `.*`)},
		{"`log.retention.hours` while `log.retention.ms` is set at run time", "Shows its own value", "Shows its default",
			both(named("each source of a setting in turn"), values(`\[log\.retention\.hours\]\.Value$`, "168", "72"))},
		{"The defaults in the reply to CreateTopics", "Are those of the node that was asked", "Are the controller's",
			values(`^Topics\[.*\]\.Configs\[file\.delete\.delay\.ms\]\.(Value|Source)$`, "60000|5", "1000|4")},
		{"`listeners` and `listener.security.protocol.map`", "Change only at a restart", "Also at run time",
			both(named("listeners as they are"), codes("0", "42"))},
		{"`unclean.leader.election.enable` for one broker", "`INVALID_CONFIG`, since only the controller acts on it", "Is stored",
			both(named(`: unclean.leader.election.enable of [broker 4]`), codes("0", "40"))},
		{"`remote.storage.enable` and `errors.deadletterqueue.group.enable`",
			"Cannot be `true`: there is no tiered storage, and there are no share groups", "Can, where the feature is on",
			both(named(": errors.deadletterqueue.group.enable"), codes("0", "40"))},
		{"Thread counts, and retention in tiered storage", "Have no effect, and are not compared with other values",
			"A count can only be doubled or halved, and local retention cannot exceed the total",
			both(matching(`: (\S*(threads|thread\.pool\.size|fetchers)\S*|log\.local\.retention\.ms) of \[broker|^local retention of a broker`),
				codes("42", "0"))},
		{"`NaN`, `0.5d` and `0x1p-1` for a fraction; an empty member of a list of replicas or of providers", "Are refused",
			"Are taken", either(
				values(`^Topics\[\d+-(NaN|0\.5d|0x1p-1|_+)\]\.ErrorCode$`, "0", "40"),
				both(named(`config.providers of [broker 4]="a,,b"`), codes("0", "42")))},
		{"A member that is repeated in a list of replicas", "Is shown once", "Is shown as given",
			values(`^effect.*throttled\.replicas$`, "0:4,0:4", "0:4")},
	}},
}

// Differences returns the manual's page.
func Differences() string {
	page := `# Differences from Kafka

These are deliberate. The [oracle test](testing.md#the-oracle) fails on any other difference in an answer,
and this page is generated from the table that it reads. Start-up settings have
[a few of their own](configuration.md#which-values-are-allowed).
`
	for _, s := range sections {
		page += fmt.Sprintf("\n## %s\n\n| Subject | balsa | Kafka 4.4 |\n|---|---|---|\n", s.title)
		for _, row := range s.rows {
			page += fmt.Sprintf("| %s | %s | %s |\n", row.subject, row.balsa, row.kafka)
		}
	}
	return page
}

// leavesFactorOpen recognizes a request that creates a topic and does not say with how many replicas.
func leavesFactorOpen(m mismatch) bool {
	request, ok := m.Request.(*kmsg.CreateTopicsRequest)
	if !ok || len(request.Topics) != 1 {
		return m.Request != nil && m.key() == kmsg.Metadata
	}
	return request.Topics[0].ReplicationFactor == -1 && len(request.Topics[0].ReplicaAssignment) == 0
}

// kafkaNeverAnswers reports whether a step is an AlterConfigs that names a resource twice, a Produce
// whose records are null, or one of a few requests to a coordinator.
func kafkaNeverAnswers(step Step) bool {
	if coordinatorNeverAnswers(step) {
		return true
	}
	if request, ok := step.Request.(*kmsg.ProduceRequest); ok {
		return len(request.Topics) > 0 && len(request.Topics[0].Partitions) > 0 && request.Topics[0].Partitions[0].Records == nil
	}
	request, ok := step.Request.(*kmsg.AlterConfigsRequest)
	return ok && len(request.Resources) == 2 && request.Resources[0].ResourceName == request.Resources[1].ResourceName
}

// kafkaDiesOf reports whether a step is an AddRaftVoter with a listener that has no name.
func kafkaDiesOf(step Step) bool {
	request, ok := step.Request.(*kmsg.AddRaftVoterRequest)
	return ok && len(request.Listeners) > 0 && request.Listeners[0].Name == ""
}
