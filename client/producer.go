package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/balsa/balsa/proto/apipb"
)

// maxDueCallbacks is apart from the client's memory, so that one producer's slow callbacks hold up no other.
const maxDueCallbacks = 1 << 18

// ProducerOptions sets up a producer. The zero value has the defaults.
type ProducerOptions struct {
	_ [0]func() // so that no program compares two, and a field of any type can be added

	Compression Compression
	// BatchBytes is the size at which a batch is full, before compression. The default is 512 KiB.
	BatchBytes int
	// Linger is how long a batch that is not full waits for more records. Even without it, one fills while its partition's last is on its way.
	Linger time.Duration
	// DeliveryTimeout bounds the wait for memory, and then that for a record to be stored. The default is 2 minutes.
	DeliveryTimeout time.Duration
	// FailWhenFull has a send fail with [ErrMemoryFull] at the client's memory limit, rather than wait.
	FailWhenFull bool
}

// Producer writes to one topic. Each record is stored once, on every in-sync replica, and a partition gets its records in the order
// of their sending. A record that fails does not stop those after it. A Producer is safe for concurrent use.
type Producer struct {
	client  *Client
	options ProducerOptions
	topic   *topic
	lane    int
	id      int64
	ctx     context.Context
	stop    context.CancelCauseFunc
	release func()
	// due counts the callbacks in finished.
	due atomic.Int64

	mu      sync.Mutex
	closed  bool
	layout  *layout
	senders map[int32]*sender
	// sticky is the partition that records without a key go to, for as long as stuckTo takes them.
	sticky  int32
	stuckTo *batch
	// finished are the batches whose callbacks are due, and reporting says that a goroutine is at them.
	finished  []finished
	reporting bool
	// reported is raised when that has done some.
	queuedReports, doneReports uint64
	reported                   signal
}

// finished is the outcome of a batch, as of its first record.
type finished struct {
	promises []promise
	outcome
}

// NewProducer returns a producer for a topic, which must exist. Close it.
func (c *Client) NewProducer(ctx context.Context, topic string, options ProducerOptions) (*Producer, error) {
	switch {
	case options.Compression < Uncompressed || options.Compression > Zstd:
		return nil, fmt.Errorf("there is no compression %d", options.Compression)
	case options.BatchBytes < 0 || options.BatchBytes > maxBatchBytes || options.Linger < 0 || options.DeliveryTimeout < 0:
		return nil, errors.New("no size or time in a producer's options may be negative, and a batch may have 128 MiB")
	}
	options.BatchBytes, options.DeliveryTimeout = cmp.Or(options.BatchBytes, 512<<10), cmp.Or(options.DeliveryTimeout, 2*time.Minute)
	if options.Linger >= options.DeliveryTimeout {
		return nil, errors.New("a producer's linger must be shorter than its delivery timeout")
	}
	t, err := c.lookup.open(ctx, topic)
	if err != nil {
		return nil, err
	}
	p := &Producer{
		client: c, options: options, topic: t, lane: c.pool.nextLane(), layout: c.lookup.current(t), senders: map[int32]*sender{},
		sticky: rand.Int32N(1 << 30), release: sync.OnceFunc(func() { c.lookup.release(t) }),
	}
	if p.id, err = c.newProducerID(ctx); err != nil {
		p.release()
		return nil, fmt.Errorf("getting a producer id: %w", err)
	}
	p.ctx, p.stop = context.WithCancelCause(c.ctx)
	return p, nil
}

func (c *Client) newProducerID(ctx context.Context) (id int64, err error) {
	err = c.askAnyBroker(ctx, func(ctx context.Context, conn *connection) error {
		response, err := apipb.NewRecordServiceClient(conn.rpc).NewProducerId(ctx, new(apipb.NewProducerIdRequest))
		id = response.GetProducerId()
		return cmp.Or(err, errorOf(response.GetRefusal()))
	})
	return id, err
}

// askAnyBroker tries one after another.
func (c *Client) askAnyBroker(ctx context.Context, ask func(context.Context, *connection) error) error {
	tries := 0
	return c.retry(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, openTimeout)
		defer cancel()
		tries++
		return c.pool.call(ctx, slot{address: c.lookup.anyBroker(tries - 1)}, ask)
	})
}

// Send stores a record, without lingering. If ctx ends after the record was taken, that goes on, and the error is [ErrUnknownOutcome].
func (p *Producer) Send(ctx context.Context, record Record) (Receipt, error) {
	waiter := make(chan outcome, 1)
	if err := p.take(ctx, &record, promise{waiter: waiter}); err != nil {
		return Receipt{}, err
	}
	select {
	case o := <-waiter:
		return o.Receipt, o.err
	case <-ctx.Done():
		return Receipt{}, fmt.Errorf("%w: %w", ErrUnknownOutcome, context.Cause(ctx))
	}
}

// SendAsync copies a record into a batch, and waits only for memory. Unless it fails, done is called with the outcome.
//
// A producer calls these one at a time, in order for each partition, on a goroutine that does nothing else. A slow one delays only the later
// ones, until 262,144 are due: this producer's SendAsync then waits, or fails, as it does for memory. So a callback that sends should
// use Send, or another producer. It must not call Flush or Close.
func (p *Producer) SendAsync(ctx context.Context, record Record, done func(Receipt, error)) error {
	if done == nil {
		return errors.New("SendAsync needs a callback, or a record's failure would go unseen")
	}
	if err := p.awaitCallbacks(ctx); err != nil {
		return err
	}
	return p.take(ctx, &record, promise{callback: done})
}

// awaitCallbacks keeps those that are due within their bound.
func (p *Producer) awaitCallbacks(ctx context.Context) error {
	if p.due.Load() < maxDueCallbacks {
		return nil
	}
	full := fmt.Errorf("%w: the producer's callbacks are %d behind", ErrMemoryFull, maxDueCallbacks)
	if p.options.FailWhenFull {
		return full
	}
	ctx, cancel := p.patience(ctx)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.awaitReports(ctx, func() bool { return p.due.Load() < maxDueCallbacks }); err != nil {
		return fmt.Errorf("%w: %w", full, err)
	}
	return nil
}

// patience bounds a wait for room.
func (p *Producer) patience(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, leave := within(ctx, p.ctx)
	ctx, cancel := context.WithTimeout(ctx, p.options.DeliveryTimeout)
	return ctx, func() { cancel(); leave() }
}

func (p *Producer) take(ctx context.Context, r *Record, told promise) error {
	size := r.mostBytes()
	if size > maxBatchBytes-headerBytes {
		return fmt.Errorf("the record has %d bytes, and no topic takes more than 128 MiB", size)
	} else if !r.Time.IsZero() && r.Time.Unix() < 0 {
		return fmt.Errorf("the record's time is %s, and must not be before 1970", r.Time)
	}
	if err := p.reserve(ctx, size); err != nil {
		return err
	}
	now := time.Now()
	if r.Time.IsZero() {
		r.Time = now
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s, err := p.senderFor(r, size)
	grown := 0
	if err == nil {
		grown, err = s.add(r, told, size, now)
	}
	p.client.memory.add(grown - size)
	return err
}

func (p *Producer) reserve(ctx context.Context, size int) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.client.memory.takeUnlessFull(size) == nil:
		return nil
	case p.options.FailWhenFull:
		return ErrMemoryFull
	}
	ctx, cancel := p.patience(ctx)
	defer cancel()
	if err := p.client.memory.take(ctx, size); err != nil {
		return fmt.Errorf("%w: %w", ErrMemoryFull, err)
	}
	return nil
}

// senderFor needs mu.
func (p *Producer) senderFor(r *Record, size int) (*sender, error) {
	select {
	case <-p.layout.outdated:
		p.layout = p.client.lookup.current(p.topic)
	default:
	}
	var partition int32
	switch count := int32(len(p.layout.leaders)); {
	case p.closed || p.ctx.Err() != nil:
		return nil, ErrClosed
	case p.layout.err != nil:
		return nil, p.failure(p.layout.err)
	case r.Partition != nil:
		if partition = *r.Partition; partition < 0 || partition >= count {
			return nil, p.failure(fmt.Errorf("%w: it has %d, and partition %d was asked for", ErrUnknownTopic, count, partition))
		}
	case r.Key != nil:
		partition = PartitionOf(r.Key, count)
	default:
		partition = p.stick(size, count)
	}
	if p.senders[partition] == nil {
		p.senders[partition] = &sender{Producer: p, partition: partition, sequence: sequence{producerID: p.id}, news: make(bell, 1)}
	}
	return p.senders[partition], nil
}

// stick fills one batch at a time, and passes over partitions that have no leader. It needs mu.
func (p *Producer) stick(size int, count int32) int32 {
	if p.sticky %= count; p.stuckTo != nil && p.fits(p.stuckTo, size) {
		return p.sticky
	}
	p.stuckTo = nil
	for range count {
		if p.sticky = (p.sticky + 1) % count; p.layout.leaders[p.sticky] != "" {
			break
		}
	}
	return p.sticky
}

// fits needs mu.
func (p *Producer) fits(b *batch, size int) bool {
	return !b.sealed && len(b.bytes)+size <= p.options.BatchBytes
}

func (p *Producer) failure(err error) error {
	return fmt.Errorf("producing to %s: %w", p.topic.name, err)
}

// Flush sends what lingers, and waits until every record that was sent before it has had its callback.
func (p *Producer) Flush(ctx context.Context) error {
	var last []*batch
	p.mu.Lock()
	for _, s := range p.senders {
		if len(s.batches) > 0 {
			b := s.batches[len(s.batches)-1]
			b.sealed, last = true, append(last, b)
			s.news.ring()
		}
	}
	p.mu.Unlock()
	for _, b := range last {
		select {
		case <-b.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	queued := p.queuedReports
	return p.awaitReports(ctx, func() bool { return p.doneReports >= queued })
}

// awaitReports needs mu, and gives it up meanwhile.
func (p *Producer) awaitReports(ctx context.Context, enough func() bool) error {
	for !enough() {
		reported := p.reported.wait()
		p.mu.Unlock()
		select {
		case <-reported:
		case <-ctx.Done():
		}
		if p.mu.Lock(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Close takes no more records, and flushes. If ctx ends first, those that are left fail with [ErrClosed].
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	defer p.release()
	defer p.stop(ErrClosed)
	return p.Flush(ctx)
}

// report runs the callbacks that are due.
func (p *Producer) report() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.finished) > 0 {
		f := p.finished[0]
		p.finished[0], p.finished = finished{}, p.finished[1:]
		p.mu.Unlock()
		p.due.Add(-int64(len(f.promises)))
		for i, told := range f.promises {
			if o := f.of(i); told.callback != nil {
				told.callback(o.Receipt, o.err)
			}
		}
		p.mu.Lock()
		p.doneReports++
		p.reported.raise()
	}
	p.reporting = false
}

// of returns the outcome of one of the records.
func (f finished) of(index int) outcome {
	if f.err != nil {
		return outcome{err: f.err}
	}
	return outcome{Receipt: Receipt{f.Partition, f.Offset + int64(index)}}
}
