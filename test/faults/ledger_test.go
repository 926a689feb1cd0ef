package faults

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

const (
	ledgerTopic      = "ledger"
	ledgerPartitions = 3
	// maxLedgerRecords bounds what one test writes to a partition.
	maxLedgerRecords = 5_000_000
)

// ledger is an idempotent producer that numbers each partition's records, and writes them as fast as it can. If
// none is lost, repeated or out of order, each record's number is its offset.
type ledger struct {
	*procs.Cluster
	t      *testing.T
	client *kgo.Client

	mu sync.Mutex
	// sent and acknowledged count by partition.
	sent, acknowledged [ledgerPartitions]int64
	fault              error
}

func newLedger(t *testing.T, c *procs.Cluster, settings ...string) *ledger {
	admin := kafkatest.Dial(t, c.Brokers()[0].Address())
	require.NoError(t, admin.CreateTopic(t.Context(), ledgerTopic, ledgerPartitions, 3))
	for pair := range slices.Chunk(append(settings, "segment.bytes", "1048576"), 2) {
		require.NoError(t, admin.SetConfig(t.Context(), ledgerTopic, pair[0], pair[1]))
	}
	c.AwaitHealthy()
	l := &ledger{Cluster: c, t: t}
	l.client = l.dial(kgo.MaxBufferedRecords(2000), kgo.ProducerBatchMaxBytes(16<<10))
	return l
}

func (l *ledger) dial(options ...kgo.Opt) *kgo.Client { return dialBrokers(l.t, l.Cluster, options...) }

func dialBrokers(t *testing.T, c *procs.Cluster, options ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, n := range c.Brokers() {
		seeds = append(seeds, n.Address())
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.AlwaysRetryEOF(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// survive runs a fault while the producer writes, and then checks everything that was ever written.
func (l *ledger) survive(fault func()) {
	l.t.Helper()
	l.during(fault)
	l.AwaitHealthy()
	l.checkRecords()
	l.checkReplicas()
}

// during returns once every record that was sent has been acknowledged.
func (l *ledger) during(fault func()) {
	l.t.Helper()
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() { l.write(stop) })
	func() {
		defer close(stop)
		l.awaitProgress()
		fault()
		l.awaitProgress()
	}()
	writer.Wait()
	ctx, cancel := context.WithTimeout(l.t.Context(), procs.Patience)
	defer cancel()
	require.NoError(l.t, l.client.Flush(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	require.NoError(l.t, l.fault)
	require.Equal(l.t, l.sent, l.acknowledged)
}

func (l *ledger) write(stop <-chan struct{}) {
	for p := 0; l.sent[p] < maxLedgerRecords; p = (p + 1) % ledgerPartitions {
		select {
		case <-stop:
			return
		default:
		}
		number := l.sent[p]
		l.sent[p]++
		record := &kgo.Record{Topic: ledgerTopic, Partition: int32(p), Value: binary.BigEndian.AppendUint64(make([]byte, 24), uint64(number))}
		l.client.Produce(l.t.Context(), record, func(r *kgo.Record, err error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			if l.acknowledged[r.Partition]++; l.fault == nil && (err != nil || r.Offset != number) {
				l.fault = fmt.Errorf("record %d of partition %d got offset %d and error %v", number, r.Partition, r.Offset, err) //nolint:errorlint // it may be nil
			}
		})
	}
}

func (l *ledger) counts() [ledgerPartitions]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	require.NoError(l.t, l.fault)
	return l.acknowledged
}

// awaitProgress waits until each partition has acknowledged more than the producer can have had in flight.
func (l *ledger) awaitProgress() {
	l.t.Helper()
	before := l.counts()
	procs.Eventually(l.t, func() error {
		for p, count := range l.counts() {
			if count <= before[p]+2000 {
				return fmt.Errorf("partition %d has stood at about %d records", p, count)
			}
		}
		return nil
	})
}

func (l *ledger) checkRecords() {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), procs.Patience)
	defer cancel()
	reader := l.dial(kgo.ConsumeTopics(ledgerTopic))
	defer reader.Close()
	for read, want := ([ledgerPartitions]int64{}), l.counts(); read != want; {
		fetches := reader.PollFetches(ctx)
		require.NoError(l.t, fetches.Err(), "after %d of %d records", read, want)
		for r := range fetches.RecordsAll() {
			due := read[r.Partition]
			if number := int64(binary.BigEndian.Uint64(r.Value[24:])); number != due || r.Offset != due || due >= want[r.Partition] {
				l.t.Fatalf("partition %d has record %d at offset %d, where %d of %d is due", r.Partition, number, r.Offset, due, want[r.Partition])
			}
			read[r.Partition]++
		}
	}
}

func dirOf(n *procs.Node) string {
	if n.DiskBytes > 0 {
		return filepath.Join(n.Root(), n.Dir)
	}
	return n.Dir
}

// folder returns where a broker keeps a partition.
func (l *ledger) folder(n *procs.Node, partition int) string {
	found, err := filepath.Glob(filepath.Join(dirOf(n), "partitions", fmt.Sprintf("%s-%d.*", ledgerTopic, partition)))
	require.NoError(l.t, err)
	require.Len(l.t, found, 1, "broker %d, partition %d", n.ID, partition)
	return found[0]
}

func (l *ledger) segments(n *procs.Node, partition int) []string {
	paths, err := filepath.Glob(filepath.Join(l.folder(n, partition), "*.log"))
	require.NoError(l.t, err)
	return paths
}

// checkReplicas compares the replicas byte for byte. Their segments may begin at different offsets.
func (l *ledger) checkReplicas() {
	l.t.Helper()
	for partition := range ledgerPartitions {
		var first []byte
		for i, n := range l.Brokers() {
			var all []byte
			for _, path := range l.segments(n, partition) {
				content, err := os.ReadFile(path)
				require.NoError(l.t, err)
				all = append(all, content...)
			}
			if i == 0 {
				first = all
			}
			assert.True(l.t, slices.Equal(first, all), "broker %d has %d bytes of partition %d, which differ from the first's %d", n.ID, len(all), partition, len(first))
		}
	}
}

// leader returns the broker that leads partition 0, once all its replicas are in sync.
func (l *ledger) leader() *procs.Node {
	p, _ := l.AwaitHealthy().Topics().ByName(ledgerTopic).Partition(0)
	return l.Node(p.Leader)
}
