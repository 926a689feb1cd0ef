package interop

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
)

// TestToolsForCoordinators uses Kafka's tools for groups and transactions, and its console clients.
// Whatever it expects holds on Kafka too.
func TestToolsForCoordinators(t *testing.T) {
	var c *cluster
	if *againstKafka {
		c = startKafka(t)
	} else {
		c = startBalsa(t, procs.Build(t))
	}
	k := startTools(t, newSite(t, c))
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run("the console clients and ConsumerGroupCommand, "+protocol, func(t *testing.T) { k.testGroupTools(t, protocol) })
	}
	t.Run("TransactionsCommand", k.testTransactionsCommand)
}

// shows waits until a run prints a line for each pattern, in any order, and no others below the heading.
func (c tool) shows(t *testing.T, args, heading string, patterns ...string) {
	t.Helper()
	procs.Eventually(t, func() error {
		status, output := c.run(t, args)
		printed := lines(output)
		if top := slices.Index(printed, heading); status == 0 && top >= 0 && len(printed[top+1:]) == len(patterns) && hasAll(printed, patterns) {
			return nil
		}
		return fmt.Errorf("%s %s has status %d, and does not show %q under %q:\n%s", c.start, args, status, patterns, heading, output)
	})
}

func hasAll(printed, patterns []string) bool {
	text := strings.Join(printed, "\n")
	return !slices.ContainsFunc(patterns, func(pattern string) bool { return len(captures("(?m)^("+pattern+")$", text)) == 0 })
}

// awaitFormatted reads an internal topic with one of Kafka's formatters, until a record matches the pattern.
// It reads only the partition in which Kafka keeps the id.
func (k *tools) awaitFormatted(t *testing.T, topic, id, formatter, pattern string) {
	t.Helper()
	var hash int32 // as Java's of a string
	for _, letter := range id {
		hash = 31*hash + letter
	}
	console := k.tool("consumer.ConsoleConsumer", viaBroker, "--topic", topic, "--partition", fmt.Sprint(int(max(hash, -hash))%len(k.partitions(t, topic))),
		"--offset earliest --formatter org.apache.kafka.tools.consumer."+formatter)
	timeoutMs := 0
	procs.Eventually(t, func() error {
		timeoutMs += 500
		output := console.succeeds(t, fmt.Sprint("--timeout-ms ", timeoutMs))
		assert.NotContains(t, output, "unknown")
		if records := lines(strings.ReplaceAll(output, `}{"key"`, "}\n{\"key\"")); !hasAll(records, []string{pattern}) {
			return fmt.Errorf("%s does not show %s:\n%s", formatter, pattern, output)
		}
		return nil
	})
}

// consumed returns what the console consumer has printed, but for its advice to users of the classic protocol.
func consumed(output string) []string {
	return slices.DeleteFunc(lines(output), func(line string) bool { return strings.Contains(line, "KIP-848") })
}

func (k *tools) testGroupTools(t *testing.T, protocol string) {
	group, topic := protocol+"-group", protocol+"-topic"
	k.create(t, topic, []int32{4, 5, 6})
	k.tool("ConsoleProducer", viaBroker).reading("one\ntwo\nthree\nfour\nfive\n").prints(t, "--topic "+topic)
	consumer := []string{viaBroker, "--topic", topic, "--group", group, "--command-property group.protocol=" + protocol}
	console := k.tool(append([]string{"consumer.ConsoleConsumer"}, consumer...)...)
	assert.Equal(t, []string{"one", "two", "Processed a total of 2 messages"}, consumed(console.succeeds(t, "--from-beginning --max-messages 2")))

	groups := k.tool("consumer.group.ConsumerGroupCommand", viaBroker)
	describe, both := "--describe --group "+group, group+" "+topic
	const offsetsHeading = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
	const stateHeading = "GROUP COORDINATOR (ID) ASSIGNMENT-STRATEGY STATE #MEMBERS"
	const coordinator = ` 127\.0\.0\.1:1900[456] \([456]\) `
	groups.prints(t, "--list", group)
	groups.shows(t, "--list --type "+protocol+" --state empty", "GROUP TYPE STATE", "(?i)"+group+" "+protocol+" Empty")
	groups.shows(t, describe+" --offsets", offsetsHeading, both+" 0 2 5 3 - - -")

	const resetHeading = "GROUP TOPIC PARTITION NEW-OFFSET"
	reset := "--reset-offsets --group " + group + " --topic " + topic
	groups.prints(t, reset+" --to-earliest --dry-run", resetHeading, both+" 0 0")
	groups.prints(t, reset+" --shift-by 1 --execute", resetHeading, both+" 0 3")

	// A member goes on from there, and while it lives the group cannot be changed.
	member := procs.Spawn(t, kafka.Java("org.apache.kafka.tools.consumer.ConsoleConsumer",
		strings.Fields(strings.Join(consumer, " ")+" --command-property auto.commit.interval.ms=100")...))
	procs.Eventually(t, func() error {
		if !strings.Contains(member.Output(), "five") {
			return fmt.Errorf("the member has printed %q", member.Output())
		}
		return nil
	})
	assert.Equal(t, []string{"four", "five"}, consumed(member.Output()))
	const who = ` \S+ /127\.0\.0\.1 console-consumer`
	assignor := map[string]string{"classic": "range", "consumer": "uniform"}[protocol]
	groups.shows(t, describe, offsetsHeading, both+" 0 5 5 0"+who)
	groups.shows(t, describe+" --members", "GROUP CONSUMER-ID HOST CLIENT-ID #PARTITIONS", group+who+" 1")
	groups.shows(t, describe+" --state", stateHeading, group+coordinator+assignor+" Stable 1")
	deleteOffsets := "--delete-offsets --group " + group + " --topic " + topic
	assert.Contains(t, groups.succeeds(t, reset+" --to-earliest --execute"), "is inactive, but the current state is Stable")
	assert.Contains(t, groups.succeeds(t, deleteOffsets), "GroupSubscribedToTopicException")
	assert.Contains(t, groups.succeeds(t, "--delete --group "+group), "GroupNotEmptyException")
	member.Signal(syscall.SIGTERM)
	groups.shows(t, describe+" --state", stateHeading, group+coordinator+`\S+ Empty 0`)
	groups.shows(t, describe, offsetsHeading, both+" 0 5 5 0 - - -")

	k.awaitFormatted(t, offsetsTopic, group, "OffsetsMessageFormatter",
		`.*"group":"`+group+`","topic":"`+topic+`","partition":0.*"offset":3,.*`)
	if protocol == "classic" {
		k.awaitFormatted(t, offsetsTopic, group, "GroupMetadataMessageFormatter",
			`.*"group":"`+group+`".*"protocolType":"consumer".*"protocol":"range".*"clientId":"console-consumer".*`)
	}

	groups.shows(t, deleteOffsets, "TOPIC PARTITION STATUS", topic+" 0 Successful")
	assert.NotContains(t, groups.succeeds(t, describe), topic)
	groups.prints(t, "--delete --group "+group, "Deletion of requested consumer groups ('"+group+"') was successful.")
	assert.NotContains(t, lines(groups.succeeds(t, "--list")), group)
}

func (k *tools) testTransactionsCommand(t *testing.T) {
	const topic, id = "payments", "payer"
	k.create(t, topic, []int32{4, 5, 6})
	producer, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.DefaultProduceTopic(topic), kgo.TransactionalID(id),
		kgo.TransactionTimeout(10*time.Minute))
	require.NoError(t, err)
	defer producer.Close()
	// The records are dated back, for find-hanging looks only at producers that have been silent for long.
	write := func(value string) {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(patient(t), &kgo.Record{Value: []byte(value), Timestamp: time.Now().Add(-time.Hour)}).FirstErr())
	}
	write("committed")
	require.NoError(t, producer.EndTransaction(patient(t), kgo.TryCommit))
	write("aborted by hand")
	producerID, epoch, err := producer.ProducerID(patient(t))
	require.NoError(t, err)

	const (
		listHeading      = "TransactionalId Coordinator ProducerId TransactionState"
		describeHeading  = "CoordinatorId TransactionalId ProducerId ProducerEpoch TransactionState TransactionTimeoutMs CurrentTransactionStartTimeMs TransactionDurationMs TopicPartitions"
		producersHeading = "ProducerId ProducerEpoch LatestCoordinatorEpoch LastSequence LastTimestamp CurrentTransactionStartOffset"
		hangingHeading   = "Topic Partition ProducerId ProducerEpoch CoordinatorEpoch StartOffset LastTimestamp Duration(min)"
		partition        = " --topic " + topic + " --partition 0"
	)
	transactions := k.tool("TransactionsCommand", viaBroker)
	transactions.shows(t, "list", listHeading, fmt.Sprintf("%s [456] %d Ongoing", id, producerID))
	transactions.prints(t, "list --transactional-id-pattern other.*", listHeading)
	transactions.shows(t, "describe --transactional-id "+id, describeHeading,
		fmt.Sprintf(`[456] %s %d %d Ongoing 600000 \d+ \d+ %s-0`, id, producerID, epoch, topic))
	transactions.fails(t, "describe --transactional-id nobody", "nobody")
	transactions.shows(t, "describe-producers"+partition, producersHeading, fmt.Sprintf(`%d %d \d+ \d+ \d+ 2`, producerID, epoch))
	transactions.prints(t, "find-hanging"+partition, hangingHeading) // its coordinator knows of it
	transactions.prints(t, "find-hanging --broker-id 4", hangingHeading)

	k.tool("ConsoleProducer", viaBroker).reading("held back\n").prints(t, "--topic "+topic)
	transactions.fails(t, "abort --start-offset 1"+partition, "Could not find any open transactions starting at offset 1")
	transactions.prints(t, "abort --start-offset 2"+partition)
	transactions.shows(t, "describe-producers"+partition, producersHeading,
		fmt.Sprintf(`%d %d \d+ \d+ \d+ None`, producerID, epoch), `\d+ 0 -1 0 \d+ None`)
	console := k.tool("consumer.ConsoleConsumer", viaBroker, "--offset earliest"+partition)
	assert.Equal(t, []string{"committed", "held back", "Processed a total of 2 messages"},
		consumed(console.succeeds(t, "--isolation-level read_committed --max-messages 2")))
	assert.Equal(t, []string{"committed", "aborted by hand", "held back", "Processed a total of 3 messages"},
		consumed(console.succeeds(t, "--max-messages 3")))

	transactions.succeeds(t, "forceTerminateTransaction --transactionalId "+id)
	transactions.shows(t, "list", listHeading, fmt.Sprintf("%s [456] %d Empty", id, producerID))
	assert.Error(t, producer.EndTransaction(patient(t), kgo.TryCommit), "the commit of a producer that has been fenced")

	k.awaitFormatted(t, transactionsTopic, id, "TransactionLogMessageFormatter",
		fmt.Sprintf(`.*"transactionalId":"%s".*"producerId":%d,.*"transactionTimeoutMs":600000,"transactionStatus":"Ongoing",.*"topic":"%s","partitionIds":\[0\].*`,
			id, producerID, topic))
}
