package interop

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/internal/python"
)

// TestLibrdkafkaCopiesExactlyOnce has librdkafka copy a topic in transactions, some of which it aborts, while its
// coordinators and then the program itself are killed. Unlike Streams, it speaks the first version of the protocol.
func TestLibrdkafkaCopiesExactlyOnce(t *testing.T) {
	const name, partitions = "copier", 3
	s := newStage(t)
	s.create("originals", partitions)
	s.create("copies", partitions)
	start := func() *procs.Process {
		command, err := python.Command("testdata/python/copier.py", s.bootstrap(), name)
		require.NoError(t, err)
		return procs.Spawn(t, command)
	}
	var written atomic.Int64
	stopWriting := s.steadily(func() (records []*kgo.Record) {
		number := written.Add(1)
		for p := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: "originals", Partition: p, Key: fmt.Append(nil, p), Value: fmt.Append(nil, number)})
		}
		return records
	})
	writtenAnd := func(more int) map[string]int {
		counts := map[string]int{}
		for p := range partitions {
			counts[fmt.Sprint(p)] = int(written.Load()) + more
		}
		return counts
	}
	copier, copies := start(), s.newCounter("copies")
	awaitProgress := func(when string) {
		copies.await(writtenAnd(5), copier)
		t.Log(when)
	}
	awaitProgress("the copier has started")
	s.killBothCoordinators(name, awaitProgress)

	s.awaitOngoingTransaction()
	copier.Kill()
	copier = start()
	awaitProgress("the copier has been killed, and started again")

	stopWriting()
	copies.await(writtenAnd(0), copier)
	s.awaitIdle(name)
	s.awaitNoOpenTransaction("copies", offsetsTopic)
	require.Equal(t, writtenAnd(0), copies.drain())
}

// killBothCoordinators kills and restarts the coordinator of a group, and then that of a transaction that is going on.
func (s *stage) killBothCoordinators(group string, awaitProgress func(when string)) {
	s.killAndRestart(s.coordinators(offsetsTopic, group)[group], "the group's coordinator", awaitProgress)
	id := s.awaitOngoingTransaction()
	s.killAndRestart(s.coordinators(transactionsTopic, id)[id], "the coordinator of a transaction", awaitProgress)
}

func (s *stage) killAndRestart(victim *procs.Node, role string, awaitProgress func(when string)) {
	victim.Kill()
	awaitProgress(fmt.Sprintf("broker %d, %s, has been killed", victim.ID, role))
	victim.Start()
	s.AwaitHealthy()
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
