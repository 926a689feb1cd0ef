package raftlog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/raftlog/internal/journal"
)

// messageBytes is the size to aim for in one message of a follow stream.
const messageBytes = 1 << 20

var errNotRunning = grpcstatus.Error(codes.Unavailable, "this controller is not taking part in the quorum now")

// Register offers the log to other nodes, on the node's own gRPC server.
func (m *member) Register(server grpc.ServiceRegistrar) {
	nodepb.RegisterLogServiceServer(server, logService{member: m})
}

type logService struct {
	nodepb.UnimplementedLogServiceServer
	member *member
}

// noticeInterval is how often an idle stream shows a sign of life.
func noticeInterval(config setup) time.Duration { return config.ElectionTimeout / 2 }

// Follow is served by any member, since a journal holds only what is committed.
func (s logService) Follow(stream nodepb.LogService_FollowServer) error {
	i := s.member.status.Get().instance
	if i == nil {
		return errNotRunning
	}
	f := &feed{member: s.member, ledger: i.ledger, stream: stream, node: transport.CallingNode(stream.Context())}
	defer s.member.followers.remove(f)
	if err := f.awaitPosition(); err != nil {
		return err
	}
	f.cursor = f.ledger.journal.Cursor(journal.Position(f.at))
	defer func() { f.cursor.Close() }()
	return f.run(stream.Context())
}

// feed is the controller's end of one follow stream.
type feed struct {
	member *member
	ledger *ledger
	stream nodepb.LogService_FollowServer
	node   *nodepb.Identity
	at     Position // as the follower last said
	cursor *journal.Cursor
}

func (f *feed) run(ctx context.Context) error {
	m := f.member
	beat := time.NewTimer(notify.UntilBeat(noticeInterval(m.config)))
	defer beat.Stop()
	type news struct {
		leader  Leader
		led     int64
		members int64
	}
	for told := (*news)(nil); ; {
		current, statusChanged := m.status.Watch()
		led, ledChanged := m.ledEpoch.Watch()
		members, membersChanged := m.reconfigured.Watch()
		applied, appliedChanged := f.ledger.applied.Watch()

		var err error
		switch now := (news{current.leader, led, members}); {
		case told == nil || *told != now:
			told, err = &now, f.notify(current.leader, led == current.leader.Epoch, applied)
		case f.at.Before(applied):
			err = f.advance()
		default:
			select {
			case <-statusChanged:
			case <-ledChanged:
			case <-membersChanged:
			case <-appliedChanged:
			case <-beat.C:
				told = nil
				beat.Reset(notify.UntilBeat(noticeInterval(m.config)))
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return err
		}
	}
}

func (f *feed) notify(leader Leader, leads bool, applied Position) error {
	notice := &nodepb.Notice{LeaderId: leader.ID, LeaderEpoch: leader.Epoch, Members: f.member.Members()}
	if leads && leader.ID == f.member.nodeID() {
		notice.HighWatermark = applied.Proto()
	}
	return f.exchange(&nodepb.FollowResponse{Kind: &nodepb.FollowResponse_Notice{Notice: notice}})
}

// advance sends a follower that is behind its next entries, or a snapshot if those are not to be
// had or would be more to send.
func (f *feed) advance() error {
	if f.ledger.hasSuperseded(f.at) {
		if beginning := f.ledger.openBeginning(); beginning != nil {
			defer beginning.Close()
			return f.send(func(w io.Writer) error {
				_, err := io.Copy(w, beginning)
				return err
			})
		}
		return f.sendSnapshot()
	}
	if f.ledger.snapshotIsShorter(f.cursor) {
		return f.sendSnapshot()
	}
	entries, err := f.cursor.Next(messageBytes)
	if err != nil || len(entries) == 0 {
		if err != nil && !errors.Is(err, journal.ErrNotKept) {
			f.member.config.Logger.Warn("cannot read the journal; sending a snapshot instead", "broker", f.node.GetNodeId(), "error", err)
		}
		return f.sendSnapshot()
	}
	run := &nodepb.Entries{Entries: make([]*nodepb.Entry, len(entries))}
	for n, entry := range entries {
		run.Entries[n] = &nodepb.Entry{Position: Position(entry.Position).Proto(), Batch: entry.Batch}
	}
	return f.exchange(&nodepb.FollowResponse{Kind: &nodepb.FollowResponse_Entries{Entries: run}})
}

// sendSnapshot sends the current state, which is ahead of the follower, straight from memory.
func (f *feed) sendSnapshot() error {
	return f.send(func(w io.Writer) error { return f.ledger.encode(w, f.ledger.capture()) })
}

func (f *feed) send(snapshot func(io.Writer) error) error {
	pieces := bufio.NewWriterSize(pieceWriter{f.stream}, messageBytes)
	if err := errors.Join(snapshot(pieces), pieces.Flush()); err != nil {
		return err
	}
	if err := f.exchange(pieceMessage(&nodepb.SnapshotPiece{Last: true})); err != nil {
		return err
	}
	f.cursor.Close()
	f.cursor = f.ledger.journal.Cursor(journal.Position(f.at))
	return nil
}

func (f *feed) exchange(message *nodepb.FollowResponse) error {
	if err := f.stream.Send(message); err != nil {
		return err
	}
	return f.awaitPosition()
}

func (f *feed) awaitPosition() error {
	mark := f.ledger.applied.Get()
	request, err := f.stream.Recv()
	if err != nil {
		return fmt.Errorf("waiting for the follower: %w", err)
	}
	f.at = PositionFrom(request.GetPosition())
	f.member.followers.note(f, !f.at.Before(mark))
	return nil
}

func pieceMessage(piece *nodepb.SnapshotPiece) *nodepb.FollowResponse {
	return &nodepb.FollowResponse{Kind: &nodepb.FollowResponse_Snapshot{Snapshot: piece}}
}

type pieceWriter struct {
	stream nodepb.LogService_FollowServer
}

func (w pieceWriter) Write(p []byte) (int, error) {
	return len(p), w.stream.Send(pieceMessage(&nodepb.SnapshotPiece{Data: slices.Clone(p)}))
}
