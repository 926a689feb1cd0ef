package hub

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
)

// passMatches is where a pass leaves the rest of its chunk to the next, so that the hub is not held for long.
const passMatches = 50_000

// feed is the two readers of a partition. Its fields need the hub's mu.
type feed struct {
	hub       *Hub
	partition records.Partition
	log       string
	stop      context.CancelFunc
	// head is where the first reader is, and so every member that is not behind. It means nothing while the feed is parked, for want of members.
	head   int64
	parked bool
	behind map[*Member]*lag
	// awaited says that a member is ahead, having come from another broker, and waits for the head to get there.
	awaited           bool
	unparked, catchUp notify.Bell
	turn              uint64
}

// lag is the place of a member that is not at the head.
type lag struct {
	next int64
	// absentUntil is where the log ended when the member came back.
	absentUntil int64
	// served is the last turn that was taken for its sake, and riding says that it gets the chunk in hand.
	served uint64
	riding bool
}

// startFeed needs mu.
func (h *Hub) startFeed(partition records.Partition, log string) *feed {
	f := &feed{
		hub: h, partition: partition, log: log, parked: len(h.members) == 0, behind: map[*Member]*lag{},
		unparked: notify.NewBell(), catchUp: notify.NewBell(),
	}
	var ctx context.Context
	ctx, f.stop = context.WithCancel(h.life)
	h.running.Go(func() { f.read(ctx, f.unparked, f.nextAtHead, f.passAtHead) })
	h.running.Go(func() { f.read(ctx, f.catchUp, f.nextBehind, f.passBehind) })
	return f
}

// read is either reader. It calls both functions under the hub's mu, and ends with ctx or the topic.
func (f *feed) read(ctx context.Context, wake notify.Bell, next func() (int64, bool), pass func(asked int64, chunk records.Chunk) error) {
	h := f.hub
	for ctx.Err() == nil {
		h.mu.Lock()
		offset, wanted := next()
		if h.mu.Unlock(); !wanted {
			select {
			case <-wake:
			case <-ctx.Done():
			}
			continue
		}
		chunk, err := h.config.Logs.Read(ctx, f.partition, offset)
		if err != nil {
			return
		}
		h.mu.Lock()
		err = pass(offset, chunk)
		if h.mu.Unlock(); err != nil {
			h.config.Logger.Log(ctx, h.warnings.Level(), "skipping records that cannot be read", "topic", f.log, "partition", f.partition.Index, "error", err)
		}
		if chunk.From < offset { // the log has been cut, and the head may have yet to find that out
			_ = notify.Sleep(ctx, 10*time.Millisecond, nil)
		}
	}
}

func (f *feed) nextAtHead() (int64, bool) {
	f.parked = f.parked || len(f.hub.members) == 0
	return f.head, !f.parked
}

func (f *feed) passAtHead(asked int64, chunk records.Chunk) (err error) {
	if chunk.From < asked {
		f.rewind(chunk.From)
	} else if chunk.From > asked && asked > 0 {
		f.hub.config.Missed()
	}
	f.head, err = f.offerAll(chunk, math.MaxInt64, true)
	if f.awaited {
		f.catchUp.Ring()
	}
	return err
}

// rewind follows an unclean election, after which the offsets from some point on are given out again.
func (f *feed) rewind(to int64) {
	for _, l := range f.behind {
		l.next, l.absentUntil = min(l.next, to), min(l.absentUntil, to)
	}
	for m := range f.hub.members {
		for _, s := range m.subscriptions {
			if s.Starts[f.partition] > to {
				s.Starts = maps.Clone(s.Starts)
				s.Starts[f.partition] = to
			}
		}
	}
	f.catchUp.Ring()
}

// nextBehind lets those join the head that have reached it. It chooses by turns the member that is furthest behind, which gathers the
// others on its way, and the one that has waited longest, which so does not depend on how far that is.
func (f *feed) nextBehind() (int64, bool) {
	var chosen *lag
	f.turn, f.awaited = f.turn+1, false
	for m, l := range f.behind {
		switch {
		case l.next == f.head && l.absentUntil <= f.head:
			delete(f.behind, m)
		case l.next >= f.head:
			f.awaited = true
		case m.stalled:
		case chosen == nil, f.turn%2 == 0 && l.next < chosen.next, f.turn%2 == 1 && l.served < chosen.served:
			chosen = l
		}
	}
	if chosen == nil {
		return 0, false
	}
	chosen.served = f.turn
	return chosen.next, true
}

func (f *feed) passBehind(asked int64, chunk records.Chunk) error {
	if chunk.From < asked {
		return nil
	}
	for m, l := range f.behind {
		if l.riding = !m.stalled && l.next >= asked; l.riding && l.next < chunk.From {
			f.hub.config.Missed()
		}
	}
	reached, err := f.offerAll(chunk, f.head, false)
	for _, l := range f.behind {
		if l.riding {
			l.next, l.riding = max(l.next, min(reached, f.head)), false
		}
	}
	return err
}

func (f *feed) offerAll(chunk records.Chunk, until int64, atHead bool) (next int64, _ error) {
	matches := 0
	return chunk.Each(func(r batch.Record) bool {
		if r.Offset >= until || matches >= passMatches {
			return false
		}
		matches += f.offer(r, atHead)
		return true
	})
}

// offer queues a record for the members that want it, of those at the head or else of those that ride along.
func (f *feed) offer(r batch.Record, atHead bool) (matches int) {
	topic, valid := message.TopicOf(r.Key)
	if !valid || f.hub.config.Routes.LogOf(topic) != f.log { // or a right to one log would reach the devices of all
		return 0
	}
	var m *message.Message
	for subscriptions := range f.hub.filters.FiltersFor(topic) {
		matches += len(subscriptions)
		for _, s := range subscriptions {
			l, absentUntil := f.behind[s.member], int64(math.MinInt64)
			if l != nil {
				absentUntil = l.absentUntil
			}
			if atHead != (l == nil) || l != nil && (!l.riding || r.Offset < l.next) || r.Offset < s.Starts[f.partition] {
				continue
			} else if m == nil {
				m = message.FromRecord(f.partition, r, topic, f.log)
			}
			if s.NoLocal && m.ClientID == s.member.clientID || min(m.QoS, s.QoS) == 0 && r.Offset < absentUntil {
				continue
			}
			if s.member.add(m, s) {
				continue
			} else if l == nil {
				l = new(lag)
				f.behind[s.member] = l
			}
			l.next, l.riding = r.Offset, false
		}
	}
	return matches
}
