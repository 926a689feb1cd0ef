package cli

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	kafka3 = "../kraft/testdata/3.9.1"
	kafka4 = "../kraft/testdata/4.4.0"
)

func TestKafkasFolderShowsWhatItsAdminAPISaid(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{kafka3, kafka4} {
		said, err := os.ReadFile(filepath.Join(dir, "admin-api.json"))
		require.NoError(t, err)
		var acls, wantACLs []any
		for _, acl := range decode[map[string]map[string]any](t, succeed(t, "image cat /acls --json --dir", dir)) {
			delete(acl, "id")
			acls = append(acls, acl)
		}
		for path, fields := range decode[map[string]map[string]any](t, string(said)) {
			if strings.HasPrefix(path, "/acls/") { // whose ids the API does not tell
				wantACLs = append(wantACLs, fields)
				continue
			}
			assert.Subset(t, decode[map[string]any](t, succeed(t, "image cat --json --dir", dir, path)), fields, "%s in %s", path, dir)
		}
		assert.ElementsMatch(t, wantACLs, acls)
	}
}

func TestEveryVerbReadsKafkasFolder(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{kafka3, kafka4 + "/__cluster_metadata-0"} {
		var printed string
		image := func(line string) string {
			output := succeed(t, "image "+line+" --dir", dir)
			printed += output
			return output
		}
		assert.Contains(t, image("ls /topics"), "payments.eu")
		assert.Contains(t, image("tree"), "metadata.version")
		assert.Contains(t, image("dump"), "ssl.key.password=[redacted]")
		assert.Contains(t, image("find offline"), "/topics/solo/0 leader=-1")
		assert.Regexp(t, `leader 3 -> -1.*  \[batch: broker 3 fenced, \d+ partition changes\]\n`, image("why /topics/solo/0"))
		assert.Regexp(t, `(?s)created.*deleted  \[batch: `, image("why /topics/gone"))
		assert.Contains(t, image("why /"), "the kept history begins here")
		assert.Contains(t, image("log --topic orders --type config"), `"value":"900000"`)
		assert.NotRegexp(t, `@\d+  -\n`, image("log"), "batches that hold nothing are left out")

		changes := decode[[]map[string]any](t, image("why /cluster/brokers/3 --json"))
		fenced := changes[len(changes)-2]
		assert.Nil(t, fenced["cause"])
		assert.Contains(t, fenced["batch"], "broker 3 fenced")
		before := strconv.Itoa(int(fenced["offset"].(float64)) - 1)
		assert.Contains(t, image("dump /topics/solo --at "+before), "leader=3")
		assert.Contains(t, image("dump /topics/solo --at "+fenced["time"].(string)), "leader=-1")
		assert.Contains(t, image("diff --from "+before), "/cluster/brokers/3 deleted")
		image("log --json")
		for _, own := range []string{"not-to-be-shown", "balsa.metadata.version", "fingerprint", "generation", "last_broker_epoch", "secret_id"} {
			assert.NotContains(t, printed, own)
		}

		verdict := image("verify")
		assert.Contains(t, verdict, "No fault in 1 node.\nKafka states no fingerprints, so none were checked.")
		assert.NotContains(t, verdict, "FINGERPRINT")
		assert.NotContains(t, image("verify --json"), "fingerprint")
		fail(t, "does not have offset 9999: its history runs from offset", "image ls --at 9999 --dir", dir)

		shell, output := newRoot(), new(bytes.Buffer)
		shell.SetArgs([]string{"image", "shell", "--dir", dir})
		shell.SetIn(strings.NewReader("cd /topics/solo\nat " + before + "\ndump 0\nwhy\n"))
		shell.SetOut(output)
		require.NoError(t, shell.ExecuteContext(t.Context()))
		assert.Regexp(t, `(?s)leader=3.*topic solo created`, output.String())
	}
}

func TestAMinISRThatKafkasMetadataLacksIsNotMadeUp(t *testing.T) {
	t.Parallel()
	assert.Contains(t, succeed(t, "image cat /topics/orders/0 --json --dir", kafka3), `"min_isr": null`)
	assert.Contains(t, succeed(t, "image dump /topics/orders/0 --dir", kafka3), "min_isr=- ")
	stdout, stderr, status := run(t, "image find under-min-isr --dir", kafka3)
	assert.Zero(t, status)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "its default of 1 is assumed")
	assert.Contains(t, succeed(t, "image find under-min-isr --dir", kafka4), "/topics/solo/0 ")
}

// spoiltKafka copies a fixture as node 2's, and rewrites the newest of its files that match a pattern and hold a text.
func spoiltKafka(t *testing.T, pattern, holding string, spoil func([]byte) []byte) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(kafka4)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "meta.properties"), []byte("node.id=2\ncluster.id=q1Sh-9_ISia_zwGINzRvyQ\n"), 0o600))
	paths, err := filepath.Glob(filepath.Join(dir, "*", pattern))
	require.NoError(t, err)
	for _, path := range slices.Backward(paths) {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		if len(content) > 0 && bytes.Contains(content, []byte(holding)) {
			require.NoError(t, os.WriteFile(path, spoil(content), 0o600))
			return dir
		}
	}
	require.FailNow(t, "no file holds "+holding)
	return ""
}

// forge replaces some bytes by as many others, and mends the checksum of their batch. It also raises its epoch.
func forge(from, to string) func([]byte) []byte {
	return func(content []byte) []byte {
		for rest := content; len(rest) > 0; {
			batch := rest[:12+binary.BigEndian.Uint32(rest[8:])]
			if at := bytes.Index(batch, []byte(from)); at >= 0 {
				copy(batch[at:], to)
				batch[15]++
				binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
			}
			rest = rest[len(batch):]
		}
		return content
	}
}

func TestVerifyTellsWhatIsWrongWithKafkasFolderFromWhatIsNot(t *testing.T) {
	t.Parallel()
	verify := func(want int, dirs ...string) string {
		stdout, stderr, status := run(t, "image verify --dir", dirs...)
		assert.Equal(t, want, status, "%s%s", stdout, stderr)
		return stdout + stderr
	}
	flip := func(content []byte) []byte {
		content[len(content)-2] ^= 1
		return content
	}
	assert.Contains(t, verify(1, spoiltKafka(t, "*.log", "900000", flip)), "does not match its checksum")
	assert.Contains(t, verify(1, spoiltKafka(t, "*.checkpoint", "", flip)), "a snapshot cannot be used")
	unknownType := forge("\x01\x13\x00", "\x01\x63\x00") // that of the record which removes an ACL
	assert.Contains(t, verify(1, spoiltKafka(t, "*.log", "User:carol", unknownType)), "type 99 is unknown to this release: 1")

	other := spoiltKafka(t, "*.log", "900000", forge("900000", "900001"))
	verify(0, other)
	compared := verify(1, kafka4, "--with-dir", other)
	assert.Contains(t, compared, "/configs/topic/orders/retention.ms: value 900000 -> 900001, from node 1 to node 2")
	assert.Contains(t, compared, "one of the two was never committed")
	require.NoError(t, os.Remove(filepath.Join(other, "meta.properties")))
	assert.Contains(t, verify(1, kafka4, "--with-dir", other), "has no meta.properties beside it")

	const orders = "\x02\x07orders" // as the resource of a setting
	assert.Contains(t, verify(1, spoiltKafka(t, "*.log", "900000", forge(orders, "\x02\x07ordure"))), "its topic does not exist")
	kept := spoiltKafka(t, "*.checkpoint", orders, forge(orders, "\x02\x07ordure"))
	files, err := filepath.Glob(filepath.Join(kept, "*", "0*"))
	require.NoError(t, err)
	for _, path := range files { // all but that snapshot
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		if !bytes.Contains(content, []byte("ordure")) {
			require.NoError(t, os.Remove(path))
		}
	}
	assert.Contains(t, verify(0, kept), "warning: node 2: its snapshot has /configs/topic/ordure/")
}

func TestATornTailOfKafkasIsAWarning(t *testing.T) {
	t.Parallel()
	dir := spoiltKafka(t, "*.log", "", func(content []byte) []byte { return content })
	segments, err := filepath.Glob(filepath.Join(dir, "*", "*.log"))
	require.NoError(t, err)
	last, err := os.OpenFile(segments[len(segments)-1], os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = last.Write([]byte{0, 0, 1})
	require.NoError(t, errors.Join(err, last.Close()))

	for _, verb := range []string{"ls /topics", "why /topics/orders", "log", "verify"} {
		stdout, stderr, status := run(t, "image "+verb+" --dir", dir)
		assert.Zero(t, status, verb)
		assert.Regexp(t, "orders|No fault", stdout, verb)
		assert.Regexp(t, `^balsa: warning: .* was not written whole; Kafka is writing it[^\n]*\n$`, stderr, verb)
	}
}
