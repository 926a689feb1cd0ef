package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	recordSize     = 1000
	smallSize      = 100
	dataPartitions = 12
	// steadyInterval is that of 5,000 records a second.
	steadyInterval = 200 * time.Microsecond
)

// stock is what values are cut from. It is larger than any batch, so no codec finds a value twice.
type stock []byte

const stockSize = 4 << 20

func (s stock) value(i, size int) []byte { return s[i*size%(len(s)-size):][:size] }

func noise() stock {
	s := make(stock, stockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(s) // cannot fail
	return s
}

// events is JSON, which compresses as people's data does.
func events() (s stock) {
	random := rand.New(rand.NewPCG(1, 2))
	for len(s) < stockSize {
		s = fmt.Appendf(s, `{"order":%d,"customer":"c-%05d","item":"sku-%04d","cents":%d,"state":%q}`, len(s), random.IntN(50_000),
			random.IntN(2000), random.IntN(100_000), []string{"placed", "paid", "shipped"}[random.IntN(3)])
	}
	return s
}

// traffic is a topic, and how its clients are set up.
type traffic struct {
	*workload
	topic      string
	partitions int32
	// run is how many records go to a partition when it has its turn.
	run     int
	stock   stock
	options []kgo.Opt
}

// newTraffic makes a topic, which the caller deletes with end.
func (w *workload) newTraffic(partitions int32, options ...kgo.Opt) *traffic {
	w.topics++
	t := &traffic{workload: w, topic: fmt.Sprint("data-", w.topics), partitions: partitions, run: 1, stock: noise(), options: options}
	names := []string{t.topic}
	require.NoError(w.tb, w.create(w.brokers()[0], names, partitions))
	w.shown(time.Now(), w.brokers(), names, inSync)
	w.until(time.Now(), func() error { return w.leadersAnswer(names) })
	return t
}

// end notes the memory, deletes the topic, and waits for the disk, so that the next load does not pay for this one.
func (t *traffic) end() {
	t.figures[rowDataMemory], _ = t.usage(0)
	t.figures[rowMostMemory] = max(t.figures[rowMostMemory], t.figures[rowDataMemory])
	require.NoError(t.tb, t.brokers()[0].client.DeleteTopic(t.tb.Context(), t.topic))
	time.Sleep(t.rest / 10)
	unix.Sync()
}

// connect returns a client, which the caller closes. franz-go's defaults are acks=all and idempotence.
func (t *traffic) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(t.brokers()[0].address, t.brokers()[1].address), kgo.DefaultProduceTopic(t.topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
	}, t.options, options)...)
	require.NoError(t.tb, err)
	return client
}

// inTurn spreads records over the partitions one by one. Without it, the client fills a batch at a time.
func inTurn() kgo.Opt { return kgo.RecordPartitioner(kgo.ManualPartitioner()) }

func (t *traffic) record(i, size int) *kgo.Record {
	return &kgo.Record{Partition: int32(i/t.run) % t.partitions, Value: t.stock.value(i, size)}
}

// cost returns the seconds that an action takes, and the seconds of CPU that all six servers use meanwhile.
func (c *cluster) cost(action func(context.Context)) (elapsed, cpu float64) {
	ctx, cancel := context.WithTimeout(c.tb.Context(), patience)
	defer cancel()
	before, began := c.cpu(), time.Now()
	action(ctx)
	return time.Since(began).Seconds(), (c.cpu() - before).Seconds()
}

// bulk is cost for moving so many records: bytes a second, and seconds of CPU a byte.
func (c *cluster) bulk(records int, action func(context.Context)) (rate, cpu float64) {
	elapsed, cpu := c.cost(action)
	moved := float64(records) * recordSize
	return moved / elapsed, cpu / moved
}

// pour produces as fast as it can, until all is acknowledged.
func (t *traffic) pour(records int) (rate, cpu float64) {
	client := t.connect(kgo.ProducerLinger(5 * time.Millisecond))
	defer client.Close()
	return t.bulk(records, func(ctx context.Context) {
		promise := kgo.AbortingFirstErrPromise(client)
		for i := range records {
			client.Produce(ctx, t.record(i, recordSize), promise.Promise())
		}
		require.NoError(t.tb, promise.Err())
	})
}

// drain consumes the topic from its start.
func (t *traffic) drain(records int) (rate, cpu float64) {
	return t.bulk(records, func(ctx context.Context) {
		client := t.connect(kgo.ConsumeTopics(t.topic))
		defer client.Close()
		require.NoError(t.tb, receive(ctx, client, records))
	})
}

func receive(ctx context.Context, client *kgo.Client, records int) error {
	for records > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d records to come: %w", records, err)
		}
		records -= fetches.NumRecords()
	}
	if records < 0 {
		return fmt.Errorf("%d records too many came", -records)
	}
	return nil
}

// oneByOne waits for each small record before it sends the next. It returns the median time, and the CPU for each.
func (t *traffic) oneByOne(records int) (typical, cpu float64) {
	client := t.connect(inTurn())
	defer client.Close()
	times := make([]float64, records)
	_, cpu = t.cost(func(ctx context.Context) {
		for i := range times {
			began := time.Now()
			require.NoError(t.tb, client.ProduceSync(ctx, t.record(i, smallSize)).FirstErr())
			times[i] = time.Since(began).Seconds()
		}
	})
	return median(times), cpu / float64(records)
}

// steady produces on a schedule to an empty topic for as long as meanwhile runs. It returns the seconds from when each record was
// due until a consumer had it. So a stall counts for every record that it holds up.
func (t *traffic) steady(meanwhile func()) (delays []float64) {
	ctx, cancel := context.WithTimeout(t.tb.Context(), patience)
	defer cancel()
	producer, consumer := t.connect(inTurn()), t.connect(kgo.ConsumeTopics(t.topic))
	defer producer.Close()
	defer consumer.Close()
	require.NoError(t.tb, t.touchAll(ctx, producer))
	require.NoError(t.tb, receive(ctx, consumer, dataPartitions))

	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	var end atomic.Int64
	end.Store(int64(patience))
	group.Go(func() error {
		promise := kgo.AbortingFirstErrPromise(producer)
		for i := 0; int64(i)*int64(steadyInterval) <= end.Load() && ctx.Err() == nil; i++ {
			due, record := time.Duration(i)*steadyInterval, t.record(i, recordSize)
			record.Key = encodeDue(due)
			sleepBriefly(due - time.Since(began))
			producer.Produce(ctx, record, promise.Promise())
		}
		return errors.Join(promise.Err(), t.touchAll(ctx, producer)) // a record without a key ends each partition
	})
	group.Go(func() (err error) {
		for open := dataPartitions; open > 0 && err == nil; {
			fetches := consumer.PollFetches(ctx)
			err = fetches.Err()
			fetches.EachRecord(func(r *kgo.Record) {
				if r.Key == nil {
					open--
				} else {
					delays = append(delays, (time.Since(began) - decodeDue(r.Key)).Seconds())
				}
			})
		}
		return err
	})
	meanwhile()
	end.Store(int64(time.Since(began)))
	require.NoError(t.tb, group.Wait())
	return delays
}

func encodeDue(due time.Duration) []byte { return binary.BigEndian.AppendUint64(nil, uint64(due)) }
func decodeDue(key []byte) time.Duration { return time.Duration(binary.BigEndian.Uint64(key)) }

// sleepBriefly is for less than a millisecond, to which an idle Go program rounds a sleep up.
func sleepBriefly(duration time.Duration) {
	if duration > 0 {
		length := unix.NsecToTimespec(duration.Nanoseconds())
		for interrupted := true; interrupted; {
			interrupted = errors.Is(unix.Nanosleep(&length, &length), unix.EINTR)
		}
	}
}

// touchAll writes to each partition, through a client with inTurn.
func (t *traffic) touchAll(ctx context.Context, client *kgo.Client) error {
	records := make([]*kgo.Record, dataPartitions)
	for i := range records {
		records[i] = t.record(i, smallSize)
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// repeat has each client do something over and over for a while, and returns how often all did in a second, and the CPU for each.
func (t *traffic) repeat(clients []*kgo.Client, duration time.Duration, action func(context.Context, *kgo.Client) error) (rate, cpu float64) {
	var done atomic.Int64
	elapsed, cpu := t.cost(func(ctx context.Context) {
		group, ctx := errgroup.WithContext(ctx)
		began := time.Now()
		for _, client := range clients {
			group.Go(func() (err error) {
				for first := true; err == nil && (first || time.Since(began) < duration); first = false {
					err = action(ctx, client)
					done.Add(1)
				}
				return err
			})
		}
		require.NoError(t.tb, group.Wait())
	})
	return float64(done.Load()) / elapsed, cpu / float64(done.Load())
}
