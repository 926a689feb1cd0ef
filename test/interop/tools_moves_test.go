package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

func (k *tools) testReassignPartitionsCommand(t *testing.T) {
	topics, mover := k.tool("TopicCommand", viaBroker), k.tool("reassign.ReassignPartitionsCommand", viaBroker)
	topics.succeeds(t, "--create --topic moved --replica-assignment 4:5")
	defer topics.succeeds(t, "--delete --topic moved")
	plan := filepath.Join(t.TempDir(), "plan.json")
	require.NoError(t, os.WriteFile(plan, []byte(`{"version":1,"partitions":[{"topic":"moved","partition":0,"replicas":[6,5]}]}`), 0o600))

	assert.Contains(t, mover.succeeds(t, "--execute --throttle 1000000 --reassignment-json-file "+plan), "Successfully started")
	require.Eventually(t, func() bool {
		return strings.Contains(mover.succeeds(t, "--list"), "No partition reassignments found")
	}, procs.Patience, 100*time.Millisecond)
	verified := mover.succeeds(t, "--verify --reassignment-json-file "+plan)
	assert.Contains(t, verified, "moved-0 is completed")
	assert.Contains(t, verified, "Clearing broker-level throttles")
	assert.Regexp(t, `Leader: 6\s+Replicas: 6,5\s`, topics.succeeds(t, "--describe --topic moved"))
}
