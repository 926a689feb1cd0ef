package oracle

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var internalTopicDifferences = []difference{
	{"FindCoordinator before the topic exists", "Creates it, and names the coordinator", "Begins to create it: `COORDINATOR_NOT_AVAILABLE`",
		both(named("the first search for a coordinator"), values(`^Coordinators\[`, `.*`, `.*`))},
	{"The replication factor, unless it is set", "As many as there are brokers, and it grows to 3 as more come", "3, and with fewer brokers there is no coordinator", nil},
	{"`transaction.state.log.min.isr`, unless it is set", "Is as for any topic", "2",
		values(`^effect\[topic __transaction_state\]\.min\.insync\.replicas$`, "2", `\(absent\)`)},
	{"More partitions", "Are refused, since ids would change their coordinators", "Are added",
		both(named("the first search for a coordinator"), func(m mismatch) bool {
			return m.key() == kmsg.CreatePartitions && m.balsaAnswer.has(isFailure) && !m.balsaAnswer.hasEffect()
		})},
	{"Tombstones and markers, in any compacted topic", "Are kept while a replica is out of sync", "Go when their time is up", nil},
	{"Groups or transactional ids in one partition", "Up to 100,000, and then `POLICY_VIOLATION`", "No limit", nil},
}

var groupDifferences = []difference{
	{"Share groups and streams groups", "There are none: `INVALID_REQUEST` from FindCoordinator. Kafka Streams uses the classic protocol", "Has them", nil},
	{"A group's settings", "`consumer.session.timeout.ms` and `consumer.heartbeat.interval.ms`. Any other is `INVALID_CONFIG`",
		"Also those for share and streams groups, and for when assignments are computed", either(
			values(`^Resources\[32 .*\]\.Configs\[`, `.*`, `\(absent\)`).unless(`\.Configs\[consumer\.(session\.timeout|heartbeat\.interval)\.ms\]`),
			both(matching(`^a group's (share\.|streams\.|consumer\.assignment\.)`), refusedWith("40")))},
	{"What a group's members say of themselves", "Up to 32 MiB in all, and then `GROUP_MAX_SIZE_REACHED`", "Must fit a batch of the offsets topic", nil},
	{"A classic Heartbeat while the coordinator loads", "`COORDINATOR_NOT_AVAILABLE`", "Succeeds", nil},
	{"A JoinGroup that is refused for having no protocol", "Creates nothing", "Leaves an empty group",
		both(matching(`^JoinGroup .*(ProtocolType=""|Protocols=null), after nothing$`), both(refusedWith("23"), values(`^effect`, "0|Empty", `\(absent\)`)))},
	{"A protocol twice in JoinGroup", "Counts once", "No answer, or `UNKNOWN_SERVER_ERROR`",
		both(matching(`^JoinGroup .*Protocols=its first twice`), mismatch.asItsSeed)},
	{"A consumer that waits for partitions which another has yet to give up", "Is asked back in 250 ms", "After the usual interval",
		values(`^HeartbeatIntervalMillis$`, "5000", "250")},
	{"The target assignment, and the topics of a regular expression", "Are worked out in the heartbeat that changes them",
		"Are worked out in the background, and the assignment at most once a second", nil},
	{"The offsets of an empty group", "Expire counting from their commit or from when it became empty, whichever is later",
		"From when a classic group became empty, and otherwise from their commit", nil},
}

var transactionDifferences = []difference{
	{"A request while the markers of the transaction before are written", "Waits for up to 500 ms", "`CONCURRENT_TRANSACTIONS`, unless it is a write", nil},
	{"`transaction.partition.verification.enable`", "Writes are always verified", "Can be `false`", nil},
	{"InitProducerId with a stale epoch, while a transaction is open", "`PRODUCER_FENCED`, and the transaction goes on", "Aborts it",
		both(matching(`^InitProducerID .*: stale, `), refusedWith("90"))},
	{"A producer whose transaction another's InitProducerId has aborted", "`PRODUCER_FENCED`", "Can learn the new epoch, until the other has asked again",
		both(matching(`^a producer is fenced$|^a fenced producer asks`), func(m mismatch) bool {
			return refusedWith("90")(m) && (m.kafkaAnswer["ErrorCode"] == "0" || m.kafkaAnswer["ErrorCode"] == "48")
		})},
	{"AddPartitionsToTxn with no transaction", "Has an empty answer", "No answer",
		both(matching(`^AddPartitionsToTxn .*Transactions=null`), func(m mismatch) bool { return m.kafkaAnswer[connectionPath] == "silent" })},
	{"A producer, a topic or a partition twice in WriteTxnMarkers", "Is answered twice", "Is answered once, or never",
		matching(`^WriteTxnMarkers .*=its first twice`)},
	{"A marker with a negative producer id or epoch", "`INVALID_REQUEST`", "Is written, or has one of two other errors",
		both(matching(`^WriteTxnMarkers .*Producer(ID|Epoch)=-`), refusedWith("42"))},
	{"A marker with the transaction version -1", "Is like one of version 0", "`UNKNOWN_SERVER_ERROR`",
		both(matching(`^WriteTxnMarkers .*TransactionVersion=-1,`), mismatch.asItsSeed)},
}

// coordinatorNeverAnswers is the part of kafkaNeverAnswers that is about scenes.
func coordinatorNeverAnswers(step Step) bool {
	switch request := step.Request.(type) {
	case *kmsg.JoinGroupRequest:
		return step.scene == nothing && len(request.Protocols) == 2 && request.Protocols[0].Name == request.Protocols[1].Name
	case *kmsg.AddPartitionsToTxnRequest:
		return request.Version >= 4 && len(request.Transactions) == 0
	case *kmsg.WriteTxnMarkersRequest:
		return slices.ContainsFunc(request.Markers, func(m kmsg.WriteTxnMarkersRequestMarker) bool {
			return len(m.Topics) == 2 || len(m.Topics) == 1 && len(m.Topics[0].Partitions) == 2
		})
	}
	return false
}

// listsNothing recognizes an answer to ListGroups or ListTransactions that is empty.
func listsNothing(m mismatch) bool {
	return strings.HasPrefix(m.key().Name(), "List") && m.balsa == "[]"
}
