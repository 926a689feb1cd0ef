package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/client"
)

var clientRows = []row{rowProduce, rowProduceCPU, rowConsume, rowConsumeCPU}

// BenchmarkClient puts balsa's client beside franz-go, in turns on each cluster. The aim is 0.8 of its rates.
func BenchmarkClient(b *testing.B) {
	var ours, theirs rounds
	balsa := balsaSystem(b)
	for range *roundCount {
		round(b, balsa, promptDeletes, fullPace, func(w *workload) {
			our, their := w.bothClients()
			ours, theirs = append(ours, our...), append(theirs, their...)
		})
	}
	fmt.Print("\n", markdown([]string{"Workload", "franz-go", "balsa's client", "Better by"}, clientRows, func(r row) []string {
		return []string{theirs.cell(r), ours.cell(r), ours.ratio(r, theirs)}
	}))
}

// bothClients leaves out a first pass of each, which warms up.
func (w *workload) bothClients() (ours, theirs rounds) {
	w.startUp()
	measure := func(pour, drain func(*traffic, int) (rate, cpu float64)) figures {
		t, f := w.newTraffic(dataPartitions), figures{}
		defer t.end()
		f[rowProduce], f[rowProduceCPU] = pour(t, w.records)
		f[rowConsume], f[rowConsumeCPU] = drain(t, w.records)
		return f
	}
	for range 1 + w.bulkPasses {
		ours = append(ours, measure((*traffic).pourNatively, (*traffic).drainNatively))
		theirs = append(theirs, measure((*traffic).pour, (*traffic).drain))
	}
	return ours[1:], theirs[1:]
}

func (t *traffic) connectNatively() *client.Client {
	c, err := client.New("balsa://"+t.brokers()[0].address, client.Options{})
	require.NoError(t.tb, err)
	return c
}

func (t *traffic) pourNatively(records int) (rate, cpu float64) {
	c := t.connectNatively()
	defer c.Close()
	return t.bulk(records, func(ctx context.Context) {
		producer, err := c.NewProducer(ctx, t.topic, client.ProducerOptions{Linger: 5 * time.Millisecond})
		var stored atomic.Int64
		count := func(_ client.Receipt, err error) {
			if err == nil {
				stored.Add(1)
			}
		}
		for i := 0; i < records && err == nil; i++ {
			err = producer.SendAsync(ctx, client.Record{Value: t.stock.value(i, recordSize)}, count)
		}
		require.NoError(t.tb, err)
		require.NoError(t.tb, producer.Close(ctx))
		require.EqualValues(t.tb, records, stored.Load())
	})
}

func (t *traffic) drainNatively(records int) (rate, cpu float64) {
	return t.bulk(records, func(ctx context.Context) {
		c := t.connectNatively()
		defer c.Close()
		reader, err := c.NewReader(ctx, t.topic, client.ReaderOptions{})
		for i := 0; i < records && err == nil; i++ {
			_, err = reader.Next(ctx)
		}
		require.NoError(t.tb, err)
	})
}

func TestBothClientsAreMeasured(t *testing.T) {
	round(t, balsaSystem(t), promptDeletes, dataHaste, func(w *workload) {
		ours, theirs := w.bothClients()
		for _, r := range clientRows {
			times, _ := ours.advantage(r, theirs)
			assert.Positive(t, times, r.name)
		}
	})
}
