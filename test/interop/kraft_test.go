package interop

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
)

var keepFixture = flag.Bool("kraft-fixture", false, "keep the folder that Kafka writes in TestKafkaMetadata as a fixture of internal/kraft")

// TestKafkaMetadata drives Apache Kafka, and holds what balsa reads in the folders of its running nodes to
// what Kafka's admin API says.
func TestKafkaMetadata(t *testing.T) {
	binary := procs.Build(t)
	c := startKRaft(t)
	r := kraftReader{c, binary}

	c.changeTopics()
	c.changeConfigs()
	c.changeACLs()
	c.changeQuotas()
	c.changeCredentials()
	c.reassign("payments.eu", 1, 1, 2)
	c.await("/topics/payments.eu/1", "replicas", []int32{1, 2})
	healthy := r.agree(1, 2, 3)
	healthyAt := time.Now()
	for _, path := range []string{
		"/topics/orders/4", "/configs/topic/orders", "/configs/broker/1", "/quotas/user=@default", "/scram/alice/SCRAM-SHA-512",
	} {
		require.Contains(t, healthy, path, "two empty answers would agree too")
	}

	c.nodes[3].Kill()
	c.await("/topics/solo/0", "leader", -1)
	c.reassign("scratch", 0, 2, 3) // which cannot finish
	c.await("/topics/scratch/0", "adding", []int32{3})
	r.agree(1, 2)
	c.configure(kmsg.ConfigResourceTypeTopic, "payments.eu", "min.insync.replicas", "1") // which clears its eligible leaders
	c.await("/configs/topic/payments.eu", "min.insync.replicas", 1)
	r.agree(1, 2)

	assert.Equal(t, healthy, r.state(1, "--at", healthyAt.Format(time.RFC3339Nano)), "the image as it was before the broker died")
	assert.Regexp(t, `leader 3 -> -1.*broker 3 fenced`, r.must(1, "why", "/topics/solo/0"))
	assert.Contains(t, r.must(1, "find", "offline"), "/topics/solo/0 ")
	for _, verb := range []string{"dump", "log"} {
		assert.NotContains(t, r.must(1, verb, "--json"), kraftSecret)
	}

	c.nodes[2].Signal(syscall.SIGTERM)
	c.awaitBrokers(1)
	c.nodes[2].Kill() // the rest of its stop does not show in the metadata
	c.causeSnapshot()
	c.must(&kmsg.UnregisterBrokerRequest{BrokerID: 3})
	c.await("/cluster/brokers/3", "rack", nil)
	last := r.agree(1)
	assert.Contains(t, r.must(1, "verify", "--with-dir", c.logDir(2), "--with-dir", c.logDir(3)), "No fault in 3 nodes")
	if *keepFixture && !t.Failed() {
		c.keep(last)
	}
}

// kraftReader runs "balsa image" on the directories of a cluster.
type kraftReader struct {
	*kraftCluster
	binary string
}

func (r kraftReader) must(id int32, args ...string) string {
	r.t.Helper()
	var warnings bytes.Buffer
	command := exec.Command(r.binary, append([]string{"image", "--dir", r.logDir(id)}, args...)...)
	command.Stderr = &warnings
	output, err := command.Output()
	require.NoError(r.t, err, "%s\n%s%s", command, output, &warnings)
	for line := range strings.Lines(warnings.String()) { // a running node may be caught in the middle of a write
		require.Contains(r.t, line, "was not written whole")
	}
	return string(output)
}

func (r kraftReader) state(id int32, args ...string) kraftState {
	var root map[string]any
	require.NoError(r.t, json.Unmarshal([]byte(r.must(id, append(args, "dump", "--json")...)), &root))
	state := kraftState{}
	state.add("", root, r.modern) // before Kafka 4, the admin API does not show fenced brokers
	return state
}

// agree waits until the folders of some nodes have what Kafka says, and returns that.
func (r kraftReader) agree(ids ...int32) (told kraftState) {
	r.t.Helper()
	for _, id := range ids {
		for deadline := time.Now().Add(procs.Patience / 3); ; time.Sleep(100 * time.Millisecond) {
			read := r.state(id)
			var err error
			if told, err = r.describe(); err == nil && reflect.DeepEqual(told, read) {
				break
			}
			if time.Now().After(deadline) {
				require.NoError(r.t, err)
				require.Equal(r.t, told, read, "the folder of node %d", id)
			}
		}
	}
	return told
}

// keep stops node 1, and replaces the fixture of this release with its folder and with what it said last.
func (c *kraftCluster) keep(told kraftState) {
	c.nodes[1].Kill()
	fixture := filepath.Join(procs.Repository, "internal/kraft/testdata", kafka.Version())
	require.NoError(c.t, os.RemoveAll(fixture))
	require.NoError(c.t, os.MkdirAll(filepath.Join(fixture, "__cluster_metadata-0"), 0o755))
	for _, pattern := range []string{"meta.properties", "__cluster_metadata-0/*.log", "__cluster_metadata-0/*.checkpoint", "__cluster_metadata-0/quorum-state"} {
		paths, err := filepath.Glob(filepath.Join(c.logDir(1), pattern))
		require.NoError(c.t, err)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(c.t, err)
			require.NoError(c.t, os.WriteFile(fixture+strings.TrimPrefix(path, c.logDir(1)), content, 0o600))
		}
	}
	encoded, err := json.Marshal(told)
	require.NoError(c.t, err)
	encoded = fmt.Appendln(nil, strings.ReplaceAll(string(encoded), `},"/`, "},\n\"/"))
	require.NoError(c.t, os.WriteFile(filepath.Join(fixture, "admin-api.json"), encoded, 0o600))
}
