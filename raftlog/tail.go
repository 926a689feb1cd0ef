package raftlog

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/raftlog/internal/journal"
)

// standingInterval is how often an idle tail shows a sign of life.
const standingInterval = time.Second

// Tail is a member's end of the stream that [Observe] reads, while it takes part in the quorum.
func (m *member) Tail(ctx context.Context, after Position, feed Feed, stand func(*apipb.Standing) error) error {
	i := m.status.Get().instance
	if i == nil {
		return errNotRunning
	}
	return i.ledger.tail(ctx, after, feed, stand)
}

// Tail is a follower's end of the stream that [Observe] reads, once it has read its own journal.
func (f *follower) Tail(ctx context.Context, after Position, feed Feed, stand func(*apipb.Standing) error) error {
	l := f.loaded.Load()
	if l == nil {
		return grpcstatus.Error(codes.Unavailable, "this broker is still reading its journal")
	}
	return l.tail(ctx, after, feed, stand)
}

// tail feeds everything after a position, as the node applies it, until ctx ends or a call fails. It feeds
// a snapshot where the batches are not kept or would be more to send, and at the zero position. It says
// where the node stands first, and then whenever it has been idle for a while.
func (l *ledger) tail(ctx context.Context, after Position, feed Feed, stand func(*apipb.Standing) error) error {
	r := &tailReader{ledger: l, feed: feed, at: after, cursor: l.journal.Cursor(journal.Position(after))}
	defer func() { r.cursor.Close() }()
	idle := time.NewTimer(standingInterval)
	defer idle.Stop()
	for due := true; ; {
		applied, changed := l.applied.Watch()
		var err error
		switch {
		case l.hasDiverged():
			err = grpcstatus.Error(codes.DataLoss, ErrDiverged.Error())
		case due:
			due = false
			err = stand(&apipb.Standing{NodeId: l.config.Transport.NodeID(), HistoryId: l.history.Bytes(), Position: applied.Proto()})
		case r.at.Before(applied):
			err = r.advance()
		default:
			select {
			case <-changed:
				continue
			case <-idle.C:
				due = true
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return err
		}
		idle.Reset(standingInterval)
	}
}

type tailReader struct {
	ledger *ledger
	feed   Feed
	at     Position
	cursor *journal.Cursor
}

func (r *tailReader) advance() error {
	if r.at == (Position{}) || r.ledger.snapshotIsShorter(r.cursor) || r.ledger.hasSuperseded(r.at) {
		return r.jump()
	}
	entries, err := r.cursor.Next(messageBytes)
	if err != nil && !errors.Is(err, journal.ErrNotKept) {
		return err
	}
	if len(entries) == 0 {
		return r.jump()
	}
	for _, entry := range entries {
		r.at = Position(entry.Position)
		batch, err := decodeBatch(r.at, entry.Batch)
		if err != nil {
			return err
		}
		if err := r.feed.Commit(r.at, batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *tailReader) jump() error {
	snapshot := r.ledger.capture()
	r.cursor.Close()
	r.at = PositionFrom(snapshot.Header.GetPosition())
	r.cursor = r.ledger.journal.Cursor(journal.Position(r.at))
	return r.feed.Restore(snapshot)
}

// snapshotIsShorter reports whether a cursor is so far behind that a snapshot would be less to send.
func (l *ledger) snapshotIsShorter(cursor *journal.Cursor) bool {
	return cursor.Backlog() > l.journal.Stats().SnapshotBytes+2*max(l.config.SnapshotBytes, logwiring.MaxBatchBytes)
}

func (l *ledger) hasDiverged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.diverged
}
