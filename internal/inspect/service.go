package inspect

import (
	"errors"
	"iter"
	"time"

	"golang.org/x/sync/semaphore"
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
)

// Node is what the service shows.
type Node struct {
	ID int32
	// Dir is the data directory that holds its metadata.
	Dir       string
	Published func() *image.MetadataImage
	// Phase says what the node is doing, until it has published an image.
	Phase func() string
}

// Register offers a node's image and its history on its public gRPC server.
func Register(server grpc.ServiceRegistrar, node Node) {
	apipb.RegisterImageServiceServer(server, imageService{node: node, readers: semaphore.NewWeighted(maxHistoryReaders)})
}

type imageService struct {
	apipb.UnimplementedImageServiceServer
	node    Node
	readers *semaphore.Weighted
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
	if err := stream.Send(&apipb.GetImageResponse{NodeId: s.node.ID, Header: snapshot.Header}); err != nil {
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
	if !s.readers.TryAcquire(1) {
		return status.Errorf(codes.ResourceExhausted, "node %d is sending its history to %d others; try again, or ask another node",
			s.node.ID, maxHistoryReaders)
	}
	defer s.readers.Release(1)
	if err := stream.Send(&apipb.GetHistoryResponse{Part: &apipb.GetHistoryResponse_NodeId{NodeId: s.node.ID}}); err != nil {
		return err
	}
	since := Point{offset: request.GetOffset()}
	if _, byTime := request.GetSince().(*apipb.GetHistoryRequest_TimeMs); byTime {
		since.time = time.UnixMilli(request.GetTimeMs())
	}
	err := raftlog.ReplayHistory(datadir.MetadataFolder(s.node.Dir), since.followsSnapshot, historySender{stream})
	if errors.Is(err, raftlog.ErrDamaged) {
		return status.Error(codes.DataLoss, err.Error())
	}
	return err
}

// historySender implements [raftlog.Feed].
type historySender struct {
	stream apipb.ImageService_GetHistoryServer
}

func (h historySender) Restore(snapshot raftlog.Snapshot) error {
	if err := h.stream.Send(&apipb.GetHistoryResponse{Part: &apipb.GetHistoryResponse_Snapshot{Snapshot: snapshot.Header}}); err != nil {
		return err
	}
	return inMessages(snapshot.Records, func(records []*metadatapb.Record, last bool) error {
		return h.stream.Send(&apipb.GetHistoryResponse{
			Part: &apipb.GetHistoryResponse_Records{Records: &apipb.SnapshotRecords{Records: records, Last: last}},
		})
	})
}

func (h historySender) Commit(at raftlog.Position, batch *metadatapb.Batch) error {
	for _, operation := range batch.GetOperations() {
		for _, record := range operation.GetRecords() {
			redact(record)
		}
	}
	return h.stream.Send(&apipb.GetHistoryResponse{
		Part: &apipb.GetHistoryResponse_Batch{Batch: &apipb.CommittedBatch{Position: at.Proto(), Batch: batch}},
	})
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
