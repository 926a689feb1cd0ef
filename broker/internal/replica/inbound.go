package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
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
	early map[partitionID]subscription
}

// ServeFollower serves the stream that a follower has opened, and closes conn. It returns nil if the
// follower hangs up or opens another stream, or when ctx ends. It may be called before the first image.
func (m *ReplicaManager) ServeFollower(ctx context.Context, conn net.Conn, followerID int32) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer closeWith(ctx, conn)()

	err := m.serve(conn, &inbound{followerID: followerID, stop: stop})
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
func (m *ReplicaManager) serve(conn net.Conn, stream *inbound) error {
	open, err := receive(conn, frameOpen)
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

	err = send(conn, frame{kind: frameAccept, version: streamVersion})
	for err == nil {
		var f frame
		switch f, err = receive(conn, frameSubscribe, framePing); {
		case err != nil:
		case f.kind == framePing:
			err = send(conn, f)
		default:
			err = m.subscribe(stream, f.subscriptions)
		}
	}
	return err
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
	stream.early = nil
	if m.leading.streams[stream.followerID] == stream {
		delete(m.leading.streams, stream.followerID)
	}
}

func (m *ReplicaManager) subscribe(stream *inbound, subscriptions []subscription) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leading.streams[stream.followerID] != stream {
		return net.ErrClosed // it was replaced while this frame was being read
	}
	for _, s := range subscriptions {
		p := m.partitions.find(s.id)
		m.place(stream, p, s)
		if p != nil && p.leader != nil {
			m.review(p)
		}
	}
	if len(stream.early) > maxEarly {
		return fmt.Errorf("it has more than %d subscriptions that this broker's metadata does not show", maxEarly)
	}
	return nil
}

// adoptEarly looks again at a subscription that waits for a partition's metadata. It needs mu.
func (m *ReplicaManager) adoptEarly(stream *inbound, p *partition) {
	if s, found := stream.early[p.id()]; found {
		m.place(stream, p, s)
	}
}

// place puts a subscription where it belongs, given the local partition, which may be nil. It needs mu.
func (m *ReplicaManager) place(stream *inbound, p *partition, s subscription) {
	if delete(stream.early, s.id); len(stream.early) == 0 {
		stream.early = nil // gives the memory back
	}
	var f *follower
	if p != nil && p.leader != nil {
		f = p.leader.follower(stream.followerID)
	}
	if f != nil {
		f.stream = nil
	}
	switch {
	case s.leaderEpoch == noEpoch:
	case p != nil && s.leaderEpoch < p.leaderEpoch:
		// The follower will subscribe again when its metadata catches up.
	case f != nil && s.leaderEpoch == p.leaderEpoch:
		m.noteProgress(p, f, stream, s.end)
	default:
		// This broker has yet to hear of the topic, of the epoch, or that the follower was added.
		if stream.early == nil {
			stream.early = map[partitionID]subscription{}
		}
		stream.early[s.id] = s
	}
}
