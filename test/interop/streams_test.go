package interop

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
)

const streamsPartitions = 3

// author makes sentences, and counts their words.
type author struct {
	mu    sync.Mutex
	words map[string]int
}

func (a *author) nextRecords() (records []*kgo.Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for partition := range int32(streamsPartitions) {
		words := make([]string, 5)
		for i := range words {
			words[i] = fmt.Sprint("word", rand.N(20))
			a.words[words[i]]++
		}
		records = append(records, &kgo.Record{Topic: "sentences", Partition: partition, Value: []byte(strings.Join(words, " "))})
	}
	return records
}

// counts returns how often each word has been used, and so many times more.
func (a *author) counts(more int) map[string]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := maps.Clone(a.words)
	for word := range counts {
		counts[word] += more
	}
	return counts
}

// TestStreamsCountsExactlyOnce runs a word count, with a repartition, a state store and exactly_once_v2, while the
// coordinators of its group and of its transactions are killed. Each word's committed counts must rise by one at a
// time, and end at the truth.
func TestStreamsCountsExactlyOnce(t *testing.T) {
	const application = "word-count"
	s, classes := newStage(t), kafka.Classes(t.TempDir())
	require.NoError(t, classes.Compile("testdata/WordCount.java"))
	s.create("sentences", streamsPartitions)
	s.create("counts", streamsPartitions)

	var instances []*procs.Process
	start := func(name, dir string) *procs.Process {
		command := classes.Java("WordCount", s.bootstrap(), application, name, dir)
		command.Env = append(os.Environ(), "ROCKSDB_SHAREDLIB_DIR="+t.TempDir()) // a JVM that is killed leaves the library behind
		return procs.Spawn(t, command)
	}
	firstDir := t.TempDir()
	instances = append(instances, start("first", firstDir))
	input, counts := &author{words: map[string]int{}}, s.newCounter("counts")
	stopWriting := s.steadily(input.nextRecords)
	awaitProgress := func(when string) {
		counts.await(input.counts(1), instances...)
		t.Log(when)
	}
	counts.await(map[string]int{"word0": 1}, instances...)
	awaitProgress("the application has started")
	for _, internal := range []string{"-totals-repartition", "-totals-changelog"} {
		require.NotNil(t, s.AwaitHealthy().Topics().ByName(application+internal), internal)
	}

	s.killBothCoordinators(application, awaitProgress)

	// Its successor has to fence it, and to restore the store from what was committed to the changelog.
	s.awaitOngoingTransaction()
	instances[0].Kill()
	instances[0] = start("first", firstDir)
	awaitProgress("the application has been killed, and started again")

	if *long {
		instances = append(instances, start("second", t.TempDir()))
		procs.Eventually(t, func() error {
			if !strings.Contains(instances[1].Output(), "state RUNNING") {
				return errors.New("the second instance is not running")
			}
			return nil
		})
		s.killBothCoordinators(application, awaitProgress)
		for _, broker := range s.Brokers() {
			s.killAndRestart(broker, "in its turn", awaitProgress)
		}
	}

	stopWriting()
	counts.await(input.counts(0), instances...)
	s.awaitIdle(application)
	s.awaitNoOpenTransaction("counts", application+"-totals-repartition", application+"-totals-changelog", offsetsTopic)
	require.Equal(t, input.counts(0), counts.drain())
}
