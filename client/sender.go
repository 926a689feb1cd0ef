package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/proto/apipb"
)

// maxInFlight is how many of a producer's batches a partition remembers, and so can tell when they come again.
const maxInFlight = 5

// suspicionAfter is how long a leader may be silent, or missing, before another broker is asked for news of it.
const suspicionAfter = time.Second

// sequence numbers a producer's records for one partition.
type sequence struct {
	producerID int64
	epoch      int16
	next       int32
}

// sender takes one partition's batches to its leader. It has a goroutine only while there are any.
type sender struct {
	*Producer
	partition int32
	news      bell
	// These need the producer's mu.
	batches []*batch
	running bool

	// The rest is the goroutine's. A flight is the attempt at the batch of the same index.
	sequence sequence
	conn     *connection
	key      *apipb.ReplicaKey
	flights  []flight
	// known says that the leader has just stored a batch. One that does not know the producer would take any sequence number,
	// and so could store the second of two batches after it had refused the first.
	known bool
	// trouble is the last reason why a batch was not stored.
	trouble error
	pause   backoff
	resume  time.Time
}

type flight struct {
	id     uint64
	answer chan *apipb.ProduceResponse
	of     *batch
}

// add returns how much memory the record has taken. It needs mu.
func (s *sender) add(r *Record, told promise, size int, now time.Time) (grown int, _ error) {
	if !s.running {
		if s.running = s.client.spawn(s.run); !s.running {
			return 0, ErrClosed
		}
	}
	if len(s.batches) == 0 || !s.fits(s.batches[len(s.batches)-1], size) {
		if len(s.batches) > 0 {
			s.batches[len(s.batches)-1].sealed = true
		}
		s.batches = append(s.batches, &batch{born: now, done: make(chan struct{})})
		s.news.ring()
	}
	b := s.batches[len(s.batches)-1]
	if r.Key == nil && r.Partition == nil {
		s.stuckTo = b
	}
	if told.waiter != nil {
		b.urgent = true
		s.news.ring()
	}
	return b.add(r, told, s.options.BatchBytes), nil
}

func (s *sender) run() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for s.busy() {
		layout, head := s.client.lookup.current(s.topic), s.head()
		address, err := layout.leader(s.partition)
		switch expiry := head.born.Add(s.options.DeliveryTimeout); {
		case s.ctx.Err() != nil:
			s.giveUp(context.Cause(s.ctx))
		case err != nil && !passing(err):
			s.giveUp(err)
		case !time.Now().Before(expiry):
			s.giveUp(fmt.Errorf("%w, after: %w", context.DeadlineExceeded, cmp.Or(err, s.trouble, errors.New("the leader has not answered"))))
		case s.sequence.epoch == math.MaxInt16:
			s.renewID()
		default:
			if s.conn != nil && (s.conn.slot.address != address || !bytes.Equal(s.key.TopicId, layout.id)) {
				s.land()
				s.resume = time.Time{}
			}
			if err == nil {
				expiry = earlier(expiry, s.launch(address, layout.id))
			}
			timer.Reset(min(time.Until(expiry), suspicionAfter))
			s.await(layout, timer.C)
		}
	}
}

// earlier takes the zero value of b for never.
func earlier(a, b time.Time) time.Time {
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// busy ends the goroutine's turn if there is nothing to do.
func (s *sender) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running = len(s.batches) > 0; !s.running {
		s.land()
	}
	return s.running
}

func (s *sender) head() *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batches[0]
}

// launch sends the batches that are due. It returns when the next will be, if that is a matter of time.
func (s *sender) launch(address string, topicID []byte) (next time.Time) {
	if time.Now().Before(s.resume) {
		return s.resume
	}
	for len(s.flights) == 0 || s.known && len(s.flights) < maxInFlight {
		b, due := s.sealNext()
		if b == nil {
			return due
		}
		if s.conn == nil {
			s.conn, s.key = s.client.pool.get(slot{address, s.lane}), &apipb.ReplicaKey{TopicId: topicID, Partition: s.partition}
		}
		if s.client.memory.add(b.pack(s.options.Compression)); !b.numbered {
			b.number(&s.sequence)
		}
		answer := make(chan *apipb.ProduceResponse, 1)
		s.flights = append(s.flights, flight{s.conn.produces.add(&produceCall{s.key, b.bytes, answer}), answer, b})
	}
	return time.Time{}
}

// sealNext returns the first batch that is not in flight, if that is due.
func (s *sender) sealNext() (_ *batch, due time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.flights) == len(s.batches) {
		return nil, due
	}
	b := s.batches[len(s.flights)]
	if !b.sealed && len(s.flights) > 0 {
		return nil, due
	}
	if due = b.born.Add(s.options.Linger); !b.sealed && !b.urgent && time.Now().Before(due) {
		return nil, due
	}
	b.sealed = true
	return b, due
}

// await deals with the next thing that happens.
func (s *sender) await(layout *layout, timer <-chan time.Time) {
	var (
		answer <-chan *apipb.ProduceResponse
		broken <-chan struct{}
	)
	if len(s.flights) > 0 {
		answer, broken = s.flights[0].answer, s.conn.ctx.Done()
	}
	select {
	case response := <-answer:
		s.hear(response)
	case <-broken:
		s.stumble(context.Cause(s.conn.ctx))
	case <-layout.outdated:
		s.resume = time.Time{}
	case <-s.news:
	case <-timer:
		if len(s.flights) > 0 || layout.leaders[s.partition] == "" {
			s.client.lookup.doubt()
		}
	case <-s.ctx.Done():
	}
}

// hear takes the answer for the first batch.
func (s *sender) hear(response *apipb.ProduceResponse) {
	b, err := s.flights[0].of, errorOf(response.Refusal)
	s.conn.produces.forget(s.flights[0].id)
	s.flights = slices.Delete(s.flights, 0, 1)
	switch b.maybeStored = b.maybeStored || response.MaybeStored; {
	case err == nil:
		s.known, s.trouble, s.pause = true, nil, backoff{}
		s.finish(outcome{Receipt: Receipt{s.partition, response.BaseOffset}})
	case passing(err):
		s.stumble(err)
	case refused(err, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID, kerr.InvalidProducerEpoch):
		// The log has lost batches that it once had, and so this one too if it was stored.
		s.stumble(err)
		s.renumber()
	case !b.maybeStored && len(b.promises) > 1 && refused(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp):
		s.split(b, err)
	default:
		s.giveUp(err)
	}
}

// stumble has the batches in flight sent again after a pause.
func (s *sender) stumble(err error) {
	s.land()
	s.client.lookup.doubt()
	s.trouble, s.resume = err, time.Now().Add(s.pause.next())
}

// land stops waiting for the batches in flight.
func (s *sender) land() {
	for _, f := range s.flights {
		if s.conn.produces.forget(f.id) {
			f.of.maybeStored, f.of.lent = true, true
		}
	}
	if s.conn != nil {
		s.client.pool.release(s.conn)
	}
	s.conn, s.flights, s.known = nil, nil, false
}

// giveUp fails the first batch. If that may have been stored, so may those that were sent after it, which a new epoch could store twice.
func (s *sender) giveUp(err error) {
	s.land()
	err = s.failure(fmt.Errorf("partition %d: %w", s.partition, err))
	first := s.head()
	if !first.maybeStored {
		s.finish(outcome{err: err})
	}
	for first.maybeStored && s.headMaybeStored() {
		s.finish(outcome{err: fmt.Errorf("%w: %w", ErrUnknownOutcome, err)})
	}
	if first.numbered {
		s.renumber()
	}
}

func (s *sender) headMaybeStored() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.batches) > 0 && s.batches[0].maybeStored
}

// split halves a batch that was refused for its size or for some of its records, so that only those fail that must.
func (s *sender) split(b *batch, refusal error) {
	halves, memory, err := b.halves()
	if err != nil {
		s.giveUp(errors.Join(refusal, err))
		return
	}
	s.land()
	s.mu.Lock()
	s.client.memory.add(memory - b.free() - promiseBytes*len(b.promises))
	s.batches = slices.Replace(s.batches, 0, 1, halves[:]...)
	s.mu.Unlock()
	s.renumber()
}

// renumber begins a new epoch, which closes the gap that a batch has left and fences whatever of the old is still on its way.
// None of the batches that are left has been stored.
func (s *sender) renumber() {
	s.mu.Lock()
	for _, b := range s.batches {
		b.numbered, b.maybeStored = false, false
	}
	s.mu.Unlock()
	s.sequence.epoch, s.sequence.next = s.sequence.epoch+1, 0
}

// renewID is for when the epochs have run out.
func (s *sender) renewID() {
	if id, err := s.client.newProducerID(s.ctx); err != nil {
		s.giveUp(err)
	} else {
		s.sequence = sequence{producerID: id}
	}
}

// finish gives the first batch its outcome.
func (s *sender) finish(o outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.batches[0]
	s.batches[0], s.batches, b.sealed = nil, s.batches[1:], true
	f, callbacks := finished{b.promises, o}, false
	for i, told := range f.promises {
		if callbacks = callbacks || told.waiter == nil; told.waiter != nil {
			told.waiter <- f.of(i)
		}
	}
	if s.client.memory.add(-b.free() - promiseBytes*len(f.promises)); callbacks {
		s.finished, s.queuedReports = append(s.finished, f), s.queuedReports+1
		s.due.Add(int64(len(f.promises)))
	}
	if callbacks && !s.reporting {
		s.reporting = true
		s.client.goroutines.Go(s.report) // even after Close, which waits for this one
	}
	b.promises = nil
	close(b.done)
}
