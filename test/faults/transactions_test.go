package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

// maxTransactions bounds what one producer does.
const maxTransactions = 200_000

// transactor writes each transaction's name to every partition, and commits two in three.
type transactor struct {
	id   string
	dial func() *kgo.Client
	done atomic.Int64
	// outcomes says by name whether a transaction was committed. One whose commit failed may be either.
	outcomes map[string]bool
}

func (x *transactor) run(life, work context.Context) {
	client := x.dial()
	for n := 0; work.Err() == nil && n < maxTransactions; n++ {
		name, commit := fmt.Sprint(x.id, "-", n), rand.N(3) > 0
		var all []*kgo.Record
		for partition := range int32(ledgerPartitions) {
			all = append(all, &kgo.Record{Topic: ledgerTopic, Partition: partition, Value: []byte(name)})
		}
		x.outcomes[name] = false
		err := client.BeginTransaction()
		if err == nil {
			err = client.ProduceSync(life, all...).FirstErr()
		}
		if err == nil {
			if err = client.EndTransaction(life, kgo.TransactionEndTry(commit)); commit {
				delete(x.outcomes, name)
			}
		}
		if err != nil { // as an application that restarts
			client.Close()
			client = x.dial()
			continue
		}
		x.outcomes[name] = commit
		x.done.Add(1)
	}
}

func TestTransactionsStayWholeThroughKills(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.OneController, map[string]string{"transaction.state.log.num.partitions": "6"})
	require.NoError(t, kafkatest.Dial(t, c.Brokers()[0].Address()).CreateTopic(t.Context(), ledgerTopic, ledgerPartitions, 3))
	first := kversion.Tip()
	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 9, kmsg.EndTxn: 3, kmsg.AddPartitionsToTxn: 3} {
		first.SetMaxKeyVersion(key.Int16(), version)
	}
	life, cancel := context.WithTimeout(t.Context(), 5*procs.Patience)
	work, stop := context.WithCancel(life)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	defer stop()
	var transactors []*transactor
	for i := range 6 {
		x := &transactor{id: fmt.Sprint("t", i), outcomes: map[string]bool{}}
		x.dial = func() *kgo.Client {
			return dialBrokers(t, c, kgo.TransactionalID(x.id), kgo.MaxVersions([]*kversion.Versions{first, kversion.Tip()}[i%2]))
		}
		transactors = append(transactors, x)
		running.Go(func() { x.run(life, work) })
	}
	awaitProgress := func() {
		for _, x := range transactors {
			want := x.done.Load() + 10
			procs.Eventually(t, func() error {
				if x.done.Load() < want {
					return errors.New(x.id + " is stuck")
				}
				return nil
			})
		}
	}
	for round := range 6 {
		awaitProgress()
		victim := c.Brokers()[round%3]
		victim.Kill()
		awaitProgress()
		victim.Start()
		c.AwaitHealthy()
		procs.Eventually(t, func() error {
			_, err := kafkatest.Dial(t, victim.Address()).ElectPreferred(t.Context())
			return err
		})
	}
	awaitProgress()
	stop()
	running.Wait()

	seen := readCommitted(t, c, transactors)
	for name, partitions := range seen {
		require.Equal(t, [ledgerPartitions]int{1, 1, 1}, partitions, name)
	}
	for _, x := range transactors {
		for name, committed := range x.outcomes {
			_, visible := seen[name]
			require.Equal(t, committed, visible, name)
		}
	}
	t.Logf("%d transactions were committed", len(seen))
}

// readCommitted fences the producers, and counts each name in each partition. No transaction may stay open.
func readCommitted(t *testing.T, c *procs.Cluster, transactors []*transactor) map[string][ledgerPartitions]int {
	for _, x := range transactors {
		procs.Eventually(t, func() error {
			_, _, err := x.dial().ProducerID(t.Context())
			return err
		})
	}
	reader := dialBrokers(t, c, kgo.ConsumeTopics(ledgerTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ends, err := kadm.NewClient(reader).ListEndOffsets(t.Context(), ledgerTopic)
	require.NoError(t, errors.Join(err, ends.Error()))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	seen := map[string][ledgerPartitions]int{}
	for left := ledgerPartitions; left > 0; {
		fetches := reader.PollFetches(ctx)
		require.NoError(t, ctx.Err(), "a transaction hangs")
		assert.Empty(t, fetches.Errors())
		for record := range fetches.RecordsAll() {
			if counts := seen[string(record.Value)]; !record.Attrs.IsControl() {
				counts[record.Partition]++
				seen[string(record.Value)] = counts
			}
			if record.Offset+1 == ends[ledgerTopic][record.Partition].Offset {
				left--
			}
		}
	}
	return seen
}
