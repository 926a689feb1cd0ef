package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/interop/oracle"
)

// startDynamic starts controllers 1 to 3 and broker 4 as for Kafka's dynamic quorum, in which only the first
// votes. It returns their properties files.
func startDynamic(t *testing.T) map[int32]string {
	dir, files, binary := t.TempDir(), map[int32]string{}, ""
	if !*againstKafka {
		binary = procs.Build(t)
	}
	for id := int32(1); id <= 4; id++ {
		role, listener := "controller", "CONTROLLER"
		if id == steadyBroker {
			role, listener = "broker", "PLAINTEXT"
		}
		files[id] = filepath.Join(dir, fmt.Sprint(id, ".properties"))
		require.NoError(t, os.WriteFile(files[id], fmt.Appendf(nil,
			"process.roles=%s\nnode.id=%d\nlisteners=%s://%s\nlog.dirs=%s\ncontroller.listener.names=CONTROLLER\ncontroller.quorum.bootstrap.servers=%s\n",
			role, id, listener, oracle.Address(id), filepath.Join(dir, fmt.Sprint(id)), oracle.Address(1)), 0o600))
		command := exec.Command(binary, "server", files[id])
		if *againstKafka {
			voters := map[bool]string{true: "--standalone", false: "--no-initial-controllers"}[id == 1]
			output, err := kafka.Java("kafka.tools.StorageTool", "format", "-t", oracle.ClusterID, "-c", files[id], voters).CombinedOutput()
			require.NoError(t, err, "%s", output)
			command = kafka.Java("kafka.Kafka", files[id])
		}
		procs.Spawn(t, command)
	}
	for _, id := range []string{"2", "3"} { // the tool reads this file
		procs.Eventually(t, func() error {
			_, err := os.Stat(filepath.Join(dir, id, "meta.properties"))
			return err
		})
	}
	return files
}

// TestChangingVoters grows and shrinks a quorum with Kafka's own tools. Whatever it expects holds on Kafka too,
// unless it says so.
func TestChangingVoters(t *testing.T) {
	files, k := startDynamic(t), startTools(t, nil)
	viaSecond := "--bootstrap-controller " + oracle.Address(2)
	quorum, cluster := k.tool("MetadataQuorumCommand"), k.tool("ClusterTool")
	eventually := func(c tool, args, pattern string, want ...string) {
		t.Helper()
		procs.Eventually(t, func() error {
			_, output := c.run(t, args)
			if got := captures(pattern, strings.Join(lines(output), "\n")); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
				return fmt.Errorf("%s shows %v, not %v", args, got, want)
			}
			return nil
		})
	}
	wantVoters := func(want ...string) {
		t.Helper()
		eventually(quorum, viaBroker+" describe --replication", `(?m)^(\d) .* (Leader|Follower)$`, want...)
	}
	wantRegistered := func(want ...string) {
		t.Helper()
		eventually(cluster, "list-endpoints "+viaSecond, `(?m)^(\d) .* controller$`, want...)
	}
	wantVoters("1")
	if *againstKafka { // which adds only a controller that has caught up by itself
		eventually(quorum, viaBroker+" describe --replication", `(?m)^(\d) .* Observer$`, "2", "3", "4")
	}
	assert.Regexp(t, `kraft.version\s.*FinalizedVersionLevel: 1\s`, k.tool("FeatureCommand", viaController).succeeds(t, "describe"))

	directories := map[int32]string{}
	for i, via := range []string{viaController, viaBroker} {
		id := int32(2 + i)
		added := quorum.succeeds(t, fmt.Sprintf("%s --command-config %s add-controller", via, files[id]))
		directory := captures(fmt.Sprintf(`Added controller %d with directory id (\S+) and endpoints: CONTROLLER://%s`, id, oracle.Address(id)), added)
		require.Len(t, directory, 1)
		directories[id] = directory[0]
	}
	wantVoters("1", "2", "3")
	wantRegistered("1", "2", "3")
	table := strings.Join(lines(quorum.succeeds(t, viaSecond+" describe --replication")), "\n")
	assert.Equal(t, []string{directories[3]}, captures(`(?m)^3 (\S+) `, table))
	directories[1] = captures(`(?m)^1 (\S+) `, table)[0]

	remove := func(via string, id, directoryOf int32) string {
		return fmt.Sprintf("%s remove-controller --controller-id %d --controller-directory-id=%s", via, id, directories[directoryOf])
	}
	quorum.fails(t, remove(viaBroker, 3, 2), "VoterNotFoundException")
	cluster.fails(t, "unregister-controller --id 9 "+viaBroker, "is not")
	cluster.fails(t, "unregister-controller --id 1 "+viaController, "InvalidRequestException")

	quorum.prints(t, remove(viaBroker, 3, 3)+" --unregister",
		"Removed KRaft controller 3 with directory id "+directories[3], "Unregistered KRaft controller 3")
	wantVoters("1", "2")
	quorum.succeeds(t, remove(viaSecond, 1, 1)) // the leader
	if *againstKafka {
		return // its broker finds no controller once the one in its settings has left
	}
	wantVoters("2")
	wantRegistered("2")
	k.tool("TopicCommand", viaBroker).prints(t, "--create --topic afterwards", "Created topic afterwards.")
}
