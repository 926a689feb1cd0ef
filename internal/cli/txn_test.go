package cli

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/topicname"
)

// begin opens a transaction that has written its id to some partitions of orders.
func begin(t *testing.T, c *balsatest.Cluster, id string, partitions ...int32) *kgo.Client {
	t.Helper()
	client := clientOf(t, c, kgo.TransactionalID(id), kgo.TransactionTimeout(7*time.Minute))
	require.NoError(t, client.BeginTransaction())
	for _, partition := range partitions {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: partition, Value: []byte(id)}).FirstErr())
	}
	return client
}

// awaitEnd waits for the markers of a transaction that has been decided.
func awaitEnd(t *testing.T, id, node string) {
	t.Helper()
	require.Eventually(t, func() bool {
		stdout, _, _ := run(t, "txn describe --json", id, node)
		return len(decode[transaction](t, stdout).Partitions) == 0
	}, time.Minute, 5*time.Millisecond)
}

func TestAbortingByIDFencesTheProducer(t *testing.T) {
	t.Parallel()
	c := withCoordinators(t, 3)
	node := at(c.Node(1))
	assert.JSONEq(t, "[]", succeed(t, "txn list --json", node))
	producer := begin(t, c, "pay", 0, 1)
	assert.Regexp(t, `^ID +STATE +PRODUCER +EPOCH +OPEN FOR +PARTITIONS\npay +Ongoing +\d+ +0 +\d+s +2\n$`, succeed(t, "txn list", node))
	assert.Regexp(t, `Timeout +7m0s\nOpen for +\d+s\nPartitions +orders:0,1\n$`, succeed(t, "txn describe pay", node))
	assert.Equal(t, "No transaction hangs.\n", succeed(t, "txn list --hanging", node))
	before := decode[transaction](t, succeed(t, "txn describe pay --json", node))

	fail(t, `the coordinator of "pay" owns it`, fmt.Sprint("txn abort --topic orders:1 --producer ", before.ProducerID), node)
	assert.Contains(t, succeed(t, "txn abort pay --dry-run", node), "Would abort")
	assert.Equal(t, before, decode[transaction](t, succeed(t, "txn describe pay --json", node)))

	assert.Equal(t, "Aborted the transaction of pay in orders:0,1, and fenced its producer.\n", succeed(t, "txn abort pay", node))
	assert.Equal(t, before.TimeoutMillis, decode[transaction](t, succeed(t, "txn describe pay --json", node)).TimeoutMillis)
	require.Error(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	assert.Empty(t, succeed(t, "consume orders", node))

	fail(t, "its state is Empty", "txn abort pay", node)
	fail(t, `no coordinator knows the transactional id "nobody"`, "txn abort nobody", node)
	fail(t, "either a transactional id, or --topic", "txn abort", node)
	fail(t, "the transactional id is empty", "txn describe", "", node)
	fail(t, "missing [producer]", "txn abort --topic orders", node)
	fail(t, "--topic goes with --hanging", "txn list --topic orders", node)
}

func TestAHangingTransactionIsFoundAndAborted(t *testing.T) {
	t.Parallel()
	c := withCoordinators(t, 2)
	node, placer := at(c.Node(2)), kafkatest.Dial(t, c.Node(2).Address())
	require.NoError(t, placer.DeleteTopic(t.Context(), "orders"))
	require.NoError(t, placer.PlaceTopic(t.Context(), "orders", []int32{2}))
	require.NoError(t, placer.PlaceTopic(t.Context(), topicname.Transactions, []int32{3}))
	require.NoError(t, c.Settle())
	id, _, err := begin(t, c, "lost", 0).ProducerID(t.Context())
	require.NoError(t, err)
	produce(t, "later\n", "orders", node)
	abort := fmt.Sprint("txn abort --topic orders:0 --producer ", id)

	require.NoError(t, c.Node(3).Crash())
	require.NoError(t, c.Settle())
	fail(t, "not every coordinator could be asked", abort, node)

	// The coordinator's only disk is wiped.
	require.NoError(t, os.RemoveAll(c.Node(3).Dir()))
	require.NoError(t, c.Node(3).Start())
	require.NoError(t, c.Await(func(img *image.MetadataImage) bool {
		p, _ := img.Topics().ByName(topicname.Transactions).Partition(0)
		return p.Leader == 3
	}))
	require.NoError(t, c.Settle())
	assert.Regexp(t, fmt.Sprintf(`\norders +0 +%d +0 +0 +\S+Z\n\nTo end the first: balsa %s\n$`, id, abort), succeed(t, "txn list --hanging", node))
	assert.JSONEq(t, "[]", succeed(t, "txn list --hanging --topic audit --json", node))
	stdout, _, status := run(t, "doctor", node)
	assert.Equal(t, 1, status)
	assert.Contains(t, stdout, "problem: no coordinator will end 1 open transaction")

	assert.Contains(t, succeed(t, abort+" --dry-run", node), "Would abort")
	assert.Contains(t, succeed(t, abort, node), "Aborted the transaction of producer")
	assert.Equal(t, "later\n", succeed(t, "consume orders", node))
	assert.NotContains(t, succeed(t, "doctor", node), "transaction")
	fail(t, "has no open transaction there", abort, node)
}

func TestConsumingEndsAtTheLastStableOffset(t *testing.T) {
	t.Parallel()
	c := withCoordinators(t, 1)
	node := at(c.Node(2))
	require.NoError(t, begin(t, c, "committed", 0).EndTransaction(t.Context(), kgo.TryCommit))
	awaitEnd(t, "committed", node)
	assert.Equal(t, "committed\n", succeed(t, "consume orders", node), "it ends in a marker")

	// What is stable ends in an aborted record, whose marker is not.
	aborted, open := begin(t, c, "aborted", 0), begin(t, c, "open", 0)
	require.NoError(t, aborted.EndTransaction(t.Context(), kgo.TryAbort))
	awaitEnd(t, "aborted", node)
	for _, flags := range []string{"", "--group g"} {
		stdout, stderr, status := run(t, "consume orders "+flags, node)
		assert.Equal(t, []any{"committed\n", 0}, []any{stdout, status}, stderr)
		assert.Contains(t, stderr, "open transactions hold back the last records of 1 partition, such as partition 0 from offset 3")
	}
	assert.Equal(t, "committed\naborted\nopen\n", succeed(t, "consume orders --isolation read_uncommitted", node))

	require.NoError(t, open.EndTransaction(t.Context(), kgo.TryCommit))
	awaitEnd(t, "open", node)
	assert.Equal(t, "open\n", succeed(t, "consume orders --group g", node))
	assert.Regexp(t, ` 0\n$`, succeed(t, "group list", node), "the last marker leaves no lag")
	fail(t, "--isolation takes read_committed or read_uncommitted", "consume orders --isolation none", node)
}
