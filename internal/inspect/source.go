// Package inspect is the core of the debugger. It gets an image from a live node or a directory,
// as it is now or was at any point of the kept history, and shows it as a tree of paths. It tells what
// changed, when and why. It never shows a secret.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/kraft"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// View is one node's image.
type View struct {
	NodeID int32
	// History is zero for Apache Kafka's, and for an earlier point.
	History metadatapb.UUID
	Image   *image.MetadataImage
	// Redacted is set if it has come from a running node, which leaves the secrets out.
	Redacted bool
	// Warning, if not nil, says why the image is not all that it should be. It may be several errors, joined.
	Warning error
}

// FromDir reads the image in a node's data directory, or in Kafka's, whether or not the node is running. It also takes
// a backup.
func FromDir(dir string) (View, error) {
	if isFile(dir) {
		return FromBackup(dir)
	}
	if folder, err := kraft.Open(dir); err == nil {
		return fromKafka(folder)
	} else if !errors.Is(err, kraft.ErrNotKafka) {
		return View{}, err
	}
	identity, err := datadir.ReadIdentity(dir)
	if err != nil {
		return View{}, err
	}
	l := loader.New(loader.Config{})
	err = raftlog.Replay(datadir.MetadataFolder(dir), l)
	view := View{NodeID: identity.NodeID, History: identity.History, Image: l.Image()}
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

func dial(ctx context.Context, address string) (*grpc.ClientConn, error) {
	return transport.DialPublic(ctx, address, grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(transport.MaxRPCBytes)))
}

// openImage asks for a node's image, and returns the message that says whose it is and the stream of
// its records.
func openImage(ctx context.Context, conn *grpc.ClientConn) (*apipb.GetImageResponse, apipb.ImageService_GetImageClient, error) {
	stream, err := apipb.NewImageServiceClient(conn).GetImage(ctx, &apipb.GetImageRequest{})
	if err != nil {
		return nil, nil, explain(err)
	}
	first, err := stream.Recv()
	if err != nil {
		return nil, nil, explain(err)
	}
	return first, stream, nil
}

// FromNode fetches the image that the node at an address has published.
func FromNode(ctx context.Context, address string) (View, error) {
	conn, err := dial(ctx, address)
	if err != nil {
		return View{}, err
	}
	defer conn.Close()
	first, stream, err := openImage(ctx, conn)
	if err != nil {
		return View{}, err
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
	return View{NodeID: first.NodeId, History: metadatapb.UUIDFrom(first.HistoryId), Image: l.Image(), Redacted: true}, nil
}

// ErrNotCaughtUp is wrapped by the error of a node that answers, and has no image to show yet.
var ErrNotCaughtUp = errors.New(`its log says why, and "balsa image --dir" shows what it has on disk`)

// ErrRefused is wrapped by the error of a node that answers, and does not let the caller in.
var ErrRefused = errors.New("the node refused")

func explain(err error) error {
	switch failure := status.Convert(err); {
	case failure.Code() == codes.FailedPrecondition:
		return fmt.Errorf("%s; %w", failure.Message(), ErrNotCaughtUp)
	case failure.Code() == codes.Unauthenticated || failure.Code() == codes.PermissionDenied:
		return fmt.Errorf("%w: %s; --command-config says whom to connect as", ErrRefused, failure.Message())
	case strings.Contains(failure.Message(), "server preface"): // gRPC keeps no other sign of it
		return errors.New("what answers there is not a balsa listener")
	default:
		return errors.New(failure.Message())
	}
}
