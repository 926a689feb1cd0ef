package faults

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

// writeValues has a new idempotent producer append to partition 0, and returns the last record as it was acknowledged.
func writeValues(t *testing.T, c *procs.Cluster, topic string, values ...string) (last *kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), procs.Patience)
	defer cancel()
	client := dialBrokers(t, c)
	defer client.Close()
	for _, value := range values {
		last = &kgo.Record{Topic: topic, Value: []byte(value)}
		require.NoError(t, client.ProduceSync(ctx, last).FirstErr())
	}
	return last
}

// readValues returns all that partition 0 holds.
func readValues(t *testing.T, c *procs.Cluster, topic string) []string {
	t.Helper()
	return strings.Split(strings.TrimSuffix(c.Balsa("consume", topic, "--partition", "0"), "\n"), "\n")
}

// strayRecords returns the bytes of a topic's segments that a broker has set aside.
func strayRecords(t *testing.T, n *procs.Node, topic string) (all string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(n.Dir, "strays", topic+"-*", "*.log"))
	require.NoError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		all += string(content)
	}
	return all
}

// The margin is too small to cover what has happened since the backup, so the brokers' reports must.
func TestRecoveringFromAnOldBackup(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.OneController, nil)
	l, admin := newLedger(t, c), kafkatest.Dial(t, c.Node(2).Address())
	require.NoError(t, admin.PlaceTopic(t.Context(), "moved", []int32{2}))
	require.NoError(t, admin.SetConfig(t.Context(), "moved", "retention.ms", "3600000"))
	c.AwaitHealthy()
	writeValues(t, c, "moved", "before")
	backup := filepath.Join(t.TempDir(), "backup")
	c.Balsa("quorum", "backup", backup)

	require.NoError(t, admin.SetConfig(t.Context(), "moved", "retention.ms", "-1"))
	require.NoError(t, admin.PlaceTopic(t.Context(), "newer", []int32{3}))
	mover := kadm.NewClient(dialBrokers(t, c))
	_, err := mover.AlterPartitionAssignments(t.Context(), kadm.AlterPartitionAssignmentsReq{"moved": {0: {4}}})
	require.NoError(t, err)
	l.survive(func() {
		for range 3 {
			victim := l.leader()
			victim.Kill()
			l.awaitProgress()
			victim.Start()
		}
	})
	writeValues(t, c, "moved", "after")
	writeValues(t, c, "newer", "unknown to the backup")
	before := c.AwaitHealthy()
	moved, _ := before.Topics().ByName("moved").Partition(0)
	require.Equal(t, []int32{4}, moved.Replicas.Slice())

	l.survive(func() {
		killAll(c.Nodes...)
		c.Node(1).Destroy()
		assert.Contains(t, c.Node(1).Recover(backup, "--margin", "1", "--allow-older"), "These did not answer: 2,3,4")
		startAll(c.Nodes...)
	})
	after := c.AwaitHealthy()
	for index, old := range before.Topics().ByName(ledgerTopic).Partitions() {
		p, _ := after.Topics().ByName(ledgerTopic).Partition(index)
		assert.Greater(t, p.LeaderEpoch, old.LeaderEpoch, "partition %d", index)
	}
	for broker := range after.Cluster().Brokers() {
		assert.Greater(t, broker.Epoch, before.Cluster().Identity().LastBrokerEpoch)
	}
	assert.GreaterOrEqual(t, writeValues(t, c, "moved", "recovered").ProducerID, before.ProducerIDs().Next())
	assert.Equal(t, []string{"before", "after", "recovered"}, readValues(t, c, "moved"))
	assert.Contains(t, c.Balsa("topic", "describe", "moved"), "retention.ms=-1")
	assert.Contains(t, c.Balsa("image", "why", "/topics/moved/0"), "it shows other replicas for partition moved/0")

	assert.Nil(t, after.Topics().ByName("newer"))
	assert.Contains(t, strayRecords(t, c.Node(3), "newer"), "unknown to the backup")
	assert.Regexp(t, `broker 3 has set aside 1 folder: \S+/strays/newer-0\.`, c.Balsa("doctor"))
}

func TestABackupThatLacksABrokersLogsDoesNotOpenTheCluster(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.OneController, nil)
	controller, backup := c.Node(1), filepath.Join(t.TempDir(), "backup")
	c.Balsa("quorum", "backup", backup)
	require.NoError(t, kafkatest.Dial(t, c.Node(2).Address()).PlaceTopic(t.Context(), "newer", []int32{3}))
	c.AwaitHealthy()
	writeValues(t, c, "newer", "unknown to the backup")

	killAll(c.Nodes...)
	controller.Destroy()
	controller.Recover(backup)
	startAll(c.Nodes...)
	for _, n := range c.Brokers() {
		n.AwaitOutput("waiting for the cluster to be recovered again, as brokers [3] have later metadata")
	}
	report, err := controller.Balsa("doctor")
	require.Error(t, err)
	assert.Contains(t, report, "with metadata/previous.backup")
	assert.Equal(t, 1, strings.Count(report, "problem:"), report)

	controller.Kill()
	assert.Contains(t, controller.Recover(filepath.Join(c.Node(3).Dir, "metadata", "previous.backup")), "Recovered 1 topic")
	controller.Start()
	wantGeneration(t, c, 3)
	assert.Equal(t, []string{"unknown to the backup"}, readValues(t, c, "newer"))
}

func TestABackupsRetentionCanBeCorrectedBeforeItDeletesAnything(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.OneController, map[string]string{"log.retention.check.interval.ms": "10"})
	controller, backup := c.Node(1), filepath.Join(t.TempDir(), "backup")
	c.Balsa("topic", "create", "kept", "--config", "retention.ms=1")
	c.AwaitHealthy()
	c.Balsa("quorum", "backup", backup)
	c.Balsa("topic", "alter", "kept", "--config", "retention.ms=-1")
	c.AwaitHealthy()
	writeValues(t, c, "kept", "for ever")

	killAll(c.Nodes...)
	for _, n := range c.Nodes {
		require.NoError(t, os.RemoveAll(filepath.Join(n.Dir, "metadata")))
	}
	assert.Contains(t, controller.Recover(backup), "the backup's retention settings apply")
	controller.Start()
	controller.AwaitOutput(" is ready")
	_, err := controller.Balsa("topic", "alter", "kept", "--config", "retention.ms=-1")
	require.NoError(t, err)
	startAll(c.Brokers()...)
	wantGeneration(t, c, 2)
	assert.Equal(t, []string{"for ever"}, readValues(t, c, "kept"))
}
