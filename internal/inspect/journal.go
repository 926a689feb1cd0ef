package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/kraft"
	"github.com/balsa/balsa/internal/logpart"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// Journal is one node's history, which is read afresh for each question.
type Journal struct {
	NodeID int32
	// Warn is told of whatever makes an answer less than it should be. It may be nil.
	Warn func(error)

	// read feeds the history from a point or before it.
	read func(ctx context.Context, since Point, feed raftlog.Feed, warn func(error)) error
	// kafka is set if the history is Apache Kafka's.
	kafka *kraft.Folder
}

// JournalInDir opens the history in a node's data directory, or in Kafka's, whether or not the node is running.
// It also takes a backup.
func JournalInDir(dir string) (*Journal, error) {
	if isFile(dir) {
		return backupJournal(dir)
	}
	if folder, err := kraft.Open(dir); err == nil {
		return kafkaJournal(folder), nil
	} else if !errors.Is(err, kraft.ErrNotKafka) {
		return nil, err
	}
	identity, err := datadir.ReadIdentity(dir)
	if err != nil {
		return nil, err
	}
	return &Journal{NodeID: identity.NodeID, read: func(_ context.Context, since Point, feed raftlog.Feed, _ func(error)) error {
		return raftlog.ReplayHistory(datadir.MetadataFolder(dir), since.followsSnapshot, feed)
	}}, nil
}

// JournalOnNode opens the history of the node at an address, which must answer before ctx ends. A later
// reading fails if the node falls silent for longer than patience.
func JournalOnNode(ctx context.Context, address string, patience time.Duration) (*Journal, error) {
	id, err := nodeAt(ctx, address)
	if err != nil {
		return nil, err
	}
	return &Journal{NodeID: id, read: func(ctx context.Context, since Point, feed raftlog.Feed, _ func(error)) error {
		return readRemote(ctx, address, patience, since, feed)
	}}, nil
}

func readRemote(ctx context.Context, address string, patience time.Duration, since Point, feed raftlog.Feed) error {
	conn, err := dial(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("%s has sent nothing for %s", address, patience)) })
	defer silence.Stop()

	request := &apipb.GetHistoryRequest{Since: &apipb.GetHistoryRequest_Offset{Offset: since.offset}}
	if !since.time.IsZero() {
		request.Since = &apipb.GetHistoryRequest_TimeMs{TimeMs: since.time.UnixMilli()}
	}
	stream, err := apipb.NewImageServiceClient(conn).GetHistory(ctx, request)
	if err != nil {
		return explain(err)
	}
	sink := logpart.Sink{
		Snapshot: func(header *metadatapb.SnapshotHeader, records iter.Seq2[*metadatapb.Record, error]) error {
			return feed.Restore(raftlog.Snapshot{Header: header, Records: records})
		},
		Batch: func(at *metadatapb.Position, batch *metadatapb.Batch) error {
			return feed.Commit(raftlog.PositionFrom(at), batch)
		},
	}
	return sink.Receive(func() (*apipb.LogPart, error) {
		silence.Reset(patience)
		defer silence.Stop() // whoever reads the output may take their time
		switch message, err := stream.Recv(); {
		case err == nil || errors.Is(err, io.EOF):
			return message.GetPart(), err
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case status.Code(err) == codes.DataLoss:
			return nil, damagedError(status.Convert(err).Message())
		default:
			return nil, explain(err)
		}
	})
}

// damagedError is a node's account of the damage to its journal.
type damagedError string

func (e damagedError) Error() string { return string(e) }
func (damagedError) Unwrap() error   { return raftlog.ErrDamaged }

func (j *Journal) warn(err error) {
	if j.Warn != nil {
		j.Warn(err)
	}
}

// quiet returns the journal for a second reading, which would only repeat the warnings of the first.
func (j *Journal) quiet() *Journal {
	again := *j
	again.Warn = nil
	return &again
}
