package replica

import (
	"context"
	"slices"
	"time"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/internal/records"
)

const (
	// maxRound bounds the partitions that a stream serves between two looks at its queues.
	maxRound = 1024
	// commitDelay is how long a follower's new high watermark waits for records to go with. Sent at once, it would wake each
	// follower twice for each batch. It does not wait if consumers are sent to followers.
	commitDelay = 20 * time.Millisecond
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
	// shipping is set from prepare to endRound, which then looks for news. The follower's answer may come in between.
	shipping bool
	// delayed is set while it is in its stream's list of that name.
	delayed bool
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
	switch committed := w.sentHighWatermark < at.HighWatermark; {
	case w.queued || w.shipping || w.ended:
	case w.diverged != nil || w.next < at.End.Offset || w.sentStart < at.Start || committed && m.config.RackAware:
		m.enqueue(p, f)
	case committed && !w.delayed:
		if w.delayed, f.stream.delayed = true, append(f.stream.delayed, p); len(f.stream.delayed) == 1 {
			f.stream.delay.Reset(commitDelay)
		}
	}
}

// endDelay queues the partitions whose high watermark has found no records to go with.
func (m *ReplicaManager) endDelay(stream *inbound) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range stream.delayed {
		if f := p.leader.follower(stream.followerID); f != nil && f.stream == stream && f.flow != nil {
			w := f.flow
			if w.delayed = false; !w.queued && !w.shipping && !w.ended && w.sentHighWatermark < p.log.Position().HighWatermark {
				m.enqueue(p, f)
			}
		}
	}
	stream.delayed = nil
}

// enqueue needs mu.
func (m *ReplicaManager) enqueue(p *partition, f *follower) {
	switch f.flow.queued = true; {
	case m.now()-f.caughtUp < holdWindow:
		f.stream.current = append(f.stream.current, p)
	case m.throttling(p, f.id) != (throttling{}):
		f.stream.throttled = append(f.stream.throttled, p)
	default:
		f.stream.behind = append(f.stream.behind, p)
	}
	if !m.leading.callerPushes {
		f.stream.ready.Ring()
	}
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
	// left is set if it was too much to be pushed, and is for the shipLoop.
	left bool
}

// overtaken reports whether compaction has swept what is to be sent, since the shipment was prepared.
func (s *shipment) overtaken() bool { return s.log.Position().Swept > max(s.swept, s.next) }

// shipLoop sends what the follower lacks, and the answers to its pings.
func (m *ReplicaManager) shipLoop(ctx context.Context, stream *inbound) (err error) {
	var allowed <-chan time.Time // nil unless partitions wait for the leader's throttle
	for err == nil {
		select {
		case <-stream.ready:
		case <-allowed:
		case <-stream.delay.C:
			m.endDelay(stream)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		allowed, err = m.shipRound(stream)
	}
	return err
}

// shipRound returns when the leader's throttle should be looked at again, or nil.
func (m *ReplicaManager) shipRound(stream *inbound) (allowed <-chan time.Time, err error) {
	out := &stream.shipper
	out.mu.Lock()
	defer out.mu.Unlock()
	defer func() {
		if err != nil {
			_ = out.conn.Close() // before anything is pushed behind half a frame
		}
	}()
	pinged := m.takeRound(stream)
	for i := range out.round {
		if err := out.ship(&out.round[i], m.metrics); err != nil {
			return nil, err
		}
	}
	if starts := m.takeStarts(stream); len(starts) > 0 {
		out.gathered = frame{kind: frameStarts, standings: starts}.appendTo(out.gathered, 0)
	}
	if pinged {
		out.gathered = frame{kind: framePing}.appendTo(out.gathered, 0)
	}
	if err := out.flush(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.endRound(stream); len(stream.throttled) == 0 || stream.awaitsCredit {
		return nil, nil
	}
	return time.After(m.throttles.leader.delay(m.now())), nil
}

// takeRound takes the followers that keep up before those that are catching up, and so keeps producers from
// waiting for a replica that is being rebuilt. Those get a few chunks in each round.
func (m *ReplicaManager) takeRound(stream *inbound) (pinged bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pinged, stream.pinged = stream.pinged, false
	m.take(stream, &stream.current, maxRound)
	m.take(stream, &stream.behind, 4)
	if out := &stream.shipper; !stream.awaitsCredit && m.throttles.leader.delay(m.now()) == 0 {
		free := len(out.round)
		m.take(stream, &stream.throttled, 1)
		for i := range out.round[free:] {
			m.throttle(stream, &out.round[free+i])
		}
	}
	return pinged
}

// take adds to a stream's round from one of its queues. It needs the shipper's mu, and mu.
func (m *ReplicaManager) take(stream *inbound, queue *[]*partition, chunks int) {
	taken := 0
	for ; taken < min(len(*queue), maxRound) && chunks > 0; taken++ {
		if s, due := m.prepare(stream, (*queue)[taken]); due {
			if stream.shipper.round = append(stream.shipper.round, s); s.limit > s.next {
				chunks, stream.unanswered = chunks-1, true
			}
		}
	}
	if *queue = slices.Clip((*queue)[taken:]); len(*queue) > 0 {
		stream.ready.Ring()
	} else {
		*queue = nil
	}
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
	w.queued, w.shipping = false, true
	return s, true
}

// endRound notes what was sent. What could not be read waits for an append after prepare, or for the lagLoop. It needs the
// shipper's mu, and mu.
func (m *ReplicaManager) endRound(stream *inbound) {
	out := &stream.shipper
	for _, s := range out.round {
		if s.flow.shipping = false; s.failed {
			stream.awaitsCredit = stream.awaitsCredit && s.kind != framePaced
		} else if !s.left {
			s.flow.next, s.flow.sentStart, s.flow.sentHighWatermark = s.next, s.start, s.safe
			if s.byLeader {
				m.throttles.leader.spend(m.now(), s.size)
			}
		}
		if f := s.partition.leader.follower(stream.followerID); f != nil {
			if at := s.partition.log.Position(); !s.failed || at.End.Offset > s.limit {
				m.offer(s.partition, f, at)
			}
		}
	}
	clear(out.round)
	out.round = out.round[:0]
}
