package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

// pageSize is how many partitions are in one request. It is the most that [apipb.ReplicaServiceClient] takes.
const pageSize = 1000

// survey asks brokers about their replicas. It needs no controller.
type survey struct {
	img     *image.MetadataImage
	timeout time.Duration
	links   map[int32]*link
}

// link is the way to one broker. After a failure it is not tried again, so that a silent broker is waited for once.
type link struct {
	conn    *grpc.ClientConn
	failure error
}

func newSurvey(img *image.MetadataImage, timeout time.Duration) *survey {
	return &survey{img: img, timeout: min(timeout, dialTimeout), links: map[int32]*link{}}
}

// run visits the partitions in order.
func (s *survey) run(ctx context.Context, partitions iter.Seq[placed], visit func(partitionStatus)) {
	var page []partitionStatus
	finish := func() {
		s.fill(ctx, page)
		for _, p := range page {
			visit(p.completed(s.img))
		}
		page = page[:0]
	}
	for p := range partitions {
		described := partitionStatus{Topic: p.topic.Name(), Partition: p.index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, placed: p}
		for id := range p.Replicas.All() {
			described.Replicas = append(described.Replicas, replicaStatus{Broker: id, Role: roleOf(p.Partition, id)})
		}
		if page = append(page, described); len(page) == pageSize {
			finish()
		}
	}
	finish()
	for _, l := range s.links {
		if l.conn != nil {
			_ = l.conn.Close()
		}
	}
}

func (s *survey) fill(ctx context.Context, page []partitionStatus) {
	keys, replicas := map[int32][]*apipb.ReplicaKey{}, map[int32][]*replicaStatus{}
	for _, p := range page {
		key := &apipb.ReplicaKey{TopicId: p.placed.topic.ID().Bytes(), Partition: p.Partition}
		for i, r := range p.Replicas {
			keys[r.Broker], replicas[r.Broker] = append(keys[r.Broker], key), append(replicas[r.Broker], &p.Replicas[i])
		}
	}
	var calls errgroup.Group
	calls.SetLimit(maxDials)
	for id := range keys {
		l := cmp.Or(s.links[id], new(link))
		s.links[id] = l
		calls.Go(func() error {
			var answers []*apipb.ReplicaStatus
			if l.failure == nil {
				answers, l.failure = s.ask(ctx, id, l, keys[id])
			}
			for i, r := range replicas[id] {
				if r.Unreachable = l.failure != nil; r.Unreachable {
					continue
				}
				if a := answers[i]; a.Found {
					r.Log, r.Trouble = &logStatus{a.StartOffset, a.HighWatermark, a.EndOffset, a.LastEpoch, a.SizeBytes}, a.Trouble
				} else {
					r.Trouble = "its broker does not know of it"
				}
			}
			return nil
		})
	}
	_ = calls.Wait() // none returns an error
}

// ask finds, at its first call, an endpoint of the broker that can be reached from here.
func (s *survey) ask(ctx context.Context, id int32, l *link, keys []*apipb.ReplicaKey) ([]*apipb.ReplicaStatus, error) {
	call := func(conn *grpc.ClientConn) ([]*apipb.ReplicaStatus, error) {
		ctx, cancel := context.WithTimeout(ctx, s.timeout)
		defer cancel()
		response, err := apipb.NewReplicaServiceClient(conn).GetReplicas(ctx, &apipb.GetReplicasRequest{Replicas: keys})
		switch {
		case err != nil && ctx.Err() != nil:
			return nil, fmt.Errorf("no reply within %s", s.timeout)
		case err != nil:
			// Before the cause of a failed dial, gRPC has three layers of its own.
			message := status.Convert(err).Message()
			if _, cause, found := strings.Cut(message, "Error while dialing: "); found {
				message = strings.TrimSuffix(cause, `"`)
			}
			return nil, errors.New(message)
		case response.NodeId != id:
			return nil, fmt.Errorf("node %d answers at its address", response.NodeId)
		case len(response.Replicas) != len(keys):
			return nil, fmt.Errorf("it sent %d results, where %d were due", len(response.Replicas), len(keys))
		}
		return response.Replicas, nil
	}
	if l.conn != nil {
		return call(l.conn)
	}
	var first error
	b, _ := s.img.Cluster().Broker(id)
	for _, endpoint := range b.Endpoints {
		conn, err := transport.DialPublic(ctx, endpoint.Address())
		if err != nil {
			return nil, err
		}
		answers, err := call(conn)
		if err == nil {
			l.conn = conn
			return answers, nil
		}
		_ = conn.Close()
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, errors.New("it is not registered"))
}
