package client

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/balsa/balsa/proto/apipb"
)

// Start says where in a partition to begin. The zero value is that of [Earliest].
type Start struct {
	latest bool
	time   time.Time
}

// Earliest is the first record that a partition still has.
func Earliest() Start { return Start{} }

// Latest is after the last record that a partition has.
func Latest() Start { return Start{latest: true} }

// At is the first record whose time is this or later.
func At(t time.Time) Start { return Start{time: t} }

func (s Start) timestamp() int64 {
	switch {
	case s.latest:
		return -1
	case s.time.IsZero():
		return -2
	}
	return max(s.time.UnixMilli(), 0)
}

// inbox is what a reader and a consumer have in common: some feeds, their queue, and the chunk that the caller is at.
type inbox struct {
	client      *Client
	lane        int
	uncommitted bool
	queue       *receiveQueue
	ctx         context.Context
	stop        context.CancelCauseFunc
	goroutines  sync.WaitGroup
	feedCount   atomic.Int32
	leave       func()

	// reading is set by the caller of next, and guards current.
	reading atomic.Bool
	current *chunk

	mu sync.Mutex
	// inHand is the feed of the message that the caller has not come back from, or nil, and after the place after that.
	inHand *feed
	after  place
	// putDown rings when the caller comes back from a feed that has been stopped.
	putDown bell
}

func (c *Client) newInbox(uncommitted bool) *inbox {
	in := &inbox{
		client: c, lane: c.pool.nextLane(), uncommitted: uncommitted, putDown: make(bell, 1),
		queue: &receiveQueue{memory: c.memory, size: leastQueueBytes, arrived: make(bell, 1)},
	}
	in.ctx, in.stop = context.WithCancelCause(c.ctx)
	in.leave = c.memory.enrol(in.queue)
	return in
}

// spawn runs a function that ends with the inbox. It may be called before that is handed out, and by such a function.
func (in *inbox) spawn(run func()) {
	in.goroutines.Add(1)
	if !in.client.spawn(func() {
		defer in.goroutines.Done()
		run()
	}) {
		in.goroutines.Done()
	}
}

func (in *inbox) close() {
	in.stop(ErrClosed)
	in.goroutines.Wait()
	in.leave()
}

// newFeed returns one that has not been launched. With a negative offset it begins at start.
func (in *inbox) newFeed(t *topic, key *apipb.ReplicaKey, at place, start Start) *feed {
	f := &feed{inbox: in, topic: t, key: key, at: at, start: start, done: place{-1, -1}}
	f.ctx, f.stop = context.WithCancel(in.ctx)
	return f
}

func (f *feed) launch() {
	f.feedCount.Add(1)
	f.spawn(func() {
		defer f.feedCount.Add(-1)
		f.run()
	})
}

func (in *inbox) share() int { return in.queue.share(int(in.feedCount.Load())) }

// finishMessage counts the message in hand as done. It needs mu.
func (in *inbox) finishMessage() {
	if f := in.inHand; f != nil {
		if f.done, in.inHand = in.after, nil; f.ctx.Err() != nil {
			in.putDown.ring()
		}
	}
}

func (in *inbox) next(ctx context.Context) (Message, error) {
	if in.reading.Swap(true) {
		return Message{}, errors.New("messages are being read on another goroutine")
	}
	defer in.reading.Store(false)
	in.mu.Lock()
	in.finishMessage()
	in.mu.Unlock()
	for {
		if in.ctx.Err() != nil {
			return Message{}, context.Cause(in.ctx)
		} else if ctx.Err() != nil {
			return Message{}, context.Cause(ctx)
		}
		if in.current == nil {
			c, err := in.queue.take(ctx, in.ctx)
			if err != nil {
				return Message{}, err
			} else if c.err != nil {
				return Message{}, c.err
			}
			in.current = c
		}
		m, after, more, err := in.current.next()
		if err != nil || in.hand(after, more) {
			return m, err
		}
	}
}

// hand notes the place after a message, or with more unset that after the chunk. It reports whether the caller is to get the message.
func (in *inbox) hand(after place, more bool) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch f := in.current.from; {
	case f.ctx.Err() != nil:
	case more:
		in.inHand, in.after = f, after
		return true
	default:
		f.done = after
	}
	in.current = nil
	return false
}

func (in *inbox) messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			if m, err := in.next(ctx); !yield(m, err) || err != nil && (ctx.Err() != nil || in.ctx.Err() != nil) {
				return
			}
		}
	}
}
