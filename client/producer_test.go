package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/image"
)

func TestAKeyGoesWhereKafkasPartitionerPutsIt(t *testing.T) {
	theirs := kgo.StickyKeyPartitioner(nil).ForTopic("orders")
	rapid.Check(t, func(t *rapid.T) {
		key, count := append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "key")...), rapid.Int32Range(1, 1000).Draw(t, "count")
		assert.Equal(t, theirs.Partition(&kgo.Record{Key: key}, int(count)), int(client.PartitionOf(key, count)))
	})
}

func TestAKafkaClientReadsWhatEachCodecWrote(t *testing.T) {
	r := newRig(t, 1, 1)
	c, franz := r.client(client.Options{}), r.franz(kgo.ConsumeTopics("orders"))
	at, long := time.UnixMilli(1_700_000_000_123), bytes.Repeat([]byte("balsa "), 50_000)
	sent := []client.Record{
		{Key: []byte("k"), Value: long, Time: at, Headers: []client.Header{{Key: "a", Value: []byte("1")}, {Key: "a"}}},
		{Key: []byte{}, Time: at.Add(-time.Hour)},
		{Value: []byte{}, Time: at},
	}
	for codec := client.Uncompressed; codec <= client.Zstd; codec++ {
		p := r.producer(c, client.ProducerOptions{Compression: codec, Linger: patience})
		var offsets []int64
		for _, record := range sent {
			require.NoError(t, p.SendAsync(r.ctx, record, func(receipt client.Receipt, err error) {
				assert.NoError(t, err)
				offsets = append(offsets, receipt.Offset)
			}))
		}
		require.NoError(t, p.Close(r.ctx))
		got := franz.PollFetches(r.ctx).Records()
		require.Len(t, got, len(sent))
		for i, record := range got {
			assert.Equal(t, []any{sent[i].Key, sent[i].Value, sent[i].Time.UnixMilli(), offsets[i], uint8(codec)},
				[]any{record.Key, record.Value, record.Timestamp.UnixMilli(), record.Offset, record.Attrs.CompressionType()})
		}
		assert.Equal(t, []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a"}}, got[0].Headers)
		_, err := p.Send(r.ctx, sent[0])
		assert.ErrorIs(t, err, client.ErrClosed)
	}
	assert.Zero(t, c.Stats().Memory)
}

func TestThroughLeaderKillsNothingIsLostOrRepeated(t *testing.T) {
	for _, scheme := range []string{"balsa", "http"} {
		t.Run(scheme, func(t *testing.T) { killLeaders(newRig(t, 3, 3), scheme) })
	}
}

func killLeaders(r *rig, scheme string) {
	t, c := r.t, r.clientOver(scheme, client.Options{MemoryLimit: 256 << 10})
	p, reader := r.producer(c, client.ProducerOptions{BatchBytes: 1000}), r.reader(c, client.ReaderOptions{})
	var (
		sent, acknowledged, read atomic.Int64
		group                    errgroup.Group
	)
	sending, stop := context.WithCancel(r.ctx)
	defer stop()
	group.Go(func() error {
		for i := int64(0); sending.Err() == nil && i < 3_000_000; i++ {
			err := p.SendAsync(r.ctx, client.Record{Partition: new(int32(i % 3)), Value: fmt.Append(nil, i/3)}, func(receipt client.Receipt, err error) {
				assert.NoError(t, err)
				assert.Equal(t, i/3, receipt.Offset)
				acknowledged.Add(1)
			})
			if sent.Add(1); err != nil {
				return err
			}
		}
		return p.Close(r.ctx)
	})
	readUpTo := func(count int64) {
		for ; read.Load() < count; read.Add(1) {
			if m := r.next(reader); fmt.Sprint(m.Offset) != string(m.Value) {
				require.Failf(t, "a record is out of place", "%+v", m)
			}
		}
	}
	for round := range int32(4) {
		victim := r.leader(round % 3)
		require.NoError(t, victim.Crash())
		readUpTo(sent.Load() + 100)
		require.NoError(t, victim.Start())
		require.NoError(t, r.Await(func(img *image.MetadataImage) bool {
			for _, p := range img.Topics().ByName("orders").Partitions() {
				if len(p.ISR.Slice()) < 3 {
					return false
				}
			}
			return true
		}))
	}
	stop()
	require.NoError(t, group.Wait())
	readUpTo(sent.Load())
	assert.Equal(t, sent.Load(), acknowledged.Load())
	assert.Equal(t, int(sent.Load()), r.stored())
}

func TestABatchWhoseAnswerIsLostIsStoredOnce(t *testing.T) {
	r, n := newRig(t, 1, 1), newNetwork()
	p := r.producer(r.client(client.Options{Dial: n.dial}), client.ProducerOptions{})
	r.send(p, 0, "0")
	resume, receipts := n.stall(&n.receiving), make(chan client.Receipt, 1)
	require.NoError(t, p.SendAsync(r.ctx, client.Record{}, func(receipt client.Receipt, err error) {
		assert.NoError(t, err)
		receipts <- receipt
	}))
	r.eventually(func() bool { return r.stored() == 2 })
	n.breakAll()
	resume()
	assert.Equal(t, client.Receipt{Offset: 1}, <-receipts)
	r.send(p, 0, "2")
	assert.Equal(t, 3, r.stored())
}

func TestATimeoutSaysWhetherTheRecordMayBeStoredAndLaterOnesGoOn(t *testing.T) {
	r, n := newRig(t, 1, 1), newNetwork()
	c := r.client(client.Options{Dial: n.dial})
	p := r.producer(c, client.ProducerOptions{DeliveryTimeout: 2 * time.Second})
	r.send(p, 0, "first")
	resume := n.stall(&n.receiving)
	_, err := p.Send(r.ctx, client.Record{Value: []byte("unanswered")})
	assert.ErrorIs(t, err, client.ErrUnknownOutcome)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	resume()

	require.NoError(t, r.Brokers()[0].Stop())
	r.eventually(func() bool { return c.Stats().Connections == 0 })
	_, err = p.Send(r.ctx, client.Record{Value: []byte("unsent")})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NotErrorIs(t, err, client.ErrUnknownOutcome)
	require.NoError(t, r.Brokers()[0].Start())
	r.send(p, 0, "last")
	assert.Equal(t, []string{"first", "unanswered", "last"}, r.values(r.reader(c, client.ReaderOptions{}), 3))
}

func TestABadRecordFailsAlone(t *testing.T) {
	r := newRig(t, 1, 1, "cleanup.policy=compact", "max.message.bytes=2000")
	c := r.client(client.Options{})
	p := r.producer(c, client.ProducerOptions{Linger: patience, Compression: client.Snappy})
	var good []string
	failed := map[int]int16{}
	for i, value := range numbered(500) {
		record := client.Record{Key: []byte(value), Value: []byte(value)}
		switch i {
		case 0, 137:
			record.Key = nil
		case 300:
			record.Value = fmt.Append(nil, numbered(2000))
		default:
			good = append(good, value)
		}
		require.NoError(t, p.SendAsync(r.ctx, record, func(_ client.Receipt, err error) {
			if refusal, is := errors.AsType[*client.Error](err); is && !errors.Is(err, client.ErrUnknownOutcome) {
				failed[i] = refusal.Code
			} else {
				assert.NoError(t, err)
			}
		}))
	}
	require.NoError(t, p.Flush(r.ctx))
	assert.Equal(t, map[int]int16{0: kerr.InvalidRecord.Code, 137: kerr.InvalidRecord.Code, 300: kerr.MessageTooLarge.Code}, failed)
	assert.Zero(t, c.Stats().Memory)
	assert.Equal(t, good, r.values(r.reader(c, client.ReaderOptions{}), len(good)))
	assert.Equal(t, len(good), r.stored())
}

func TestASlowCallbackHoldsUpNoRecord(t *testing.T) {
	r := newRig(t, 1, 1)
	c := r.client(client.Options{})
	p, free := r.producer(c, client.ProducerOptions{}), make(chan struct{})
	defer close(free)
	for _, value := range numbered(100) {
		require.NoError(t, p.SendAsync(r.ctx, client.Record{Value: []byte(value)}, func(client.Receipt, error) { <-free }))
		r.send(p, 0, value)
	}
	assert.Len(t, r.values(r.reader(c, client.ReaderOptions{}), 200), 200)
}

func TestRecordsWithoutKeysReachEveryPartition(t *testing.T) {
	r := newRig(t, 1, 4)
	p, used := r.producer(r.client(client.Options{}), client.ProducerOptions{}), map[int32]int{}
	for range 8 {
		receipt, err := p.Send(r.ctx, client.Record{})
		require.NoError(t, err)
		used[receipt.Partition]++
	}
	assert.Equal(t, map[int32]int{0: 2, 1: 2, 2: 2, 3: 2}, used)
}

func TestClosingTheClientFailsWhatIsOnItsWay(t *testing.T) {
	r := newRig(t, 1, 1)
	c := r.client(client.Options{})
	p := r.producer(c, client.ProducerOptions{Linger: patience})
	var outcome error
	require.NoError(t, p.SendAsync(r.ctx, client.Record{}, func(_ client.Receipt, err error) { outcome = err }))
	c.Close()
	assert.ErrorIs(t, outcome, client.ErrClosed)
	assert.NotErrorIs(t, outcome, client.ErrUnknownOutcome)
	_, err := c.NewProducer(r.ctx, "orders", client.ProducerOptions{})
	assert.ErrorIs(t, err, client.ErrClosed)
	assert.Equal(t, client.Stats{}, c.Stats())
}

func TestCallbacksThatFallBehindHoldUpOnlyTheirProducer(t *testing.T) {
	r := newRig(t, 1, 1)
	c := r.client(client.Options{MemoryLimit: 1 << 20})
	slow, free := r.producer(c, client.ProducerOptions{FailWhenFull: true}), make(chan struct{})
	release := sync.OnceFunc(func() { close(free) })
	defer release()
	send := func() error { return slow.SendAsync(r.ctx, client.Record{}, func(client.Receipt, error) { <-free }) }
	for err := send(); err == nil || !strings.Contains(err.Error(), "callbacks are 262144 behind"); err = send() {
		if err != nil {
			require.ErrorIs(t, err, client.ErrMemoryFull)
			time.Sleep(time.Millisecond)
		}
	}
	r.send(r.producer(c, client.ProducerOptions{}), 0, "another producer's")
	r.eventually(func() bool { return c.Stats().Memory == 0 })
	release()
	require.NoError(t, slow.Flush(r.ctx))
	require.NoError(t, send())
}

func TestATimeBefore1970IsRefused(t *testing.T) {
	r := newRig(t, 1, 1)
	_, err := r.producer(r.client(client.Options{}), client.ProducerOptions{}).Send(r.ctx, client.Record{Time: time.UnixMilli(-1)})
	assert.ErrorContains(t, err, "before 1970")
}
