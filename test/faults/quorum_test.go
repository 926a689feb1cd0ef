package faults

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

// change runs a verb of "balsa quorum" through a broker, lets more writes through, and returns the voters.
func (s scene) change(args ...any) (voters []int32, leader *procs.Node) {
	s.t.Helper()
	words := strings.Fields(fmt.Sprintln(append([]any{"quorum"}, args...)...))
	var quorum struct {
		Leader  int32
		Members []struct {
			ID   int32
			Role string
		}
	}
	require.NoError(s.t, json.Unmarshal([]byte(s.Balsa(append(words, "--json", "--timeout", "1m")...)), &quorum))
	for _, member := range quorum.Members {
		require.NotEqual(s.t, "observer", member.Role)
		voters = append(voters, member.ID)
	}
	s.awaitProgress()
	return voters, s.Node(quorum.Leader)
}

// retired waits for a removed controller to stop by itself.
func (s scene) retired(n *procs.Node) {
	s.t.Helper()
	require.NoError(s.t, n.Wait())
	assert.Contains(s.t, n.Output(), "has been removed from the quorum")
	s.Forget(n)
}

// No node's settings are ever brought up to date, so in the end the brokers' name only a controller that is gone.
func TestGrowingShrinkingAndReplacingTheQuorum(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.OneController, churn)
	s := scene{c, newLoad(t, c.Brokers())}
	voters, leader := []int32{1}, c.Node(1)

	s.survive(func() {
		for id := int32(11); id <= 14; id++ {
			voters, leader = s.change("add", c.StartController(id, leader).Entry())
		}
	})
	require.Equal(t, []int32{1, 11, 12, 13, 14}, voters)

	s.survive(func() { // five voters do without two
		down := []*procs.Node{c.Node(1), c.Node(12)}
		for _, n := range down {
			n.Kill()
		}
		s.awaitProgress()
		for _, n := range down {
			n.Start()
		}
	})

	s.survive(func() {
		_, leader = s.change("transfer", 13)
		require.Equal(t, int32(13), leader.ID)
		s.change("remove", 13)
		voters, leader = s.change("remove", 14)
		s.retired(c.Node(13))
		s.retired(c.Node(14))
	})
	require.Equal(t, []int32{1, 11, 12}, voters)

	s.survive(func() {
		s.change("transfer", 1)
		_, leader = s.change("replace", 1, c.StartController(21, leader).Entry()) // the leader
		s.change("transfer", 21)
		c.Node(11).Kill()
		s.change("replace", 11, c.StartController(22, c.Node(21)).Entry())             // one that is lost
		voters, _ = s.change("replace", 12, c.StartController(23, c.Node(22)).Entry()) // a follower
		s.retired(c.Node(1))
		s.retired(c.Node(12))
		s.Forget(c.Node(11))
	})
	require.Equal(t, []int32{21, 22, 23}, voters)

	s.survive(func() {
		moved := c.Node(22)
		moved.Terminate()
		moved.MoveController()
		s.change("set-address", moved.Entry())
	})
	s.survive(func() {
		for _, n := range c.Nodes {
			n.Kill()
		}
		for _, n := range c.Nodes {
			n.Start()
		}
	})

	var registered []int32
	for controller := range c.AwaitHealthy().Cluster().Controllers() {
		registered = append(registered, controller.ID)
	}
	assert.Equal(t, voters, slices.Sorted(slices.Values(registered)))
	c.Balsa("image", "verify")
	c.Balsa("doctor")
}
