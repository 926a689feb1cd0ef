package procs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
)

// Balsa runs a command against this node, and returns its output.
func (n *Node) Balsa(args ...string) (string, error) {
	return n.cluster.run(append(args, "--bootstrap", n.Address())...)
}

func (c *Cluster) run(args ...string) (string, error) {
	output, err := exec.Command(c.binary, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("balsa %s: %w: %s", args, err, output)
	}
	return string(output), err
}

// Recover runs "balsa quorum recover" on a stopped controller's directory, insists that it succeeds, and returns its output.
func (n *Node) Recover(args ...string) string {
	n.cluster.tb.Helper()
	output, err := n.cluster.run(append([]string{"quorum", "recover", "--id", fmt.Sprint(n.ID), "--dir", n.Dir, "--quorum", n.Quorum}, args...)...)
	require.NoError(n.cluster.tb, err)
	return output
}

// Destroy kills the node and takes its directory away. The result puts that back, in place of whatever is there by then.
func (n *Node) Destroy() (restore func()) {
	tb := n.cluster.tb
	n.Kill()
	kept := filepath.Join(tb.TempDir(), "destroyed")
	require.NoError(tb, os.Rename(n.Dir, kept))
	return func() {
		n.Kill()
		require.NoError(tb, os.RemoveAll(n.Dir))
		require.NoError(tb, os.Rename(kept, n.Dir))
	}
}

// AwaitOutput waits until the node's latest start has printed a text.
func (n *Node) AwaitOutput(text string) {
	n.cluster.tb.Helper()
	Eventually(n.cluster.tb, func() error {
		if !strings.Contains(n.Output(), text) {
			return fmt.Errorf("node %d has not said %q", n.ID, text)
		}
		return nil
	})
}
