package interop

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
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

	killAndRestart := func(victim *procs.Node, role string) {
		victim.Kill()
		awaitProgress(fmt.Sprintf("broker %d, %s, has been killed", victim.ID, role))
		victim.Start()
	}
	killCoordinators := func() {
		killAndRestart(s.coordinators(offsetsTopic, application)[application], "the group's coordinator")
		s.AwaitHealthy()
		id := s.awaitOngoingTransaction()
		killAndRestart(s.coordinators(transactionsTopic, id)[id], "the coordinator of a transaction")
	}
	killCoordinators()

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
		killCoordinators()
		for _, broker := range s.Brokers() {
			s.AwaitHealthy()
			killAndRestart(broker, "in its turn")
		}
	}

	stopWriting()
	counts.await(input.counts(0), instances...)
	s.awaitIdle(application)
	s.awaitNoOpenTransaction("counts", application+"-totals-repartition", application+"-totals-changelog", offsetsTopic)
	require.Equal(t, input.counts(0), counts.drain())
}

// awaitOngoingTransaction returns the id of one.
func (s *stage) awaitOngoingTransaction() (id string) {
	procs.Eventually(s.t, func() error {
		listed, err := s.admin.ListTransactions(s.t.Context(), nil, []string{"Ongoing"})
		if ids := listed.TransactionalIDs(); len(ids) > 0 {
			id = slices.Min(ids)
			return nil
		}
		return errors.Join(errors.New("no transaction is going on"), err)
	})
	return id
}

// awaitIdle waits until a group has committed the end of every partition that it reads.
func (s *stage) awaitIdle(group string) {
	procs.Eventually(s.t, func() error {
		lags, err := s.admin.Lag(s.t.Context(), group)
		if err = errors.Join(err, lags.Error()); err != nil {
			return err
		}
		require.NotEmpty(s.t, lags[group].Lag)
		for _, partition := range lags[group].Lag.Sorted() {
			if partition.Lag != 0 {
				return fmt.Errorf("partition %d of %s has a lag of %d", partition.Partition, partition.Topic, partition.Lag)
			}
		}
		return nil
	})
}
