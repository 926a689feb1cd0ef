// Package inspect is the core of the debugger. It gets an image from a live node or a directory,
// and shows it as a tree of paths, always without its secrets.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// messageBytes is the size to aim for in one message of GetImage.
const messageBytes = 512 << 10

// View is one node's image.
type View struct {
	NodeID int32
	Image  *image.MetadataImage
	// Warning, if not nil, says why the image is not all that it should be.
	Warning error
}

// FromDir reads the image in a node's data directory, whether or not the node is running.
func FromDir(dir string) (View, error) {
	identity, err := datadir.ReadIdentity(dir)
	if err != nil {
		return View{}, err
	}
	l := loader.New(loader.Config{})
	err = raftlog.Replay(datadir.MetadataFolder(dir), l)
	view := View{NodeID: identity.NodeID, Image: l.Image()}
	empty := view.Image.Provenance().Position == raftlog.Position{}
	switch {
	case err == nil && empty:
		return View{}, fmt.Errorf("%s holds no metadata; if node %d has a metadata.log.dir or several log.dirs, give that or the first",
			dir, identity.NodeID)
	case errors.Is(err, raftlog.ErrDamaged) && !empty:
		view.Warning = fmt.Errorf("showing the image before the damage: %w", err)
	case errors.Is(err, raftlog.ErrDiverged):
		view.Warning = err
	case err != nil:
		return View{}, err
	}
	return view, nil
}

// FromNode fetches the image that the node at an address has published.
func FromNode(ctx context.Context, address string) (View, error) {
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(transport.MaxRPCBytes)))
	if err != nil {
		return View{}, err
	}
	defer conn.Close()
	stream, err := apipb.NewImageServiceClient(conn).GetImage(ctx, &apipb.GetImageRequest{})
	var first *apipb.GetImageResponse
	if err == nil {
		first, err = stream.Recv()
	}
	if err != nil {
		return View{}, explain(err)
	}

	records := func(yield func(*metadatapb.Record, error) bool) {
		for {
			message, err := stream.Recv()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, err)
				}
				return
			}
			for _, record := range message.Records {
				if !yield(record, nil) {
					return
				}
			}
		}
	}
	l := loader.New(loader.Config{})
	if err := l.Restore(raftlog.Snapshot{Header: first.Header, Records: records}); err != nil {
		return View{}, err
	}
	return View{NodeID: first.NodeId, Image: l.Image()}, nil
}

// ErrNotCaughtUp is wrapped by the error of a node that answers, and has no image to show yet.
var ErrNotCaughtUp = errors.New(`its log says why, and "balsa image --dir" shows what it has on disk`)

func explain(err error) error {
	switch failure := status.Convert(err); {
	case failure.Code() == codes.FailedPrecondition:
		return fmt.Errorf("%s; %w", failure.Message(), ErrNotCaughtUp)
	case strings.Contains(failure.Message(), "server preface"): // gRPC keeps no other sign of it
		return errors.New("what answers there is not a balsa listener")
	default:
		return errors.New(failure.Message())
	}
}

// Register offers a node's published image on its public gRPC server. Until there is one, phase says
// what the node is doing.
func Register(server grpc.ServiceRegistrar, nodeID int32, published func() *image.MetadataImage, phase func() string) {
	apipb.RegisterImageServiceServer(server, imageService{nodeID: nodeID, published: published, phase: phase})
}

type imageService struct {
	apipb.UnimplementedImageServiceServer
	nodeID    int32
	published func() *image.MetadataImage
	phase     func() string
}

func (s imageService) GetImage(_ *apipb.GetImageRequest, stream apipb.ImageService_GetImageServer) error {
	img := s.published()
	if img.Provenance().Position == (raftlog.Position{}) {
		return status.Errorf(codes.FailedPrecondition, "node %d has not caught up yet: it is %s", s.nodeID, s.phase())
	}
	if err := stream.Send(&apipb.GetImageResponse{NodeId: s.nodeID, Header: img.Snapshot().Header}); err != nil {
		return err
	}
	var records []*metadatapb.Record
	size := 0
	flush := func() error {
		message := &apipb.GetImageResponse{Records: slices.Clone(records)}
		records, size = records[:0], 0
		return stream.Send(message)
	}
	for record := range img.Records() {
		redact(record)
		records = append(records, record)
		if size += proto.Size(record); size >= messageBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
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
