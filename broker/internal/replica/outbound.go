package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
)

// The pause before a stream is dialled again doubles from the one to the other.
const (
	minRedialPause = 20 * time.Millisecond
	maxRedialPause = time.Second
)

// outbound is the follower's end of the stream between one start of this broker and one of a
// leader. It outlives its connections.
type outbound struct {
	leaderID                       int32
	leaderBrokerEpoch, brokerEpoch int64
	stop                           context.CancelFunc
	// wake rings when there is something to send, or a reason to dial without delay.
	wake notify.Bell

	// speaking is held from reading the state that some frames tell until they are written, which keeps them in order.
	speaking sync.Mutex

	// open is set while a leader has accepted a connection. It needs mu, and so does unsent.
	open bool
	// unsent has the partitions whose subscription has changed since that connection last heard. One may be
	// in it twice. It grows for at most streamTimeout before it is sent, or the connection is given up.
	unsent []records.Partition
	// advanced has those whose logs have got further since. It is bounded as unsent is, and needs mu.
	advanced []*partition
	// cramped has those that are to ask where the leader's log starts. It needs mu.
	cramped map[*partition]bool
	// owesCredit is set from a paced frame until its credit. It needs mu.
	owesCredit bool
}

// followLoop connects to a leader again and again, until ctx ends.
func (m *ReplicaManager) followLoop(ctx context.Context, stream *outbound) {
	backoff := notify.Backoff{Min: minRedialPause, Max: maxRedialPause}
	var warned time.Time
	for {
		began := time.Now()
		err := m.connect(ctx, stream)
		if ctx.Err() != nil {
			return
		}
		if time.Since(warned) > time.Minute {
			warned = time.Now()
			m.logger.Warn("no replication stream to a leader; still trying", "leader", stream.leaderID, "error", err)
		}
		if time.Since(began) > maxRedialPause {
			backoff.Reset()
		}
		if backoff.Sleep(ctx, stream.wake) != nil {
			return
		}
	}
}

// connect runs one connection, and returns why it ended.
func (m *ReplicaManager) connect(ctx context.Context, stream *outbound) error {
	conn, err := m.dial(ctx, stream.leaderID)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	defer closeWith(ctx, conn)()
	group.Go(func() error {
		source := &acknowledging{Conn: conn}
		in := newReceiver(source)
		if err := greet(conn, in, stream.brokerEpoch); err != nil {
			return err
		}
		source.acknowledge = func() error { return m.sendProgressNow(conn, stream) }
		m.setOpen(stream, true)
		defer m.setOpen(stream, false)
		group.Go(func() error { return m.listen(in, stream) })
		return m.speak(ctx, conn, stream)
	})
	return group.Wait()
}

// acknowledging tells the leader of what has been stored before it reads more. So frames that come together share an answer,
// and no other goroutine has to be woken for it.
type acknowledging struct {
	net.Conn
	acknowledge func() error
}

func (a *acknowledging) Read(p []byte) (int, error) {
	if a.acknowledge != nil {
		if err := a.acknowledge(); err != nil {
			return 0, err
		}
	}
	return a.Conn.Read(p)
}

func (m *ReplicaManager) dial(ctx context.Context, leaderID int32) (net.Conn, error) {
	m.mu.Lock()
	leader, registered := m.image.Cluster().Broker(leaderID)
	m.mu.Unlock()
	if !registered {
		return nil, errors.New("it is not registered")
	}
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	return m.config.Dial(ctx, leader)
}

func greet(conn net.Conn, in *receiver, brokerEpoch int64) error {
	if err := send(conn, frame{kind: frameOpen, version: streamVersion, brokerEpoch: brokerEpoch}); err != nil {
		return err
	}
	accept, err := in.receive(frameAccept)
	if err != nil {
		return fmt.Errorf("it did not accept the stream: %w", err)
	}
	if accept.version != streamVersion {
		return fmt.Errorf("it speaks version %d, and this release needs %d", accept.version, streamVersion)
	}
	return nil
}

// setOpen notes that a connection begins or ends. A new one has heard of no subscription.
func (m *ReplicaManager) setOpen(stream *outbound, open bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stream.open, stream.unsent, stream.advanced, stream.cramped, stream.owesCredit = open, nil, nil, nil, false
	if !open {
		return
	}
	for p := range m.partitions.all {
		if p.source == stream.leaderID {
			stream.unsent = append(stream.unsent, p.id())
		}
	}
}

// speak sends subscriptions as they change, progress, and pings.
func (m *ReplicaManager) speak(ctx context.Context, conn net.Conn, stream *outbound) error {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	err := m.sendNews(conn, stream)
	var credit <-chan time.Time // nil unless some is owed, and not due yet
	for err == nil {
		select {
		case <-credit:
			credit, err = m.sendCredit(conn, stream)
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-ticker.C:
			err = send(conn, frame{kind: framePing})
		case <-stream.wake:
			if err = m.sendNews(conn, stream); err == nil && credit == nil {
				credit, err = m.sendCredit(conn, stream)
			}
		}
	}
	return err
}

func (m *ReplicaManager) sendNews(conn net.Conn, stream *outbound) error {
	stream.speaking.Lock()
	defer stream.speaking.Unlock()
	if err := m.sendSubscriptions(conn, stream); err != nil {
		return err
	}
	return m.sendProgress(conn, stream)
}

// sendProgressNow leaves it to the speaker if subscriptions must go first, since those can take long.
func (m *ReplicaManager) sendProgressNow(conn net.Conn, stream *outbound) error {
	m.mu.Lock()
	due, inTurn := len(stream.advanced) > 0, len(stream.unsent) == 0
	m.mu.Unlock()
	if due && inTurn && stream.speaking.TryLock() {
		defer stream.speaking.Unlock()
		return m.sendProgress(conn, stream)
	}
	if due {
		stream.wake.Ring()
	}
	return nil
}

func (m *ReplicaManager) sendSubscriptions(conn net.Conn, stream *outbound) error {
	m.mu.Lock()
	unsent := stream.unsent
	stream.unsent = nil
	m.mu.Unlock()
	for ids := range slices.Chunk(unsent, maxStandings) {
		if err := send(conn, frame{kind: frameSubscribe, standings: m.subscriptions(stream, ids)}); err != nil {
			return err
		}
		// On a slow link the ticker's turn may be far off, and the leader speaks only when pinged.
		if len(ids) == maxStandings {
			if err := send(conn, frame{kind: framePing}); err != nil {
				return err
			}
		}
	}
	return nil
}

// subscriptions says how these partitions stand towards a stream's leader now.
func (m *ReplicaManager) subscriptions(stream *outbound, ids []records.Partition) []standing {
	m.mu.Lock()
	defer m.mu.Unlock()
	subscriptions := make([]standing, len(ids))
	for i, id := range ids {
		subscriptions[i] = standing{id: id, leaderEpoch: records.NoEpoch}
		switch p := m.partitions.find(id); {
		case p == nil || p.source != stream.leaderID || p.stalled:
		case m.mayFollow(p):
			subscriptions[i], p.spoke = p.standing(), true
		default:
			p.stalled = true
			m.watchOver(p)
		}
	}
	return subscriptions
}

// sendProgress sends the standings that are not subscriptions.
func (m *ReplicaManager) sendProgress(conn net.Conn, stream *outbound) error {
	m.mu.Lock()
	progress, asks := make([]standing, 0, len(stream.advanced)), make([]standing, 0, len(stream.cramped))
	for _, p := range stream.advanced {
		if p.subscribedTo(stream) {
			progress = append(progress, p.standing())
		}
	}
	for p := range stream.cramped {
		asks = append(asks, p.standing())
	}
	stream.advanced, stream.cramped = nil, nil
	m.mu.Unlock()
	if err := sendStandings(conn, frameProgress, progress); err != nil {
		return err
	}
	return sendStandings(conn, frameAsk, asks)
}

func sendStandings(conn net.Conn, kind frameKind, standings []standing) error {
	for some := range slices.Chunk(standings, maxStandings) {
		if err := send(conn, frame{kind: kind, standings: some}); err != nil {
			return err
		}
	}
	return nil
}
