package logs

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/seam"
)

// callBytes is where a call to the leader stops taking further writers.
const callBytes = 512 << 10

var errStopped = errors.New("the broker is stopping")

// lane has one call to a partition's leader under way, and gathers the next meanwhile. That keeps the order with no window of sequence
// numbers, and makes the batches as large as the load calls for. Writers wait, and so bound the queue.
type lane struct {
	logs      *Logs
	partition records.Partition
	wake      notify.Bell
	// These three need the logs' mu. busy says that a call is under way.
	queue      []*parcel
	busy       bool
	lastWriter uint64
	// producer and sequence are for the next batch of entries without a stamp. They belong to whoever has set busy.
	producer records.Stamp
	sequence int32
}

// parcel is one writer's entries for a partition. They go in one call, so that none is written after one before it has been given up.
type parcel struct {
	entries  []*records.Entry
	bytes    int
	deadline time.Time
	done     *sync.WaitGroup
}

// Write implements [records.Logs].
func (l *Logs) Write(writer uint64, entries []records.Entry) {
	var done sync.WaitGroup
	defer done.Wait()
	parcels, deadline := map[records.Partition]*parcel{}, time.Now().Add(records.WriteTimeout)
	for i := range entries {
		e := &entries[i]
		p := parcels[e.Partition]
		if p == nil {
			p = &parcel{deadline: deadline, done: &done}
			parcels[e.Partition] = p
		}
		p.entries, p.bytes = append(p.entries, e), p.bytes+len(e.Key)+len(e.Value)+len(e.Headers)+batch.HeaderSize
	}
	for partition, p := range parcels {
		if n := l.enqueue(partition, p, writer, len(parcels) == 1); n != nil {
			n.send([]*parcel{p})
		}
	}
}

// enqueue returns the lane instead if the writer is to make the call itself. That spares one that has the lane to itself two wake-ups,
// which are a fifth of its time, and costs no batch anything.
func (l *Logs) enqueue(partition records.Partition, p *parcel, writer uint64, mayCall bool) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		fail(p.entries, errStopped)
		return nil
	}
	n := l.lanes[partition]
	if n == nil {
		n = &lane{logs: l, partition: partition, wake: notify.NewBell()}
		l.lanes[partition] = n
		l.running.Go(n.run)
	}
	p.done.Add(1)
	if mayCall && writer != 0 && writer == n.lastWriter && !n.busy && len(n.queue) == 0 {
		n.busy = true
		return n
	}
	n.queue, n.lastWriter = append(n.queue, p), writer
	n.wake.Ring()
	return nil
}

func fail(entries []*records.Entry, err error) {
	for _, e := range entries {
		e.Err = err
	}
}

// run ends, with nothing left in the queue, once the broker stops or the topic is seen to be gone.
func (n *lane) run() {
	for stopping := n.logs.life.Done(); ; {
		parcels, over := n.take()
		if over {
			return
		} else if len(parcels) > 0 {
			n.send(parcels)
			continue
		}
		select {
		case <-n.wake:
			runtime.Gosched() // for the writers that have been woken together with the first
		case <-stopping:
			stopping = nil // a writer's own call may have yet to end, and will ring
		}
	}
}

func (n *lane) take() (parcels []*parcel, over bool) {
	l := n.logs
	l.mu.Lock()
	defer l.mu.Unlock()
	if n.busy {
		return nil, false
	}
	count := 0
	for bytes := 0; count < len(n.queue) && (count == 0 || bytes+n.queue[count].bytes <= callBytes); count++ {
		bytes += n.queue[count].bytes
	}
	if over = count == 0 && (l.life.Err() != nil || l.config.Cache.Image().Topics().ByID(n.partition.Topic) == nil); over {
		delete(l.lanes, n.partition)
	}
	parcels = slices.Clone(n.queue[:count])
	n.queue, n.busy = slices.Delete(n.queue, 0, count), count > 0
	return parcels, over
}

func (n *lane) send(parcels []*parcel) {
	ctx, cancel := context.WithDeadline(n.logs.life, parcels[0].deadline)
	defer cancel()
	var plain, stamped []*records.Entry
	for _, p := range parcels {
		if p.entries[0].Stamp.Epoch == 0 {
			plain = append(plain, p.entries...)
		} else {
			stamped = append(stamped, p.entries...)
		}
	}
	n.deliver(ctx, plain, stamped)
	n.logs.mu.Lock()
	if n.busy = false; len(n.queue) > 0 || n.logs.life.Err() != nil {
		n.wake.Ring()
	}
	n.logs.mu.Unlock()
	for _, p := range parcels {
		p.done.Done()
	}
}

// deliver sees to it that a plain entry is refused only for its own sake.
func (n *lane) deliver(ctx context.Context, plain, stamped []*records.Entry) {
	code := n.call(ctx, plain, stamped)
	if code == kerr.OutOfOrderSequenceNumber.Code || code == kerr.InvalidProducerEpoch.Code { // the log has been cut, or the id misused
		n.producer = records.Stamp{}
		code = n.call(ctx, plain, nil)
	}
	if half := len(plain) / 2; code != 0 && half > 0 {
		n.deliver(ctx, plain[:half], nil)
		n.deliver(ctx, plain[half:], nil)
	}
}

// call sends the plain entries as one batch, and returns the code with which that was refused, or 0.
func (n *lane) call(ctx context.Context, plain, stamped []*records.Entry) (code int16) {
	request, now := &nodepb.AppendBatchesRequest{Partition: n.partition.Proto(), Stamped: uint32(len(stamped))}, seam.Now().UnixMilli()
	var contents [][]*records.Entry
	add := func(producer records.Stamp, sequence int32, entries []*records.Entry) {
		builder := batch.NewBuilder(batch.Header{FirstTimestamp: now, ProducerID: producer.Producer, ProducerEpoch: producer.Epoch, BaseSequence: sequence})
		for i, e := range entries {
			builder.Add(batch.Record{Offset: int64(i), Timestamp: now, Key: e.Key, Value: e.Value, Headers: e.Headers})
		}
		b, _ := builder.Finish(batch.Compression{}) // only a codec can fail
		request.Batches, contents = append(request.Batches, b), append(contents, entries)
	}
	if err := n.haveProducer(ctx); err != nil {
		fail(slices.Concat(plain, stamped), errors.New(err.Error()))
		return 0
	} else if len(plain) > 0 {
		add(n.producer, n.sequence, plain)
	}
	for i, e := range stamped {
		add(e.Stamp, 0, stamped[i:i+1])
	}
	response, err := call(ctx, n.logs, n.partition, request, n.logs.local.AppendBatches, nodepb.LeaderServiceClient.AppendBatches)
	for i, entries := range contents {
		if err == nil && response.Results[i].GetCode() != 0 {
			fail(entries, response.Results[i])
		} else {
			fail(entries, err)
		}
	}
	if len(plain) > 0 && plain[0].Err != nil { // a new epoch begins anywhere, and fences the batch if that is still on its way
		n.producer.Epoch, n.sequence = n.producer.Epoch+1, 0
		if err == nil {
			code = int16(response.Results[0].GetCode())
		}
		return code
	}
	n.sequence = batch.AddToSequence(n.sequence, int32(len(plain)))
	return 0
}

func (n *lane) haveProducer(ctx context.Context) error {
	if n.producer.Epoch > 0 && n.producer.Epoch < math.MaxInt16 {
		return nil
	}
	id, err := n.logs.config.NewProducerID(ctx)
	if err == nil {
		n.producer, n.sequence = records.Stamp{Producer: id, Epoch: 1}, 0
	}
	return err
}
