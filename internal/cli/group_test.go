package cli

import (
	"context"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/topicname"
)

// withCoordinators starts controller 1 and some brokers, with the topics orders and audit.
func withCoordinators(t *testing.T, brokers int) *balsatest.Cluster {
	t.Helper()
	return balsatest.New(t, balsatest.Config{
		Brokers: brokers, Topics: []balsatest.Topic{{Name: "orders", Partitions: 2}, {Name: "audit"}},
		Settings: map[string]string{
			"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
			"offsets.topic.replication.factor": "1", "transaction.state.log.replication.factor": "1",
		},
	})
}

func clientOf(t *testing.T, c *balsatest.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Bootstrap()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ClientID("app"),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestGroupsOfBothProtocols(t *testing.T) {
	t.Parallel()
	for protocol, option := range map[string]kgo.Opt{report.ProtocolClassic: kgo.Balancers(kgo.RangeBalancer()), report.ProtocolConsumer: kgo.ServerSideBalancer()} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			c := withCoordinators(t, 3)
			node := at(c.Node(1))
			assert.JSONEq(t, "[]", succeed(t, "group list --json", node))
			produce(t, "a\nb\nc\n", "orders --partition 0", node)
			succeed(t, "group reset billing --topic audit --to end", node)
			member := clientOf(t, c, option, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
			require.NoError(t, member.CommitRecords(t.Context(), member.PollRecords(t.Context(), 1).Records()...))

			assert.Regexp(t, `^GROUP +PROTOCOL +TYPE +STATE +MEMBERS +LAG\nbilling +`+protocol+` +consumer +Stable +1 +2\n$`, succeed(t, "group list", node))
			id, _ := member.GroupMetadata()
			g := decode[report.Group](t, succeed(t, "group describe billing --json", node))
			zero := new(int64(0))
			assert.Equal(t, []report.GroupPartition{
				{Place: report.Place{Topic: "audit", Partition: 0}, Committed: zero, End: zero, Lag: zero, Owner: nil},
				{Place: report.Place{Topic: "orders", Partition: 0}, Committed: new(int64(1)), End: new(int64(3)), Lag: new(int64(2)), Owner: &id},
				{Place: report.Place{Topic: "orders", Partition: 1}, Committed: nil, End: zero, Lag: nil, Owner: &id},
			}, g.Partitions)
			assert.Regexp(t, `(?s)\norders +0 +1 +3 +2 +\S+\norders +1 +- +0 +- +\S+\n\nMEMBER.*\n\S+ +- +app +\S+ +orders:0,1\n$`, succeed(t, "group describe billing", node))

			fail(t, `group "billing" has 1 member; stop its consumers first`, "group reset billing --all --to end", node)
			fail(t, `group "billing" has members; stop`, "group delete billing", node)
			fail(t, `has members that read orders`, "group delete billing --topic orders", node)
			assert.Equal(t, "Deleted 1 offset of group billing.\n", succeed(t, "group delete billing --topic audit", node))
			fail(t, "has no offset there", "group delete billing --topic audit", node)

			member.Close()
			assert.Regexp(t, `\norders +0 +1 +3 +0 +reset\n$`, succeed(t, "group reset billing --all --to latest", node))
			stdout, stderr, status := run(t, "group delete billing absent", node)
			assert.Equal(t, []any{"Deleted group billing.\n", 1}, []any{stdout, status})
			assert.Contains(t, stderr, `group "absent" does not exist`)
			fail(t, `group "billing" does not exist`, "group describe billing", node)
		})
	}
}

func TestGroupReset(t *testing.T) {
	t.Parallel()
	c := withCoordinators(t, 1)
	node, client := at(c.Node(2)), clientOf(t, c)
	for hours := 5; hours > 0; hours-- {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Timestamp: time.Now().Add(-time.Duration(hours) * time.Hour)}).FirstErr())
	}
	assert.Equal(t, `TOPIC   PARTITION  OLD  NEW  LAG  OUTCOME
orders  0          -    2    3    would be reset
orders  1          -    0    0    would be reset

Group "g" did not exist before.
This was a dry run, and nothing has changed.
`, succeed(t, "group reset g --topic orders --to 2 --dry-run", node))
	fail(t, "does not exist", "group reset g --all --to end", node)

	var old *int64
	for _, step := range []struct {
		how  string
		want int64
	}{
		{"--to end", 5}, {"--to earliest", 0}, {"--to 3", 3}, {"--shift -2", 1}, {"--shift " + strconv.Itoa(math.MaxInt64), 5},
		{"--shift -9", 0}, {"--to -1", 4}, {"--to -150m", 3}, {"--to -1m", 5}, {"--to 2001-01-01", 0},
	} {
		changes := decode[struct{ Offsets []offsetChange }](t, succeed(t, "group reset g --json --topic orders:0 "+step.how, node)).Offsets
		assert.Equal(t, []offsetChange{{report.Place{Topic: "orders", Partition: 0}, old, step.want, 5 - step.want, ""}}, changes, step.how)
		old = &step.want
	}

	for flags, want := range map[string]string{
		"--to end":                           "[topic all] is required",
		"--all":                              "[to shift] is required",
		"--all --to soon":                    "--to takes beginning",
		"--all --to 6":                       "topic orders: --to 6 is past the end",
		"--topic orders --shift 1":           "no offset in orders/1 to shift",
		"--topic orders:2 --to end":          "has no partition 2",
		"--topic orders:x --to end":          "--topic takes TOPIC or TOPIC:N,N",
		"--topic orders --topic no --to end": `topic "no" does not exist`,
	} {
		fail(t, want, "group reset g "+flags, node)
	}
	succeed(t, "group reset --topic audit --to end", "\x1b[2J", node)
	assert.Regexp(t, `\n"\\x1b\[2J" .* 0\ng +classic +- +Empty +0 +5\n$`, succeed(t, "group list", node))
}

func TestGroupSettings(t *testing.T) {
	t.Parallel()
	node := at(withCoordinators(t, 1).Node(2))
	assert.Equal(t, "Altered group g.\n", succeed(t, "group alter g --config consumer.session.timeout.ms=50000", node))
	succeed(t, "group reset g --topic audit --to end", node)
	assert.Regexp(t, `\nConfig +consumer.session.timeout.ms=50000\n`, succeed(t, "group describe g", node))
	assert.JSONEq(t, `{"group": "g", "configs": {}}`, succeed(t, "group alter g --delete-config consumer.session.timeout.ms --json", node))
	fail(t, "INVALID_CONFIG", "group alter g --config consumer.session.timeout.ms=1", node)
	fail(t, `groups have no setting "retention.ms"`, "group alter g --delete-config retention.ms", node)
}

func TestGroupsWhileABrokerIsDown(t *testing.T) {
	t.Parallel()
	c := withCoordinators(t, 3)
	node, placer := at(c.Node(2)), kafkatest.Dial(t, c.Node(2).Address())
	require.NoError(t, placer.PlaceTopic(t.Context(), topicname.Offsets, []int32{3}))
	require.NoError(t, placer.PlaceTopic(t.Context(), "split", []int32{2}, []int32{4}))
	require.NoError(t, c.Settle())
	succeed(t, "group reset g --topic split --to end", node)

	require.NoError(t, c.Node(4).Crash())
	require.NoError(t, c.Settle())
	stdout, stderr, status := run(t, "group describe g --timeout 1s", node)
	assert.Zero(t, status)
	assert.Regexp(t, `(?s)Lag +-\n.*\nsplit +0 +0 +0 +0 +-\nsplit +1 +0 +- +- +-\n$`, stdout)
	assert.Contains(t, stderr, `no leader told the end of 1 partition, such as "split/1"`)

	require.NoError(t, c.Node(3).Crash())
	require.NoError(t, c.Settle())
	fail(t, "groups may be missing: partition 0 of __consumer_offsets has no leader", "group list", node)
}

func TestConsumingAsAGroupCommitsWhatIsPrinted(t *testing.T) {
	t.Parallel()
	c := withCoordinators(t, 1)
	node := at(c.Node(2))
	produce(t, "a\nb\nc\nd\n", "orders --partition 1", node)
	assert.Equal(t, "b\n", succeed(t, "consume orders --group g --from 1 --count 1", node))
	assert.Equal(t, "c\nd\n", succeed(t, "consume orders --group g", node))
	stdout, stderr, status := run(t, "consume orders --group g --from beginning", node)
	assert.Equal(t, []any{"", 0}, []any{stdout, status})
	assert.Contains(t, stderr, "--from does not count in the 1 partition")

	ctx, interrupt := context.WithCancel(t.Context())
	lines, wait := follow(ctx, t, "consume orders --group g --follow", node)
	produce(t, "e\n", "orders --partition 0", node)
	wantLine(t, lines, "e")
	succeed(t, "topic alter orders --partitions 3", node)
	produce(t, "in a new partition\n", "orders --partition 2", node)
	wantLine(t, lines, "in a new partition")
	interrupt()
	require.NoError(t, wait())
	assert.Regexp(t, `\ng +classic +consumer +Empty +0 +0\n$`, succeed(t, "group list", node))
	assert.Equal(t, 6, strings.Count(succeed(t, "consume orders --group other", node), "\n"))

	fail(t, "none of the others can be", "consume orders --group g --partition 0", node)
	fail(t, "--group is empty", "consume orders --group=", node)
}

func TestConsumingAsAGroupEndsWhenAnotherMemberHasReadTheRest(t *testing.T) {
	t.Parallel()
	c := withCoordinators(t, 1)
	node := at(c.Node(2))
	produce(t, "0\n", "orders --partition 0", node)
	produce(t, "1\n", "orders --partition 1", node)
	other := clientOf(t, c, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(50*time.Millisecond), kgo.FetchMaxWait(50*time.Millisecond))
	require.NotZero(t, other.PollFetches(t.Context()).NumRecords())

	lines, wait := follow(t.Context(), t, "consume orders --group g", node)
	require.True(t, lines.Scan())
	for committed := false; !committed; {
		for record := range other.PollFetches(t.Context()).RecordsAll() {
			committed = committed || string(record.Value) != lines.Text() && other.CommitRecords(t.Context(), record) == nil
		}
	}
	assert.False(t, lines.Scan())
	assert.NoError(t, wait())
}
