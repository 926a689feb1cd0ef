package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/report"
)

func TestDoctorFollowsAClusterDownAndUp(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 2})
	witness := c.Node(5)
	a := kafkatest.Dial(t, witness.Address())
	require.NoError(t, a.PlaceTopic(t.Context(), "pair", []int32{4, 5}))
	require.NoError(t, a.PlaceTopic(t.Context(), "single", []int32{4}))
	require.NoError(t, c.Settle())
	assert.Equal(t, "Checked 5 nodes and 2 partitions: healthy.\n", succeed(t, "doctor", at(witness)))

	unhealthy := func(flags string) map[string]string {
		t.Helper()
		stdout, stderr, status := run(t, "doctor --json "+flags, at(witness))
		assert.Equal(t, 1, status)
		assert.Equal(t, "balsa: the cluster is not healthy\n", stderr)
		summaries := map[string]string{}
		for _, f := range decode[diagnosis](t, stdout).Findings {
			assert.NotEmpty(t, f.Remedy)
			summaries[f.Check] += f.Summary
		}
		return summaries
	}
	require.NoError(t, c.Node(4).Crash())
	require.NoError(t, c.Settle())
	found := unhealthy("")
	assert.Equal(t, "broker 4 is fenced", found["broker"])
	assert.Contains(t, found["address"], c.Node(4).Address())
	assert.Equal(t, "1 partition with no leader: /topics/single/0", found["offline"])
	assert.Contains(t, found["under-replicated"], "/topics/pair/0")
	assert.NotContains(t, found, "quorum")

	require.NoError(t, c.Node(4).Start())
	require.NoError(t, c.Settle())
	assert.Regexp(t, "^note: 1 partition with a leader other .*/topics/pair/0\n  remedy: .*\n.*: healthy.\n$", succeed(t, "doctor", at(witness)))

	require.NoError(t, c.Node(1).Crash())
	require.NoError(t, c.Settle())
	assert.Equal(t, "the quorum lacks 1 of its 3 voters (1), and can lose 0 more", unhealthy("")["quorum"])
	require.NoError(t, c.Node(2).Crash())
	require.NoError(t, c.Node(3).Crash())
	assert.Contains(t, unhealthy("--timeout 1s")["quorum"], "no leader of the quorum answers")
}

func TestDoctorNoticesAnAddressThatLeadsToAnotherNode(t *testing.T) {
	t.Parallel()
	n := balsatest.New(t, balsatest.Config{}).Node(1)
	b, _ := n.Image().Cluster().Broker(1)
	findings, down := checkAddresses(t.Context(), []inspect.Member{{ID: 7, Endpoints: []image.Endpoint{b.Endpoints[0]}}}, time.Minute)
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Summary, "node 1 answers there")
	assert.True(t, down[7])
}

func TestDoctorNoticesLagAndSilence(t *testing.T) {
	t.Parallel()
	now := time.Now()
	findings := checkQuorum(report.Quorum{Leader: 1, Nodes: []report.QuorumNode{
		{ID: 1, Role: "leader", LastContact: &now},
		{ID: 2, Role: "follower", LastContact: new(now.Add(-report.MaxSilence - 1))},
		{ID: 3, Role: "follower", LastContact: &now, Lag: new(int64(maxLag))},
		{ID: 4, Role: "observer", Lag: new(int64(maxLag + 1))},
	}}, nil)
	require.Len(t, findings, 2)
	assert.Equal(t, "node 4 is 1001 offsets behind the leader", findings[0].Summary)
	assert.Contains(t, findings[1].Summary, "lacks 1 of its 3 voters (2)")
}
