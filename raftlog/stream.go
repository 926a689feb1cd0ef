package raftlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
)

var (
	errLeaderElsewhere = errors.New("another controller leads")
	errSilence         = errors.New("the controller has gone silent")
)

// fatalError is one that another controller would not cure.
type fatalError struct{ error }

// stream is a follower's end of one follow stream.
type stream struct {
	follower *follower
	rpc      nodepb.LogService_FollowClient
	source   int32
	silence  *time.Timer // runs while a message is awaited
	// led says whether the source ever knew a leader, and lastLed when it last did.
	led     bool
	lastLed time.Time
}

// patience is how long a source may be silent, or without a leader, before another is tried.
func (s *stream) patience() time.Duration { return 4 * noticeInterval(s.follower.config) }

// run follows one controller, and returns the reason for leaving it.
func (s *stream) run(ctx context.Context, peer transport.Peer) error {
	f := s.follower
	client, err := f.config.Transport.DialRPC(ctx, peer)
	if err != nil {
		return err
	}
	defer client.Close()
	s.source, s.lastLed = client.Node().GetNodeId(), time.Now()
	f.source.Set(float64(s.source))
	defer f.source.Set(float64(NoLeader))

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.silence = time.AfterFunc(s.patience(), func() { cancel(errSilence) })
	defer s.silence.Stop()
	if s.rpc, err = nodepb.NewLogServiceClient(client).Follow(ctx); err != nil {
		return err
	}
	for err == nil {
		// If the stream has broken, the receiving says why.
		_ = s.rpc.Send(&nodepb.FollowRequest{Position: f.ledger.applied.Get().Proto()})
		var message *nodepb.FollowResponse
		if message, err = s.receive(); err == nil {
			err = s.handle(message)
		}
	}
	if _, fatal := errors.AsType[fatalError](err); !fatal && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *stream) receive() (*nodepb.FollowResponse, error) {
	s.silence.Reset(s.patience())
	defer s.silence.Stop()
	return s.rpc.Recv()
}

func (s *stream) handle(message *nodepb.FollowResponse) error {
	switch kind := message.Kind.(type) {
	case *nodepb.FollowResponse_Notice:
		return s.notice(kind.Notice)
	case *nodepb.FollowResponse_Entries:
		return s.commit(kind.Entries.Entries)
	case *nodepb.FollowResponse_Snapshot:
		return s.restore(kind.Snapshot)
	}
	return nil // from a later release, which sends nothing that this one needs in a new form
}

func (s *stream) notice(notice *nodepb.Notice) error {
	f := s.follower
	f.observe(notice)
	if notice.LeaderId != NoLeader && notice.LeaderEpoch == f.leader.Epoch {
		s.led, s.lastLed = true, time.Now()
	}
	if leader, found := f.reachableLeader(); found && leader.ID != s.source {
		return errLeaderElsewhere
	}
	if time.Since(s.lastLed) > s.patience() {
		return fmt.Errorf("controller %d knows no leader", s.source)
	}
	return nil
}

func (s *stream) commit(entries []*nodepb.Entry) error {
	f := s.follower
	for _, entry := range entries {
		at := PositionFrom(entry.Position)
		batch, err := decodeBatch(at, entry.Batch)
		if err != nil {
			return err
		}
		if applied := f.ledger.applied.Get(); PositionFrom(batch.Previous) != applied || !applied.Before(at) {
			return fmt.Errorf("controller %d sent the batch at %s, which does not follow %s", s.source, at, applied)
		}
		if err := f.tolerate(f.ledger.commit(at, batch, entry.Batch)); err != nil {
			return fatalError{err}
		}
	}
	return nil
}

func (s *stream) restore(first *nodepb.SnapshotPiece) error {
	f := s.follower
	pieces := &pieceReader{stream: s, piece: first}
	err := f.ledger.restore(pieces)
	switch {
	case pieces.err != nil:
		return pieces.err
	case errors.Is(err, errUnusableSnapshot) && errors.Is(err, ErrDamaged): // on its way here
		return err
	case err != nil:
		return fatalError{err}
	}
	f.config.Logger.Info("caught up by snapshot", "position", f.ledger.applied.Get(), "controller", s.source)
	_, err = io.Copy(io.Discard, pieces)
	return err
}

// pieceReader joins the pieces of a snapshot as they arrive.
type pieceReader struct {
	stream *stream
	piece  *nodepb.SnapshotPiece
	err    error // of the stream
}

func (r *pieceReader) Read(p []byte) (int, error) {
	for len(r.piece.GetData()) == 0 {
		if r.piece.GetLast() {
			return 0, io.EOF
		}
		message, err := r.stream.receive()
		if r.piece = message.GetSnapshot(); err == nil && r.piece == nil {
			err = errors.New("a snapshot broke off")
		}
		if err != nil {
			r.err = err
			return 0, err
		}
	}
	n := copy(p, r.piece.Data)
	r.piece.Data = r.piece.Data[n:]
	return n, nil
}
