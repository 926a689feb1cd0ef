package oracle

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var recordDifferences = []difference{
	{"A node that is only a controller", "Answers as a broker that has no replicas, coordinates nothing and gives out no producer ids",
		"Closes the connection, or keeps Fetch for the quorum", func(m mismatch) bool {
			return m.to.isController() && m.hasRecords && !m.balsaAnswer.hasEffect() &&
				(m.balsaAnswer.hasCode("6") || m.balsaAnswer.hasCode("16") || m.balsaAnswer["Dirs"] == "null" || listsNothing(m))
		}},
	{"Fetch and ListOffsets with a replica id", "A Fetch gets `NOT_LEADER_OR_FOLLOWER`, since brokers replicate by other means. " +
		"Only the leader lists offsets", "Serve followers, and tools that inspect them",
		both(matching(`: as a follower$|: a follower, to debug it$`), refusedWith("6"))},
	{"A batch that a limit of Fetch cuts through", "Is left out", "Is sent in part, which clients drop",
		values(`RecordBatches\.rest$`, "part of a batch", `\(absent\)`)},
	{"A negative limit of Fetch", "Is like 0: one batch", "`UNKNOWN_SERVER_ERROR`", both(matching(`^Fetch .*MaxBytes=-`), func(m mismatch) bool {
		return m.kafkaAnswer.hasCode("-1") && !strings.Contains(m.path, "RecordBatches[1]") && m.asItsSeed()
	})},
	{"Closing the fetch session 2,147,483,647 or its opposite", "Is like closing any other", "`UNKNOWN_SERVER_ERROR`",
		both(matching(`^Fetch .*SessionID=-?214748364[78]$`), func(m mismatch) bool { return m.kafkaAnswer.hasCode("-1") && m.asItsSeed() })},
	{"An unknown isolation level", "`INVALID_REQUEST`", "`UNKNOWN_SERVER_ERROR`", both(named("IsolationLevel="), failsInKafka("42"))},
	{"A topic or partition twice in Produce, ListOffsets or DeleteRecords", "Is answered twice, and both batches are appended",
		"Is answered once, and the first batch is dropped",
		matching(`^(Produce|ListOffsets|DeleteRecords) .*((Topics|Partitions)=its first twice|: a partition twice)$`)},
	{"Records that cannot be decompressed, an unknown codec, a length near 2 GiB", "`INVALID_RECORD`", "`UNKNOWN_SERVER_ERROR`",
		both(matching(`^Produce .*: (garbage in|half of|nothing in|a stream of|the codec|a length of 2147483647)`), failsInKafka("87"))},
	{"Records that are null", "`INVALID_RECORD`", "No answer", func(m mismatch) bool {
		return m.kafkaAnswer[connectionPath] == "silent" && refusedWith("87")(m) && strings.HasSuffix(m.caseName, "Records=null")
	}},
	{"A batch that decompresses to over 128 MiB", "`INVALID_RECORD`", "Is taken", both(named("over 128 MiB"), refusedWith("87"))},
	{"Bytes after a batch that are not a whole one", "`CORRUPT_MESSAGE`", "Are dropped",
		both(matching(`^Produce .*(Records=its first twice|: a batch and a half)$`), refusedWith("2"))},
	{"Bytes after the end of a stream of gzip or lz4", "`INVALID_RECORD`", "Are stored",
		both(matching(`: a stream of (gzip|lz4) and a byte$`), refusedWith("87"))},
	{"Records that are not numbered from 0 in turn", "`INVALID_RECORD`", "Are stored so, renumbered or refused, depending on the codecs",
		both(named("a gap between offsets"), refusedWith("87"))},
	{"A timestamp below -1 in a batch that must be compressed anew", "Is taken, as in any other batch", "`UNKNOWN_SERVER_ERROR`",
		both(matching(`: a negative time, \w+ to lz4$`), func(m mismatch) bool { return m.kafkaAnswer.hasCode("-1") && m.balsaAnswer.hasCode("0") })},
	{"A delete horizon, the type `LogAppendTime` or an unknown flag from a producer", "Is cleared, and the records keep their times",
		"Some are stored or acted on", either(
			both(matching(`: (a delete horizon|an unknown flag),`), values(`^effect.*\.Attributes$`, `6[45]|7[23]|51[23]`, `[0189]`)),
			both(matching(`: the type LogAppendTime, \w+ to lz4$`), values(`^effect.*\.Records$`, `2; 0 t0\+1 .*`, `2; 0 t0\+0 .*`)))},
	{"The greatest timestamp, once DeleteRecords has taken its record", "ListOffsets finds the greatest of those that remain", "It names the deleted record",
		both(named("deleting replicated records"), func(m mismatch) bool {
			const offset = "Topics[orders].Partitions[0].Offset"
			return m.kafkaAnswer[offset] == "0" && m.balsaAnswer[offset] == "2" &&
				m.Request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp == maxTimestamp
		})},
}

// refusedWith recognizes an answer of balsa's that has an error, and no effect.
func refusedWith(code string) predicate {
	return func(m mismatch) bool { return m.balsaAnswer.hasCode(code) && !m.balsaAnswer.hasEffect() }
}

// failsInKafka recognizes a request that Kafka has an exception for, and balsa a proper error.
func failsInKafka(code string) predicate {
	return both(refusedWith(code), func(m mismatch) bool { return m.kafkaAnswer.hasCode("-1") })
}
