package faults

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

// churn makes snapshots and compaction happen throughout a test.
var churn = map[string]string{"metadata.log.max.record.bytes.between.snapshots": "16384", "metadata.max.retention.bytes": "1"}

// scene is a cluster under load.
type scene struct {
	*procs.Cluster
	*load
}

// survive runs a fault under load, and then checks the cluster and every acknowledged write.
func (s scene) survive(fault func()) {
	s.t.Helper()
	s.during(fault)
	s.check(s.AwaitHealthy())
}

func inBothShapes(t *testing.T, play func(t *testing.T, s scene)) {
	for _, shape := range []procs.Shape{procs.Apart, procs.Combined} {
		t.Run(string(shape), func(t *testing.T) {
			c := procs.Start(t, shape, churn)
			play(t, scene{c, newLoad(t, c.Nodes)})
		})
	}
}

func TestKillingAnyNode(t *testing.T) {
	t.Parallel()
	inBothShapes(t, func(_ *testing.T, s scene) {
		kill := func(n *procs.Node) {
			s.survive(func() {
				n.Kill()
				s.awaitProgress()
				n.Start()
			})
		}
		for range 3 {
			kill(s.Active())
		}
		for _, n := range s.Nodes {
			kill(n)
		}
	})
}

func TestKillingEveryNode(t *testing.T) {
	t.Parallel()
	inBothShapes(t, func(_ *testing.T, s scene) {
		for range 3 {
			s.survive(func() {
				for _, n := range s.Nodes {
					n.Signal(syscall.SIGKILL)
				}
				for _, n := range s.Nodes {
					n.Kill()
				}
				for _, n := range s.Nodes {
					n.Start()
				}
			})
		}
	})
}

func TestWipingAController(t *testing.T) {
	t.Parallel()
	inBothShapes(t, func(t *testing.T, s scene) {
		wipe := func(n *procs.Node) {
			s.survive(func() {
				n.Kill()
				require.NoError(t, os.RemoveAll(n.Dir))
				s.awaitProgress()
				n.Start()
			})
		}
		wipe(s.Active())
		for _, n := range s.Nodes[:3] { // in the end no founder is left
			wipe(n)
		}
	})
}

func TestFreezingTheActiveController(t *testing.T) {
	t.Parallel()
	inBothShapes(t, func(_ *testing.T, s scene) {
		n := s.Active()
		s.survive(func() {
			n.Signal(syscall.SIGSTOP)
			s.awaitProgress()
			n.Signal(syscall.SIGCONT)
		})
	})
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	inBothShapes(t, func(t *testing.T, s scene) {
		for _, n := range s.Nodes {
			s.survive(func() {
				n.Terminate()
				assert.NotContains(t, n.Output(), "stopping without")
				n.Start()
			})
		}
		elected, err := kafkatest.Dial(t, s.Brokers()[0].Address()).ElectPreferred(t.Context())
		require.NoError(t, err)
		assert.Positive(t, elected)
		for topic := range s.AwaitHealthy().Topics().All() {
			for index, p := range topic.Partitions() {
				require.Equal(t, p.Replicas.At(0), p.Leader, "%s/%d", topic.Name(), index)
			}
		}
	})
}

func TestStoppingEveryNodeAtOnce(t *testing.T) {
	t.Parallel()
	inBothShapes(t, func(t *testing.T, s scene) {
		s.survive(func() {
			for _, n := range s.Nodes {
				n.Signal(syscall.SIGTERM)
			}
			for _, n := range s.Nodes {
				require.NoError(t, n.Wait())
			}
			for _, n := range s.Nodes {
				n.Start()
			}
		})
	})
}

func TestABrokerAwayPastCompaction(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.Apart, churn)
	away, a := c.Nodes[5], kafkatest.Dial(t, c.Nodes[3].Address())
	require.NoError(t, a.CreateTopic(t.Context(), "doomed", 3, 3))
	c.AwaitHealthy()
	away.Terminate()
	require.NoError(t, a.DeleteTopic(t.Context(), "doomed"))
	for i := range 400 {
		require.NoError(t, a.CreateTopic(t.Context(), fmt.Sprint("meanwhile-", i), 1, 3))
	}
	onDisk, err := inspect.FromDir(away.Dir)
	require.NoError(t, err)
	require.NotNil(t, onDisk.Image.Topics().ByName("doomed"))

	away.Start()
	assert.Equal(t, 400, c.AwaitHealthy().Topics().Len())
	assert.Contains(t, away.Output(), "caught up by snapshot")
	away.Terminate()
	onDisk, err = inspect.FromDir(away.Dir)
	require.NoError(t, err)
	assert.Nil(t, onDisk.Image.Topics().ByName("doomed"))
}
