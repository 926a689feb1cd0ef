package native

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Lookup implements [apipb.LookupServiceServer].
func (s *Server) Lookup(ctx context.Context, request *apipb.LookupRequest) (*apipb.LookupResponse, error) {
	caller, names := s.config.Caller(ctx), slices.Compact(slices.Sorted(slices.Values(request.Topics)))
	due := time.NewTimer(waitOf(request.WaitMs))
	defer due.Stop()
	var seen *image.MetadataImage
	for {
		img, changed := s.config.Watch()
		if seen == nil || mayDiffer(seen, img, names) {
			if response := s.describe(img, caller, names); response.Version != request.KnownVersion {
				return s.stamp(response, img), nil
			}
		}
		seen = img
		select {
		case <-changed:
		case <-due.C:
			return s.stamp(&apipb.LookupResponse{Version: request.KnownVersion}, img), nil
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

// mayDiffer spares a waiting lookup the work for changes to other topics. What is untouched is shared between images.
func mayDiffer(a, b *image.MetadataImage, names []string) bool {
	return a.Cluster() != b.Cluster() || a.ACLs() != b.ACLs() ||
		slices.ContainsFunc(names, func(name string) bool { return a.Topics().ByName(name) != b.Topics().ByName(name) })
}

func (s *Server) describe(img *image.MetadataImage, caller protocol.Caller, names []string) *apipb.LookupResponse {
	response, access := new(apipb.LookupResponse), s.config.Service.Access(caller)
	for b := range img.Cluster().Brokers() {
		if address := addressOf(b, caller); address != nil {
			response.Brokers = append(response.Brokers, address)
		}
	}
	for _, name := range names {
		described := &apipb.TopicLeaders{Name: name}
		if err := access.Check(acl.Describe, acl.Topic(name)); err != nil {
			described.Refusal = refusalOf(err)
		} else if topic := img.Topics().ByName(name); topic == nil {
			described.Refusal = refusalOf(refuse(kerr.UnknownTopicOrPartition, "there is no such topic"))
		} else {
			id := topic.ID()
			described.Id = id[:]
			for _, p := range topic.Partitions() {
				described.Leaders = append(described.Leaders, p.Leader)
			}
		}
		response.Topics = append(response.Topics, described)
	}
	encoded, _ := proto.Marshal(response) // a name that cannot be encoded fails the response too
	response.Version = strconv.FormatUint(xxhash.Sum64(encoded), 36)
	return response
}

// addressOf returns nil for a broker that the caller cannot use.
func addressOf(b image.Broker, caller protocol.Caller) *apipb.BrokerAddress {
	if endpoint, found := b.Endpoint(caller.Listener); found && !b.Fenced {
		return &apipb.BrokerAddress{Id: b.ID, Address: endpoint.Address()}
	}
	return nil
}

func (s *Server) stamp(response *apipb.LookupResponse, img *image.MetadataImage) *apipb.LookupResponse {
	history, at := s.config.History(), img.Provenance().Position
	response.HistoryId, response.Position = history[:], &metadatapb.Position{Generation: at.Generation, Offset: at.Offset}
	return response
}
