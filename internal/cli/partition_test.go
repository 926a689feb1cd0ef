package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/report"
)

func place(t *testing.T, c *balsatest.Cluster, topic string, replicas ...[]int32) {
	t.Helper()
	require.NoError(t, kafkatest.Dial(t, c.Bootstrap()[0]).PlaceTopic(t.Context(), topic, replicas...))
	require.NoError(t, c.Settle())
}

func crash(t *testing.T, c *balsatest.Cluster, id int32) {
	t.Helper()
	require.NoError(t, c.Node(id).Crash())
	require.NoError(t, c.Settle())
}

func restart(t *testing.T, c *balsatest.Cluster, id int32) {
	t.Helper()
	require.NoError(t, c.Node(id).Start())
	require.NoError(t, c.Settle())
}

// refused returns the output of a command that prints its findings, and fails.
func refused(t *testing.T, want, line string, more ...string) string {
	t.Helper()
	stdout, stderr, status := run(t, line, more...)
	assert.Equal(t, 1, status, line)
	assert.Contains(t, stderr, want, line)
	return stdout
}

type electionReport struct{ Elections []election }

func TestStatusNeedsNoController(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3, Topics: []balsatest.Topic{{Name: "wide", Partitions: pageSize + 1}}})
	witness := at(c.Node(3))
	place(t, c, "orders", []int32{2, 3, 4}, []int32{3, 2, 4})
	produce(t, "a\nb\nc", "orders --partition 0", witness)
	assert.Regexp(t, `^TOPIC +PARTITION +BROKER +ROLE +END +EPOCH +LAG +BYTES +TROUBLE\n`+
		`orders +0 +2 +leader +3 +0 +0 +\d\d+ +-\norders +0 +3 +in-sync +3 +0 +0 +\d\d+ +-\norders +0 +4 +in-sync +3 +0 +0 +\d\d+ +-\n`+
		`orders +1 +3 +leader +0 +- +0 +0 +-\n.*\n.*\n$`, succeed(t, "partition status orders", at(c.Node(1))))
	assert.Len(t, decode[statusReport](t, succeed(t, "partition status --json", witness)).Partitions, pageSize+3)
	assert.JSONEq(t, `{"partitions": [], "unreachable": []}`, succeed(t, "partition status --troubled --json", witness))
	fail(t, `topic "nope" does not exist`, "partition status nope", witness)
	fail(t, "has no partition 2; its last is 1", "partition status orders 2", witness)
	fail(t, "a partition is a whole number", "partition status orders x", witness)

	require.NoError(t, c.Node(1).Crash())
	require.NoError(t, c.Node(4).Crash())
	produce(t, "d\ne", "orders --partition 0 --acks 1", witness)
	assert.Regexp(t, `\norders +0 +2 +leader +5 .*\n.*\norders +0 +4 +in-sync +- +- +- +- +unreachable\n\n`+
		`Broker 4 is unreachable: dial tcp \S+ connect: connection refused.\n$`, succeed(t, "partition status orders 0 --troubled", witness))
	leader := decode[statusReport](t, succeed(t, "partition status orders 0 --json", witness)).Partitions[0].Replicas[0]
	assert.EqualValues(t, 3, leader.Log.HighWatermark)
}

func TestPreferredElections(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 2})
	witness := at(c.Node(3))
	place(t, c, "a", []int32{2, 3}, []int32{2, 3}, []int32{3, 2})
	place(t, c, "b", []int32{2, 3})
	fail(t, "give either a topic or --all", "partition elect", witness)
	fail(t, "give either a topic or --all", "partition elect a --all", witness)
	crash(t, c, 2)
	for _, flag := range []string{"", "--dry-run"} {
		assert.Regexp(t, `\nb +0 +3 +3 +broker 2, the preferred leader.* is not active`, refused(t, "1 of 1 election cannot", "partition elect b "+flag, witness))
	}
	assert.Contains(t, succeed(t, "partition elect --all --unclean", witness), "No election is needed")

	restart(t, c, 2)
	assert.Regexp(t, `\na +0 +3 +2 +would be elected\na +1 .*\nb +0 .*\n\nThis was a dry run`, succeed(t, "partition elect --all --dry-run", witness))
	assert.Regexp(t, `OUTCOME\na +1 +3 +2 +elected\n$`, succeed(t, "partition elect a 1", witness))
	assert.Equal(t, []election{{Topic: "a", From: 3, To: 2}, {Topic: "b", From: 3, To: 2}},
		decode[electionReport](t, succeed(t, "partition elect --all --json", witness)).Elections)
	assert.Contains(t, succeed(t, "partition elect --all", witness), "No election is needed")
}

func TestAnUncleanElectionLosesWhatItsDryRunSays(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3})
	controller := at(c.Node(1))
	place(t, c, "orders", []int32{2, 3, 4})
	succeed(t, "topic alter orders --config min.insync.replicas=1", controller)
	for _, step := range []struct {
		lines  string
		victim int32
	}{{"a\nb", 3}, {"c\nd\ne", 4}, {"f", 2}} {
		produce(t, step.lines, "orders", controller)
		crash(t, c, step.victim)
	}
	assert.Contains(t, refused(t, "cannot be held", "partition elect orders --unclean", controller), "on an active broker")
	restart(t, c, 3)
	restart(t, c, 4)
	assert.Regexp(t, `\norders +0 +2 +eligible .* unreachable\norders +0 +3 +out-of-sync +2 +0 +- .*\norders +0 +4 +out-of-sync +5 .*\n\n`+
		`orders/0 has no leader, and awaits the return of a broker that has every committed record: 2.\n`, succeed(t, "partition status", controller))
	fail(t, "partition 0 could not be read within 1s", "consume orders --timeout 1s", controller)

	const summary = "the log of broker 3 ends at offset 2, and any record from there on is lost; " +
		"broker 2 (eligible) does not answer, and may have more; broker 4 has 3 more"
	assert.Contains(t, succeed(t, "partition elect orders --unclean --dry-run", controller), "\norders/0: "+summary+".\n")
	want := []election{{Topic: "orders", From: -1, To: 3, Loss: &loss{new(int64(2)), 3, []int32{2}, summary}}}
	for _, flag := range []string{"--dry-run", ""} {
		assert.Equal(t, want, decode[electionReport](t, succeed(t, "partition elect orders 0 --unclean --json "+flag, controller)).Elections)
	}
	require.NoError(t, c.Settle())
	assert.Equal(t, "a\nb\n", succeed(t, "consume orders", controller))
}

func TestAnElectionOfTheBestLogAndALostReplicaAreExplained(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 2})
	controller := at(c.Node(1))
	place(t, c, "orders", []int32{2, 3})
	succeed(t, "topic alter orders --config min.insync.replicas=2", controller)
	produce(t, "a", "orders", controller)
	// A broker misses a folder only if its manifest has listed it, which it does in the background.
	require.Eventually(t, func() bool {
		manifest, _ := os.ReadFile(filepath.Join(c.Node(3).Dir(), "partitions.manifest"))
		return bytes.Contains(manifest, []byte("orders-0."))
	}, time.Minute, time.Millisecond)
	crash(t, c, 2)
	crash(t, c, 3)
	folders, err := filepath.Glob(filepath.Join(c.Node(3).Dir(), "partitions", "orders-0.*"))
	require.NoError(t, err)
	require.Len(t, folders, 1)
	require.NoError(t, os.RemoveAll(folders[0]))
	restart(t, c, 3)
	assert.Regexp(t, `\norders +0 +3 +last-known +0 .* it has lost records`, succeed(t, "partition status", controller))
	assert.Contains(t, refused(t, "not healthy", "doctor", controller), "broker 3 has 1 replica in trouble, such as /topics/orders/0: it has lost records")
	assert.Contains(t, succeed(t, "partition elect orders --unclean --dry-run", controller), "that replica is in trouble: it has lost records")

	crash(t, c, 3)
	restart(t, c, 2)
	assert.Contains(t, succeed(t, "partition status", controller), "awaits the return of broker 3, to elect the best log of brokers ")
	assert.Regexp(t, `\nelection +/topics/orders/0 `, refused(t, "cannot be stopped", "cluster can-stop 2", controller))
}

func TestLagIsCountedFromTheLeadersEnd(t *testing.T) {
	t.Parallel()
	status := partitionStatus{Leader: 2, Replicas: []replicaStatus{
		{Broker: 1, Log: &logStatus{EndOffset: 3}}, {Broker: 2, Log: &logStatus{EndOffset: 10}}, {Broker: 3, Log: &logStatus{EndOffset: 11}}, {Broker: 4},
	}}.completed(image.Empty())
	for i, want := range []*int64{new(int64(7)), new(int64(0)), new(int64(0)), nil} {
		assert.Equal(t, want, status.Replicas[i].Lag)
	}
}

func TestCanStop(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 3})
	witness := at(c.Node(5))
	place(t, c, "orders", []int32{4, 5, 6})
	for _, id := range []string{"1", "2", "3", "4", "5", "6"} {
		assert.Equal(t, "Node "+id+" can be stopped.\n", succeed(t, "cluster can-stop", id, witness))
	}
	fail(t, "the cluster has no node 7", "cluster can-stop 7", witness)
	fail(t, "a node's id is a whole number", "cluster can-stop four", witness)

	obstacles := func(flags string) (found []string) {
		t.Helper()
		verdict := decode[stopVerdict](t, refused(t, "cannot be stopped safely", "cluster can-stop --json "+flags, witness))
		assert.False(t, verdict.CanStop)
		for _, o := range verdict.Obstacles {
			found = append(found, o.Check+o.Path)
		}
		return found
	}
	place(t, c, "single", []int32{4})
	assert.Equal(t, []string{"offline/topics/single/0"}, obstacles("4"))
	assert.Equal(t, []obstacle{{"under-min-isr", "/topics/orders/0", "1 replica would be in sync, and writes with acks=all need 2"}},
		partitionObstacles(c.Node(5).Image(), map[int32]bool{6: true}, 5), "a broker that is down counts before it is fenced")
	crash(t, c, 6)
	assert.Equal(t, []string{"under-min-isr/topics/orders/0"}, obstacles("5"))
	assert.JSONEq(t, `{"node": 6, "can_stop": true, "obstacles": []}`, succeed(t, "cluster can-stop 6 --json", witness))
	restart(t, c, 6)

	crash(t, c, 1)
	assert.Regexp(t, `\nquorum +- +1 of 3 voters would be up and current, and a majority is 2\n$`, refused(t, "node 2 cannot", "cluster can-stop 2", witness))
	succeed(t, "cluster can-stop 1", witness)
	succeed(t, "cluster can-stop 5", witness)
	require.NoError(t, c.Node(2).Crash())
	require.NoError(t, c.Node(3).Crash())
	assert.Contains(t, obstacles("6 --timeout 1s"), "quorum")
}

func TestAVoterThatLagsDoesNotCount(t *testing.T) {
	t.Parallel()
	now := time.Now()
	quorum := report.Quorum{Leader: 1, Nodes: []report.QuorumNode{
		{ID: 1, Role: "leader", LastContact: &now},
		{ID: 2, Role: "follower", LastContact: &now, Lag: new(int64(maxLag))},
		{ID: 3, Role: "follower", LastContact: &now, Lag: new(int64(maxLag + 1))},
	}}
	assert.Len(t, quorumObstacles(quorum, nil, 2), 1)
	assert.Empty(t, quorumObstacles(quorum, nil, 3))
}
