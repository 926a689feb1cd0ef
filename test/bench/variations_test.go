package bench

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/balsa/balsa/internal/security/certstest"
)

// rates are the two rows of a load that is moved flat out.
type rates struct{ rate, cpu row }

func ratesOf(name string) rates {
	return rates{row{name, bytesPerSecond}, row{name + ": the servers' CPU", secondsPerByte}}
}

func countsOf(name string) rates {
	return rates{row{name, perSecond}, row{name + ": the servers' CPU for each", seconds}}
}

var (
	rowsZstd         = ratesOf("Producing JSON in zstd batches")
	rowsLZ4          = ratesOf("Producing JSON in lz4 batches")
	rowsWide         = ratesOf("Producing to 1,000 partitions")
	rowsFlushed      = ratesOf("Producing with flush.messages=1")
	rowsTLSProduce   = ratesOf("Producing with TLS")
	rowsTLSConsume   = ratesOf("Consuming with TLS")
	rowFlushedOne    = row{"One record at a time with flush.messages=1, median", seconds}
	rowsCrowd        = countsOf("Records from 1,000 clients that each wait for theirs")
	rowsTransactions = countsOf("Transactions of 12 records on 12 partitions, from 4 clients")
	rowBehind        = row{"A consumer far behind, beside 5,000 records a second", bytesPerSecond}
	rowBesideBehind  = row{"Producer to consumer for those, 99th percentile", seconds}
	variationRows    = []row{
		rowsZstd.rate, rowsZstd.cpu, rowsLZ4.rate, rowsLZ4.cpu, rowsWide.rate, rowsWide.cpu, rowsFlushed.rate, rowsFlushed.cpu, rowFlushedOne,
		rowsCrowd.rate, rowsCrowd.cpu, rowsTransactions.rate, rowsTransactions.cpu, rowBehind, rowBesideBehind,
		rowsTLSProduce.rate, rowsTLSProduce.cpu, rowsTLSConsume.rate, rowsTLSConsume.cpu,
	}
)

// variations measures the rows of variationRows that need no TLS.
func (w *workload) variations() {
	w.startUp()
	w.pourWith(rowsZstd, dataPartitions, func(t *traffic) { t.stock = events() }, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	w.pourWith(rowsLZ4, dataPartitions, func(t *traffic) { t.stock = events() }, kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	w.pourWith(rowsWide, int32(w.many), func(*traffic) {}, inTurn())
	w.pourWith(rowsFlushed, dataPartitions, (*traffic).flushEach)
	w.passes(1, func() figures {
		t := w.newTraffic(dataPartitions)
		defer t.end()
		t.flushEach()
		typical, _ := t.oneByOne(w.records / 100)
		return figures{rowFlushedOne: typical}
	})
	w.crowd(rowsCrowd, w.many, func(t *traffic, _ int) *kgo.Client { return t.connect() },
		func(ctx context.Context, t *traffic, client *kgo.Client) error {
			return client.ProduceSync(ctx, t.record(0, recordSize)).FirstErr()
		})
	w.crowd(rowsTransactions, 4, func(t *traffic, i int) *kgo.Client {
		return t.connect(inTurn(), kgo.TransactionalID(fmt.Sprint(i)))
	}, transact)
	w.passes(1, w.farBehind)
}

func (w *workload) pourWith(rows rates, partitions int32, prepare func(*traffic), options ...kgo.Opt) {
	w.passes(1, func() figures {
		t, f := w.newTraffic(partitions, options...), figures{}
		defer t.end()
		prepare(t)
		f[rows.rate], f[rows.cpu] = t.pour(w.records)
		return f
	})
}

// flushEach returns when every broker has the setting. They apply metadata in order, so a later topic proves that.
func (t *traffic) flushEach() {
	require.NoError(t.tb, t.brokers()[0].client.SetConfig(t.tb.Context(), t.topic, "flush.messages", "1"))
	t.newTraffic(1).end()
}

// crowd measures how often some clients, all at once, can do something.
func (w *workload) crowd(rows rates, size int, connect func(*traffic, int) *kgo.Client, action func(context.Context, *traffic, *kgo.Client) error) {
	t, clients := w.newTraffic(dataPartitions), make([]*kgo.Client, size)
	defer t.end()
	for i := range clients {
		clients[i] = connect(t, i)
		defer clients[i].Close()
	}
	w.passes(1, func() figures {
		rate, cpu := t.repeat(clients, w.window, func(ctx context.Context, client *kgo.Client) error { return action(ctx, t, client) })
		return figures{rows.rate: rate, rows.cpu: cpu}
	})
}

func transact(ctx context.Context, t *traffic, client *kgo.Client) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := t.touchAll(ctx, client); err != nil {
		return err
	}
	return client.EndTransaction(ctx, kgo.TryCommit)
}

// farBehind reads one topic from the disk, while another is written and read at its end.
func (w *workload) farBehind() figures {
	old, live, f := w.newTraffic(dataPartitions), w.newTraffic(dataPartitions), figures{}
	defer old.end()
	defer live.end()
	old.pour(w.records)
	w.evictFiles()
	delays := live.steady(func() { f[rowBehind], _ = old.drain(w.records) })
	f[rowBesideBehind] = percentile(delays, 99)
	return f
}

// evictFiles drops the cluster's files from the page cache.
func (c *cluster) evictFiles() {
	unix.Sync()
	require.NoError(c.tb, filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = evict(path)
		}
		if os.IsNotExist(err) { // a node has deleted it meanwhile
			return nil
		}
		return err
	}))
}

func evict(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}

// withTLS measures a cluster whose clients and replicas use TLS. The plain listener is left for managing topics.
func withTLS(tb testing.TB, s system, p pace) figures {
	authority, secured := certstest.NewAuthority(tb, "authority"), ""
	stores := fmt.Sprintf("ssl.keystore.type=PEM\nssl.keystore.location=%s\nssl.truststore.type=PEM\nssl.truststore.location=%s\n",
		authority.Issue("broker").KeyStore(), authority.TrustStore())
	const protocols = "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL\nsecurity.inter.broker.protocol=SSL\n"
	w := &workload{pace: p, figures: figures{}, cluster: layOut(tb, s, func(n *node) string {
		if n.id <= 3 {
			return ""
		}
		secured = reserve(tb)
		return promptDeletes + stores + protocols + fmt.Sprintf("listeners=PLAINTEXT://%s,SSL://%s", n.address, secured)
	})}
	defer w.discard()
	trusted := x509.NewCertPool()
	trusted.AddCert(authority.Certificate)
	w.startUp()
	w.passes(p.bulkPasses, func() figures {
		t, f := w.newTraffic(dataPartitions, kgo.SeedBrokers(secured), kgo.DialTLSConfig(&tls.Config{RootCAs: trusted})), figures{}
		defer t.end()
		f[rowsTLSProduce.rate], f[rowsTLSProduce.cpu] = t.pour(w.records)
		f[rowsTLSConsume.rate], f[rowsTLSConsume.cpu] = t.drain(w.records)
		return f
	})
	return w.figures
}

func allVariations(tb testing.TB, s system, p pace) figures {
	measured := round(tb, s, promptDeletes, p, (*workload).variations)
	maps.Copy(measured, withTLS(tb, s, p))
	return measured
}

// BenchmarkVariations is the data path with codecs, many partitions or clients, syncs, transactions, old records and TLS.
func BenchmarkVariations(b *testing.B) {
	alternate(b, variationRows, func(s system) figures { return allVariations(b, s, fullPace) })
}

func TestTheVariationsMeasureEveryRow(t *testing.T) {
	measured := allVariations(t, balsaSystem(t), dataHaste)
	for _, r := range variationRows {
		assert.Positive(t, measured[r], r.name)
	}
}
