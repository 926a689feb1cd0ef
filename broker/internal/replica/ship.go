package replica

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/internal/records"
)

const (
	// maxRound bounds the partitions that a stream serves between two looks at its queues.
	maxRound = 1024
	// gatherBytes is how much of small frames is gathered for one write.
	gatherBytes = 64 << 10
)

// flow is what a leader sends on one subscription. An empty partition has none.
type flow struct {
	// next is where the follower's log will end when it has all that was sent.
	next int64
	// sentStart and sentHighWatermark are as the follower was last told, and start as it last said.
	sentStart, sentHighWatermark, start int64
	// diverged is set if the follower must truncate, and ended once it has been told so, or to restart.
	diverged      *records.EpochEnd
	ended, queued bool
	// A follower that reaches goal had the whole log at goalSet.
	goal    int64
	goalSet time.Duration
}

// offer queues a partition on a follower's stream if there is something to send. It needs mu.
func (m *ReplicaManager) offer(p *partition, f *follower, at storage.Position) {
	if f.flow == nil && p.log == nil || !m.subscribed(f) {
		return
	}
	if f.flow == nil {
		f.flow = new(flow)
	}
	w := f.flow
	news := w.diverged != nil || w.next < at.End.Offset || w.sentStart < at.Start || w.sentHighWatermark < at.HighWatermark
	if !news || w.queued || w.ended {
		return
	}
	switch w.queued = true; {
	case m.now()-f.caughtUp < holdWindow:
		f.stream.current = append(f.stream.current, p)
	case m.throttling(p, f.id) != (throttling{}):
		f.stream.throttled = append(f.stream.throttled, p)
	default:
		f.stream.behind = append(f.stream.behind, p)
	}
	f.stream.ready.Ring()
}

// shipment is one frame's worth of a flow.
type shipment struct {
	partition *partition
	log       *storage.Log
	flow      *flow
	kind      frameKind
	standing
	limit int64
	throttling
	// size is that of the batches that were sent.
	size int
	// next is where the batches that were sent end. Failed is set if none could be read.
	next   int64
	failed bool
}

// overtaken reports whether compaction has swept what is to be sent, since the shipment was prepared.
func (s *shipment) overtaken() bool { return s.log.Position().Swept > max(s.swept, s.next) }

// shipLoop sends what the follower lacks, and the answers to its pings.
func (m *ReplicaManager) shipLoop(ctx context.Context, conn net.Conn, stream *inbound) error {
	var round []shipment
	var allowed <-chan time.Time // nil unless partitions wait for the leader's throttle
	out := shipper{conn: conn}
	for {
		select {
		case <-stream.ready:
		case <-allowed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		var pinged bool
		round, pinged = m.takeRound(stream, round[:0])
		for i := range round {
			if err := out.ship(&round[i], m.metrics); err != nil {
				return err
			}
		}
		if starts := m.takeStarts(stream); len(starts) > 0 {
			out.gathered = frame{kind: frameStarts, standings: starts}.appendTo(out.gathered, 0)
		}
		if pinged {
			out.gathered = frame{kind: framePing}.appendTo(out.gathered, 0)
		}
		if err := out.flush(); err != nil {
			return err
		}
		allowed = m.endRound(stream, round)
		clear(round)
	}
}

// takeRound takes the followers that keep up before those that are catching up, and so keeps producers from
// waiting for a replica that is being rebuilt. Those get a few chunks in each round.
func (m *ReplicaManager) takeRound(stream *inbound, round []shipment) (_ []shipment, pinged bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pinged, stream.pinged = stream.pinged, false
	take := func(queue *[]*partition, chunks int) {
		taken := 0
		for ; taken < min(len(*queue), maxRound) && chunks > 0; taken++ {
			if s, due := m.prepare(stream, (*queue)[taken]); due {
				if round = append(round, s); s.limit > s.next {
					chunks--
				}
			}
		}
		if *queue = slices.Clip((*queue)[taken:]); len(*queue) > 0 {
			stream.ready.Ring()
		} else {
			*queue = nil
		}
	}
	take(&stream.current, maxRound)
	take(&stream.behind, 4)
	if free := len(round); !stream.awaitsCredit && m.throttles.leader.delay(m.now()) == 0 {
		take(&stream.throttled, 1)
		for i := range round[free:] {
			m.throttle(stream, &round[free+i])
		}
	}
	return round, pinged
}

// prepare needs mu.
func (m *ReplicaManager) prepare(stream *inbound, p *partition) (shipment, bool) {
	f := p.leader.follower(stream.followerID)
	if f == nil || f.stream != stream || f.flow == nil || !f.flow.queued || f.flow.ended {
		return shipment{}, false
	}
	w, at := f.flow, p.log.Position()
	s := shipment{partition: p, log: p.log, flow: w, kind: frameRecords, next: w.next, standing: standing{
		id: p.id(), leaderEpoch: p.leaderEpoch, end: records.EpochEnd{Offset: w.next}, start: at.Start, safe: at.HighWatermark, swept: at.Swept,
	}}
	switch {
	case w.diverged != nil:
		s.kind, s.end, w.ended = frameTruncate, *w.diverged, true
	case w.next < at.Start, f.missesSweep(at):
		s.kind, w.ended = frameRestart, true
	default:
		s.limit = at.End.Offset
	}
	w.queued = false
	return s, true
}

// endRound notes what was sent. What could not be read waits for the next append, or for the lagLoop. It returns
// when the leader's throttle should be looked at again, or nil.
func (m *ReplicaManager) endRound(stream *inbound, round []shipment) <-chan time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range round {
		if s.failed {
			stream.awaitsCredit = stream.awaitsCredit && s.kind != framePaced
			continue
		}
		if s.byLeader {
			m.throttles.leader.spend(m.now(), s.size)
		}
		s.flow.next, s.flow.sentStart, s.flow.sentHighWatermark = s.next, s.start, s.safe
		if f := s.partition.leader.follower(stream.followerID); f != nil {
			m.offer(s.partition, f, s.partition.log.Position())
		}
	}
	if len(stream.throttled) == 0 || stream.awaitsCredit {
		return nil
	}
	return time.After(m.throttles.leader.delay(m.now()))
}

// shipper writes frames. It gathers the small ones, and has the kernel send the batches of the large.
type shipper struct {
	conn     net.Conn
	gathered []byte
}

func (o *shipper) ship(s *shipment, metrics *metrics) error {
	most := chunkBytes
	if s.throttling != (throttling{}) {
		most = throttledChunkBytes
	}
	span, err := s.log.Read(s.next, s.limit, most, true)
	if errors.Is(err, storage.ErrMoved) || span != nil && s.overtaken() {
		span, err = nil, nil // the next round tells the follower to restart, if this broker still leads
	}
	// A log that has been fenced since may hold another leader's batches by now.
	if s.failed = err != nil || span != nil && s.log.Fenced(s.leaderEpoch); s.failed {
		return nil
	}
	size, before := 0, len(o.gathered)
	if span != nil {
		size, s.size, s.next = span.Len(), span.Len(), span.End()
	}
	o.gathered = frame{kind: s.kind, standings: []standing{s.standing}}.appendTo(o.gathered, size)
	metrics.shippedBytes.Add(float64(size))
	switch {
	case size >= records.CopyBelow:
		if err := o.flush(); err != nil {
			return err
		}
		_ = o.conn.SetWriteDeadline(deadline(size))
		_, err = span.WriteTo(o.conn)
		return err
	case size > 0:
		if o.gathered, err = span.AppendTo(o.gathered); err != nil {
			o.gathered, s.failed = o.gathered[:before], true
		}
	}
	if len(o.gathered) >= gatherBytes {
		return o.flush()
	}
	return nil
}

func (o *shipper) flush() error {
	if len(o.gathered) == 0 {
		return nil
	}
	frames := o.gathered
	o.gathered = o.gathered[:0]
	return write(o.conn, frames)
}
