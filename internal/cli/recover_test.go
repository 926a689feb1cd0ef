package cli

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
)

func contentsOf(t *testing.T, dir string) map[string][sha256.Size]byte {
	t.Helper()
	sums := map[string][sha256.Size]byte{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		sums[path] = sha256.Sum256(content)
		return err
	}))
	return sums
}

func recoverLine(n *balsatest.Node, dir string) string {
	return fmt.Sprintf("quorum recover --id %d --quorum %d@%s --dir %s", n.ID(), n.ID(), n.Address(), dir)
}

// refuse is [fail] for a command that prints its table first.
func refuse(t *testing.T, want, line string, more ...string) {
	t.Helper()
	_, stderr, status := run(t, line, more...)
	assert.Equal(t, 1, status, line)
	assert.Contains(t, stderr, want, line)
}

func TestBackup(t *testing.T) {
	t.Parallel()
	cluster := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders"}}})
	n, file := cluster.Brokers()[0], filepath.Join(t.TempDir(), "backup")
	assert.Contains(t, succeed(t, "quorum backup", file, at(n)), "1 topic and 1 partition")
	succeed(t, "topic create later", at(n))
	assert.Contains(t, succeed(t, "quorum backup", file, "--dir", n.Dir()), "2 topics")
	assert.Contains(t, succeed(t, "image ls /topics --dir", file), "later")

	other := balsatest.New(t, balsatest.Config{}).Brokers()[0]
	fail(t, "is a backup of another cluster", "quorum backup", file, at(other))
	notes := filepath.Join(t.TempDir(), "notes")
	require.NoError(t, os.WriteFile(notes, []byte("mine"), 0o600))
	fail(t, "it was left as it is", "quorum backup", notes, at(n))
	fail(t, "is a directory; give the name of the file", "quorum backup", n.Dir(), at(n))

	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	dir := filepath.Join(t.TempDir(), "new")
	for i := range whole {
		flipped := append([]byte(nil), whole...)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, whole[:i]} {
			require.NoError(t, os.WriteFile(file, damaged, 0o600))
			fail(t, file, recoverLine(n, dir), "--dry-run", file)
		}
	}
	assert.NoDirExists(t, dir)
}

func TestRecoverComparesAndRefuses(t *testing.T) {
	t.Parallel()
	cluster := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 1, Topics: []balsatest.Topic{{Name: "orders"}}})
	controller, broker := cluster.Controllers()[0], cluster.Brokers()[0]
	old, foreign := filepath.Join(t.TempDir(), "old"), filepath.Join(t.TempDir(), "foreign")
	succeed(t, "quorum backup", old, at(broker))
	succeed(t, "quorum backup", foreign, at(balsatest.New(t, balsatest.Config{}).Brokers()[0]))
	succeed(t, "topic create later", at(broker))
	fail(t, "is not waiting for any broker", "quorum give-up 2", at(broker))
	elsewhere, line := recoverLine(controller, t.TempDir()), recoverLine(controller, controller.Dir())
	refuse(t, "the quorum is working", elsewhere, old)
	table, _, _ := run(t, elsewhere, controller.Dir())
	assert.Contains(t, table, "is in use")

	require.NoError(t, broker.Stop())
	require.NoError(t, controller.Crash())
	before := contentsOf(t, controller.Dir())
	refuse(t, "holds no metadata", elsewhere)
	refuse(t, "belong to different clusters", line, foreign)
	refuse(t, "--allow-older", line, old, "--use", old)
	refuse(t, "give a smaller --margin", line, "--margin", "2000000000")
	refuse(t, "belongs to node", recoverLine(controller, broker.Dir()))
	refuse(t, "is not a balsa node's directory", recoverLine(controller, filepath.Dir(controller.Dir())), old, "--dry-run")
	assert.Contains(t, succeed(t, recoverLine(broker, t.TempDir()), old, "--dry-run"), "has been only a broker")
	assert.Contains(t, succeed(t, line, old, "--use", old, "--allow-older", "--dry-run"), "will be kept in strays/: later.")
	report := decode[recoveryReport](t, succeed(t, line, old, broker.Dir(), "--dry-run", "--json"))
	assert.Len(t, report.Candidates, 4, "a journal, a store, a backup and a journal")
	assert.Equal(t, 2, report.Recovery.Image.Topics)
	require.Equal(t, before, contentsOf(t, controller.Dir()))

	report = decode[recoveryReport](t, succeed(t, line, "--json"))
	assert.Equal(t, before["metadata/raft/raft.db"], contentsOf(t, report.Recovery.KeptIn)["raft/raft.db"])
	assert.Contains(t, succeed(t, line), "as generation 3", "it can be run again")
	require.NoError(t, cluster.StartNodes(controller, broker))
	succeed(t, "topic describe later", at(broker))
	assert.EqualValues(t, 3, broker.Image().Provenance().Position.Generation)
}
