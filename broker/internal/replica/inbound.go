package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/socket"
)

// maxEarly bounds the subscriptions that one stream may have waiting for this broker's metadata.
// A stream that goes past it is closed, and its follower tries again.
const maxEarly = 1 << 20

// inbound is the leader's end of a stream.
type inbound struct {
	followerID  int32
	brokerEpoch int64
	stop        context.CancelFunc
	// early has the subscriptions that came before the metadata that they rest on. Keeping them
	// spares the follower from asking again. It needs mu.
	early map[records.Partition]standing

	shipper shipper

	// ready rings when there is something to send. The rest needs mu.
	ready  notify.Bell
	pinged bool
	// unanswered is set from when batches are sent until the follower next tells of progress.
	unanswered bool
	// These queue the partitions that have news, by whether the follower keeps up with them.
	current, behind, throttled []*partition
	// delayed has those whose only news is the high watermark, until delay fires.
	delayed []*partition
	delay   *time.Timer
	// starts has the answers to an ask.
	starts []standing
	// awaitsCredit is set from a paced frame until its credit.
	awaitsCredit bool
}

// ServeFollower serves the stream that a follower has opened, and closes conn. It returns nil if the
// follower hangs up or opens another stream, or when ctx ends. It may be called before the first image.
func (m *ReplicaManager) ServeFollower(ctx context.Context, conn net.Conn, followerID int32) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer closeWith(ctx, conn)()

	stream := &inbound{followerID: followerID, stop: stop, ready: notify.NewBell(), delay: time.NewTimer(commitDelay)}
	defer stream.delay.Stop()
	stream.shipper.conn, stream.shipper.prompt = conn, socket.PromptOf(conn)
	err := m.serve(ctx, conn, stream)
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("the replication stream from broker %d: %w", followerID, err)
}

// closeWith closes conn when ctx ends or the result is called, whichever comes first.
func closeWith(ctx context.Context, conn net.Conn) func() {
	cancel := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return func() {
		cancel()
		_ = conn.Close()
	}
}

// serve returns why the stream ended.
func (m *ReplicaManager) serve(ctx context.Context, conn net.Conn, stream *inbound) error {
	in := newReceiver(conn)
	open, err := in.receive(frameOpen)
	if err != nil {
		return err
	}
	if open.version < streamVersion {
		return fmt.Errorf("it speaks version %d, and this release needs %d; upgrade it", open.version, streamVersion)
	}
	stream.brokerEpoch = open.brokerEpoch
	if err := m.admit(stream); err != nil {
		return err
	}
	defer m.release(stream)

	if err := send(conn, frame{kind: frameAccept, version: streamVersion}); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	defer closeWith(ctx, conn)()
	group.Go(func() error { return m.shipLoop(ctx, stream) })
	group.Go(func() error {
		for {
			f, err := in.receive(frameSubscribe, frameProgress, framePing, frameCredit, frameAsk)
			if err == nil {
				err = m.hear(stream, f)
			}
			if err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

// admit makes a stream its follower's only one, unless that is from a later start of the broker.
func (m *ReplicaManager) admit(stream *inbound) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if other := m.leading.streams[stream.followerID]; other != nil {
		if other.brokerEpoch > stream.brokerEpoch {
			return fmt.Errorf("it has broker epoch %d, and a later start of that broker is connected with epoch %d",
				stream.brokerEpoch, other.brokerEpoch)
		}
		other.stop()
	}
	m.leading.streams[stream.followerID] = stream
	return nil
}

// release leaves the stream's partitions alone: they can tell that it is no longer the follower's.
func (m *ReplicaManager) release(stream *inbound) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stream.early, stream.current, stream.behind, stream.throttled, stream.delayed = nil, nil, nil, nil, nil
	if m.leading.streams[stream.followerID] == stream {
		delete(m.leading.streams, stream.followerID)
	}
}

// hear takes in a frame from a follower.
func (m *ReplicaManager) hear(stream *inbound, heard frame) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leading.streams[stream.followerID] != stream {
		return net.ErrClosed // it was replaced while this frame was being read
	}
	switch heard.kind {
	case frameAsk:
		m.answerStarts(stream, heard.standings)
		return nil
	case frameProgress:
		stream.unanswered = false
	case framePing:
		stream.pinged = true
		stream.ready.Ring()
	case frameCredit:
		stream.awaitsCredit = false
		stream.ready.Ring()
	}
	for _, s := range heard.standings {
		p := m.partitions.find(s.id)
		if heard.kind == frameSubscribe {
			m.place(stream, p, s)
		} else {
			m.amend(stream, p, s)
		}
		if p != nil && p.leader != nil {
			m.review(p)
		}
	}
	if len(stream.early) > maxEarly {
		return fmt.Errorf("it has more than %d subscriptions that this broker's metadata does not show", maxEarly)
	}
	return nil
}

// amend applies a follower's progress to its subscription, given the local partition, which may be nil. It
// needs mu.
func (m *ReplicaManager) amend(stream *inbound, p *partition, s standing) {
	if early, found := stream.early[s.id]; found && early.leaderEpoch == s.leaderEpoch {
		stream.early[s.id] = s
	} else if p != nil && p.leaderEpoch == s.leaderEpoch {
		if f := p.leader.follower(stream.followerID); f != nil && f.stream == stream && f.endOffset != unknownOffset {
			m.noteProgress(p, f, s)
		}
	}
}

// adoptEarly looks again at a subscription that waits for a partition's metadata. It needs mu.
func (m *ReplicaManager) adoptEarly(stream *inbound, p *partition) {
	if s, found := stream.early[p.id()]; found {
		m.place(stream, p, s)
	}
}

// place puts a subscription where it belongs, given the local partition, which may be nil. It needs mu.
func (m *ReplicaManager) place(stream *inbound, p *partition, s standing) {
	if delete(stream.early, s.id); len(stream.early) == 0 {
		stream.early = nil // gives the memory back
	}
	var f *follower
	if p != nil {
		f = p.leader.follower(stream.followerID)
	}
	if f != nil {
		f.stream = nil
	}
	switch {
	case s.leaderEpoch == records.NoEpoch:
	case p != nil && s.leaderEpoch < p.leaderEpoch:
		// The follower will subscribe again when its metadata catches up.
	case f != nil && s.leaderEpoch == p.leaderEpoch:
		m.noteSubscription(p, f, stream, s)
	default:
		// This broker has yet to hear of the topic, of the epoch, or that the follower was added.
		if stream.early == nil {
			stream.early = map[records.Partition]standing{}
		}
		stream.early[s.id] = s
	}
}
