package interop

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/interop/oracle"
)

var (
	recordFile = flag.String("record", "", "keep Kafka's answers in this `file`, and ask it only for cases with new names")
	fresh      = flag.Bool("fresh", false, "ask Kafka even if its answers to the very same cases are in the cache")
	update     = flag.Bool("update", false, "rewrite the parts of the manual that are generated")
)

// faultsShown bounds the output of a failure.
const faultsShown = 200

func TestOracle(t *testing.T) {
	cases := oracle.Cases()
	var kafka, balsa oracle.Record
	cached := cachedRecord(t)
	if *fresh {
		require.NoError(t, os.RemoveAll(cached))
	}
	require.True(t, t.Run("Kafka answers", func(t *testing.T) { kafka = askKafka(t, cases, cmp.Or(*recordFile, cached)) }))
	defer func() {
		if t.Failed() { // Kafka may have had a bad moment
			assert.NoError(t, os.RemoveAll(cached))
		}
	}()
	require.True(t, t.Run("balsa answers", func(t *testing.T) {
		balsa = oracle.Replay(t, startBalsa(t, procs.Build(t)), cases, kafka)
	}))

	t.Run("the answers match", func(t *testing.T) {
		verdict := oracle.Compare(cases, kafka, balsa)
		if n := len(verdict.Faults); n > 0 {
			t.Errorf("balsa differs in %d steps:\n%s", n, strings.Join(verdict.Faults[:min(n, faultsShown)], "\n"))
		}
		assert.Empty(t, verdict.Unused, "the table lists differences that did not show")
	})

	t.Run("every advertised version has cases", func(t *testing.T) {
		assert.Empty(t, oracle.Uncovered(cases, kafka, balsa))
		fewer := slices.DeleteFunc(slices.Clone(cases), func(c oracle.Case) bool { return strings.HasPrefix(c.Name, "DeleteTopics v3 ") })
		assert.Equal(t, []string{"DeleteTopics (key 20) v3"}, oracle.Uncovered(fewer, kafka, balsa))
	})

	t.Run("one changed error code is noticed", func(t *testing.T) {
		binary := procs.Build(t, procs.Overlay(t, procs.Edit{
			File: "controller/internal/decide/createtopics.go", Old: "kerr.TopicAlreadyExists", New: "kerr.InvalidRequest",
		}))
		some := slices.DeleteFunc(slices.Clone(cases), func(c oracle.Case) bool { return !strings.HasPrefix(c.Name, "CreateTopics v2 to a broker: sized") })
		assert.Equal(t, []string{
			`CreateTopics v2 to a broker: sized, with Topics[0].Topic="orders"` + "\n\tTopics[orders].ErrorCode: Kafka 36, balsa 42",
		}, oracle.Compare(some, kafka, oracle.Replay(t, startBalsa(t, binary), some, kafka)).Faults)
	})

	t.Run("the manual is current", func(t *testing.T) {
		requireGenerated(t, "docs/differences.md", `(?s).*`, oracle.Differences())
		requireGenerated(t, "docs/kafka.md", `\| Key \| API \|.*\n(\|.*\n)+`, oracle.APITable(kafka, balsa))
	})
}

// requireGenerated holds the part of a page that a pattern finds to what it should be.
func requireGenerated(t *testing.T, page, pattern, want string) {
	path, part := filepath.Join(procs.Repository, page), regexp.MustCompile(pattern)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	if *update {
		text = bytes.Replace(text, part.Find(text), []byte(want), 1)
		require.NoError(t, os.WriteFile(path, text, 0o600))
	}
	require.Equal(t, want, string(part.Find(text)), "%s is out of date; run this test with -update", page)
}

// cachedRecord returns where Kafka's answers are kept. Any change to Kafka's version, its settings, the cases or the way
// that they are asked gives a new place.
func cachedRecord(t *testing.T) string {
	sum := sha256.New()
	sum.Write([]byte(kafka.Version()))
	for _, pattern := range []string{"oracle/*.go", "testdata/cluster/*", "cluster_test.go", "../internal/kafka/*", "../go.mod"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			sum.Write(content)
		}
	}
	return filepath.Join(kafka.CacheDir(), fmt.Sprintf("answers-%x", sum.Sum(nil)[:8]))
}

// askKafka returns Kafka's answers, and asks it only for those that a file lacks.
func askKafka(t *testing.T, cases []oracle.Case, path string) oracle.Record {
	record := oracle.Record{}
	if file, err := os.Open(path); !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
		defer file.Close()
		require.NoError(t, gob.NewDecoder(file).Decode(&record))
	}
	cases = slices.DeleteFunc(slices.Clone(cases), func(c oracle.Case) bool { return len(record[c.Name]) == len(c.Steps) })
	if len(cases) == 0 {
		return record
	}
	t.Logf("%d cases", len(cases))
	for name, answers := range oracle.Replay(t, startKafka(t), cases, nil) {
		record[name] = answers
	}
	file, err := os.CreateTemp(filepath.Dir(path), "answers-")
	require.NoError(t, err)
	require.NoError(t, errors.Join(gob.NewEncoder(file).Encode(record), file.Close()))
	require.NoError(t, os.Rename(file.Name(), path))
	return record
}
