// Package native serves the gRPC services behind balsa's own client: lookups, records and groups.
package native

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// maxWait bounds every wait of a request.
const maxWait = 30 * time.Second

// Config is what the services need of a node.
type Config struct {
	Node    *config.Node
	Service handler.Service
	// Watch returns the published image, and a channel that is closed when there is a newer.
	Watch   func() (*image.MetadataImage, <-chan struct{})
	History func() metadatapb.UUID
	// Caller says who makes a call, and HangUp closes its connection.
	Caller func(context.Context) protocol.Caller
	HangUp func(context.Context)
}

// Server is the three services. Its owner lets calls through only on a broker that is ready.
type Server struct {
	apipb.UnimplementedLookupServiceServer
	apipb.UnimplementedRecordServiceServer
	apipb.UnimplementedGroupServiceServer
	config Config
	// assembling counts the bytes of the batches that are coming in, and waiting the requests that have a goroutine.
	assembling, waiting *semaphore.Weighted
}

// Register adds the services to a gRPC server.
func Register(server grpc.ServiceRegistrar, config Config) *Server {
	s := &Server{config: config, assembling: semaphore.NewWeighted(2 * batch.MaxSize), waiting: semaphore.NewWeighted(maxWaiting)}
	apipb.RegisterLookupServiceServer(server, s)
	apipb.RegisterRecordServiceServer(server, s)
	apipb.RegisterGroupServiceServer(server, s)
	return s
}

func waitOf(ms int32) time.Duration { return min(time.Duration(ms)*time.Millisecond, maxWait) }

func refuse(code *kerr.Error, format string, args ...any) error {
	return nodepb.Errorf(code.Code, format, args...)
}

// refusalOf returns nil for nil.
func refusalOf(err error) *apipb.Refusal {
	if err == nil {
		return nil
	}
	code, message := int32(kerr.UnknownServerError.Code), err.Error()
	if refused, ok := errors.AsType[*nodepb.Error](err); ok {
		code, message = refused.Code, refused.Message
	}
	return &apipb.Refusal{Code: code, Message: strings.ToValidUTF8(message, "?")}
}

// locate finds a partition in the image, though it may not be on this broker.
func (s *Server) locate(caller protocol.Caller, op acl.Operation, key *apipb.ReplicaKey) (*image.TopicImage, records.Partition, error) {
	var id records.Partition
	if size := len(key.GetTopicId()); size != len(id.Topic) {
		return nil, id, refuse(kerr.InvalidRequest, "a topic id has %d bytes, and must have 16", size)
	}
	id = records.Partition{Topic: metadatapb.UUIDFrom(key.TopicId), Index: key.Partition}
	switch topic := s.config.Service.Image().Topics().ByID(id.Topic); {
	case topic == nil:
		return nil, id, refuse(kerr.UnknownTopicID, "no topic has that id")
	case !s.config.Service.Access(caller).May(op, acl.Topic(topic.Name())):
		return nil, id, refuse(kerr.TopicAuthorizationFailed, "%.200s lacks the right to %s on the topic", caller.Principal, op)
	case id.Index < 0 || id.Index >= topic.PartitionCount():
		return nil, id, refuse(kerr.UnknownTopicOrPartition, "the topic has no partition %d", id.Index)
	default:
		return topic, id, nil
	}
}

func (s *Server) replicas(caller protocol.Caller) records.Replicas {
	replicas, _ := s.config.Service.Replicas(caller)
	return replicas
}

// spend counts a use against a quota, and returns how long the caller must now wait.
func (s *Server) spend(caller protocol.Caller, key string, amount float64) time.Duration {
	if account := s.config.Service.Quota(caller, key); account.Limited() {
		return s.config.Service.Spend(account, amount)
	}
	return 0
}

// throttle counts some bytes, and the work on a request, and waits for as long as the caller is over either quota.
func (s *Server) throttle(ctx context.Context, caller protocol.Caller, key string, bytes int, work time.Duration) error {
	if wait := max(s.spend(caller, key, float64(bytes)), s.spend(caller, quota.RequestTime, 100*work.Seconds())); wait > 0 {
		return notify.Sleep(ctx, wait, nil)
	}
	return nil
}
