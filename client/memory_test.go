package client_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/client"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools are emptied by the second
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It runs alone, since it weighs the heap.
func TestAgainstAStalledBrokerTheClientKeepsToItsLimit(t *testing.T) {
	const limit, slack = 16 << 20, 2 << 20
	r, n := rigOf(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders", Partitions: 4}}}), newNetwork()
	c := r.client(client.Options{Dial: n.dial, MemoryLimit: limit})
	failing, waiting := r.producer(c, client.ProducerOptions{FailWhenFull: true}), r.producer(c, client.ProducerOptions{})
	before, resume := liveHeap(), n.stall(&n.sending)
	record, taken := client.Record{Value: make([]byte, 1000)}, 0
	stored := func(_ client.Receipt, err error) { assert.NoError(t, err) }
	for ; !errors.Is(failing.SendAsync(r.ctx, record, stored), client.ErrMemoryFull); taken++ {
		require.Less(t, taken, limit/1000)
	}
	assert.Greater(t, taken, limit/1000/2)
	assert.InDelta(t, limit, c.Stats().Memory, 512<<10, "the last record may have doubled its batch")
	assert.Less(t, liveHeap()-before, limit+slack)

	brief, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	err := waiting.SendAsync(brief, record, stored)
	assert.ErrorIs(t, err, client.ErrMemoryFull)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	defer time.AfterFunc(20*time.Millisecond, resume).Stop()
	require.NoError(t, waiting.SendAsync(r.ctx, record, stored))
	require.NoError(t, errors.Join(waiting.Close(r.ctx), failing.Close(r.ctx)))
	assert.Equal(t, taken+1, r.stored())
	assert.Zero(t, c.Stats().Memory)
}

func TestAMessageLargerThanTheLimitGoesBothWays(t *testing.T) {
	r := newRig(t, 1, 2, "max.message.bytes=10000000")
	c := r.client(client.Options{MemoryLimit: 1000})
	p, huge := r.producer(c, client.ProducerOptions{}), string(make([]byte, 5<<20))
	r.send(p, 0, huge, "small")
	r.send(p, 1, "small", huge)
	var sizes []int
	for _, value := range r.values(r.reader(c, client.ReaderOptions{}), 4) {
		sizes = append(sizes, len(value))
	}
	assert.ElementsMatch(t, []int{5, 5, len(huge), len(huge)}, sizes)
}

func TestReadersGiveWayToProducersAndLoseNothing(t *testing.T) {
	const limit, partitions, each = 1 << 20, 8, 40
	r, n := newRig(t, 1, partitions), newNetwork()
	filler := r.producer(r.client(client.Options{}), client.ProducerOptions{})
	for i := range int32(partitions * each) {
		r.send(filler, i%partitions, string(make([]byte, 20_000)))
	}
	c := r.client(client.Options{Dial: n.dial, MemoryLimit: limit})
	p := r.producer(c, client.ProducerOptions{FailWhenFull: true, BatchBytes: 16 << 10})
	var readers []*client.Reader
	for range 20 {
		readers = append(readers, r.reader(c, client.ReaderOptions{}))
	}
	r.eventually(func() bool { return c.Stats().Memory > limit/2 })
	assert.Less(t, c.Stats().Memory, limit)

	resume, taken := n.stall(&n.sending), 0
	r.eventually(func() bool { // a reader's claim for a fetch that is on its way cannot be dropped
		for p.SendAsync(r.ctx, client.Record{Partition: new(int32(0)), Value: make([]byte, 1000)}, func(client.Receipt, error) {}) == nil {
			taken++
		}
		if taken <= limit/1000/2 {
			resume()
			assert.NoError(t, p.Flush(r.ctx))
			resume, taken = n.stall(&n.sending), 0
		}
		return taken > 0
	})
	resume()
	for _, reader := range readers[:3] {
		next := map[int32]int64{}
		for seen := 0; seen < partitions*each; {
			m := r.next(reader)
			require.Equal(t, next[m.Partition], m.Offset)
			if next[m.Partition]++; m.Offset < each {
				seen++
			}
		}
	}
	require.NoError(t, p.Close(r.ctx))
	for _, reader := range readers {
		reader.Close()
	}
	assert.Zero(t, c.Stats().Memory)
}
