package inspect

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const (
	// messageBytes is the size to aim for in one message of a snapshot's records.
	messageBytes = 512 << 10
	// maxHistoryReaders bounds the disk time and the memory that a node spends on its history.
	maxHistoryReaders = 4
	// maxFollowers bounds what each commit costs a node.
	maxFollowers = 64
)

// Node is what the service shows.
type Node struct {
	ID int32
	// Dir is the data directory that holds its metadata.
	Dir       string
	Published func() *image.MetadataImage
	History   func() metadatapb.UUID
	// Phase says what the node is doing, until it has published an image.
	Phase func() string
	Tail  func(ctx context.Context, after raftlog.Position, feed raftlog.Feed, stand func(*apipb.Standing) error) error
}

// Register offers a node's image and its history on its public gRPC server.
func Register(server grpc.ServiceRegistrar, node Node) {
	apipb.RegisterImageServiceServer(server, imageService{node: node, readers: make(seats, maxHistoryReaders), followers: make(seats, maxFollowers)})
}

type imageService struct {
	apipb.UnimplementedImageServiceServer
	node               Node
	readers, followers seats
}

// caughtUp returns the published image, if there is one.
func (s imageService) caughtUp() (*image.MetadataImage, error) {
	img := s.node.Published()
	if img.Provenance().Position == (raftlog.Position{}) {
		return nil, status.Errorf(codes.FailedPrecondition, "node %d has not caught up yet: it is %s", s.node.ID, s.node.Phase())
	}
	return img, nil
}

func (s imageService) GetImage(_ *apipb.GetImageRequest, stream apipb.ImageService_GetImageServer) error {
	img, err := s.caughtUp()
	if err != nil {
		return err
	}
	snapshot := img.Snapshot()
	if err := stream.Send(&apipb.GetImageResponse{NodeId: s.node.ID, HistoryId: s.node.History().Bytes(), Header: snapshot.Header}); err != nil {
		return err
	}
	return inMessages(snapshot.Records, func(records []*metadatapb.Record, _ bool) error {
		return stream.Send(&apipb.GetImageResponse{Records: records})
	})
}

func (s imageService) GetHistory(request *apipb.GetHistoryRequest, stream apipb.ImageService_GetHistoryServer) error {
	if _, err := s.caughtUp(); err != nil {
		return err
	}
	if !s.readers.take() {
		return status.Errorf(codes.ResourceExhausted, "node %d is sending its history to %d others; try again, or ask another node",
			s.node.ID, maxHistoryReaders)
	}
	defer s.readers.free()
	since := Point{offset: request.GetOffset()}
	if _, byTime := request.GetSince().(*apipb.GetHistoryRequest_TimeMs); byTime {
		since.time = time.UnixMilli(request.GetTimeMs())
	}
	err := raftlog.ReplayHistory(datadir.MetadataFolder(s.node.Dir), since.followsSnapshot, partSender(func(part *apipb.LogPart) error {
		return s.readers.send(stream, &apipb.GetHistoryResponse{Part: part})
	}))
	if errors.Is(err, raftlog.ErrDamaged) {
		return status.Error(codes.DataLoss, err.Error())
	}
	return err
}

func (s imageService) Follow(request *apipb.FollowRequest, stream apipb.ImageService_FollowServer) error {
	if _, err := s.caughtUp(); err != nil {
		return err
	}
	if !s.followers.take() {
		return status.Errorf(codes.ResourceExhausted, "node %d has %d followers already; ask another node", s.node.ID, maxFollowers)
	}
	defer s.followers.free()
	parts := partSender(func(part *apipb.LogPart) error {
		return s.followers.send(stream, &apipb.FollowResponse{Kind: &apipb.FollowResponse_Part{Part: part}})
	})
	return s.node.Tail(stream.Context(), raftlog.PositionFrom(request.GetAfter()), parts, func(standing *apipb.Standing) error {
		return s.followers.send(stream, &apipb.FollowResponse{Kind: &apipb.FollowResponse_Standing{Standing: standing}})
	})
}

// partSender is a [raftlog.Feed] that sends what it is fed, without the secrets.
type partSender func(*apipb.LogPart) error

func (send partSender) Restore(snapshot raftlog.Snapshot) error {
	if err := send(&apipb.LogPart{Kind: &apipb.LogPart_Snapshot{Snapshot: snapshot.Header}}); err != nil {
		return err
	}
	return inMessages(snapshot.Records, func(records []*metadatapb.Record, last bool) error {
		return send(&apipb.LogPart{Kind: &apipb.LogPart_Records{Records: &apipb.SnapshotRecords{Records: records, Last: last}}})
	})
}

func (send partSender) Commit(at raftlog.Position, batch *metadatapb.Batch) error {
	for _, operation := range batch.GetOperations() {
		for _, record := range operation.GetRecords() {
			redact(record)
		}
	}
	return send(&apipb.LogPart{Kind: &apipb.LogPart_Batch{Batch: &apipb.CommittedBatch{Position: at.Proto(), Batch: batch}}})
}

// inMessages sends records, without their secrets, in groups of a good size.
func inMessages(records iter.Seq2[*metadatapb.Record, error], send func(group []*metadatapb.Record, last bool) error) error {
	var group []*metadatapb.Record
	size := 0
	for record, err := range records {
		if err != nil {
			return err
		}
		redact(record)
		group = append(group, record)
		if size += proto.Size(record); size >= messageBytes {
			if err := send(group, false); err != nil {
				return err
			}
			group, size = nil, 0
		}
	}
	return send(group, true)
}

// redact takes the secrets out of a record. The fingerprint stays, as it never counted them.
func redact(record *metadatapb.Record) {
	if config := record.GetConfig(); len(config.GetSecretId()) > 0 && config.Value != nil {
		config.Value = new("")
	}
	if credential := record.GetScramCredential(); credential != nil {
		credential.Salt, credential.StoredKey, credential.ServerKey = nil, nil, nil
	}
}
