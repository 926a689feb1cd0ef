package broker

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/proto/nodepb"
)

// maxCallerBytes bounds each of a client's names for itself, which every cause stores.
const maxCallerBytes = 256

// service is what handlers call.
type service struct {
	config Config
}

var _ handler.Service = service{}

func (s service) Image() *image.MetadataImage { return s.config.Cache.Image() }

func (s service) LogLevel() *slog.LevelVar { return s.config.Settings.LogLevel() }

func (s service) Submit(ctx context.Context, caller protocol.Caller, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
	clip := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxCallerBytes)], "?") }
	return s.config.Controller.Forward(ctx, &metadatapb.Caller{
		Principal: clip(caller.Principal), Address: clip(caller.Address), ClientId: clip(caller.ClientID),
	}, request)
}

func (s service) DescribeQuorum(ctx context.Context, _ protocol.Caller) (*nodepb.DescribeQuorumResponse, error) {
	return s.config.Controller.DescribeQuorum(ctx)
}

func (s service) Replicas(protocol.Caller) (records.Replicas, bool) {
	if s.config.Broker == nil {
		return nil, false
	}
	return s.config.Broker.replicas, true
}

func (s service) Groups(protocol.Caller) (coordination.Groups, bool) {
	if s.config.Broker == nil {
		return nil, false
	}
	return s.config.Broker.coordinators.Groups, true
}

func (s service) Transactions(protocol.Caller) (coordination.Transactions, bool) {
	if s.config.Broker == nil {
		return nil, false
	}
	return s.config.Broker.coordinators.Transactions, true
}

func (s service) NewProducerID(ctx context.Context, _ protocol.Caller) (int64, error) {
	if s.config.Broker == nil {
		return -1, nodepb.Errorf(kerr.NotCoordinator.Code, "node %d is no broker", s.config.Node.ID)
	}
	return s.config.Broker.producerIDs.next(ctx)
}

func (s service) Metadata(_ context.Context, caller protocol.Caller, topics ...string) (protocol.Metadata, error) {
	img := s.Image()
	metadata := protocol.Metadata{ClusterID: img.Cluster().Identity().ID}
	for b := range img.Cluster().Brokers() {
		if b.Fenced {
			continue
		}
		described := protocol.Broker{ID: b.ID, Rack: b.Rack, Protocols: map[string]string{}}
		if endpoint, found := b.Endpoint(caller.Listener); found {
			described.Address = endpoint.Address()
		}
		for _, p := range b.Protocols {
			described.Protocols[p.Name] = p.Data
		}
		metadata.Brokers = append(metadata.Brokers, described)
	}

	if len(topics) == 0 {
		for topic := range img.Topics().All() {
			metadata.Topics = append(metadata.Topics, describeTopic(topic))
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		if topic := img.Topics().ByName(name); topic != nil {
			metadata.Topics = append(metadata.Topics, describeTopic(topic))
		}
	}
	return metadata, nil
}

func describeTopic(topic *image.TopicImage) protocol.Topic {
	described := protocol.Topic{Name: topic.Name(), ID: topic.ID()}
	for _, p := range topic.Partitions() {
		described.Partitions = append(described.Partitions, protocol.Partition{
			Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas.Slice(), ISR: p.ISR.Slice(),
		})
	}
	return described
}

// LeaderEvents compares the image that the reader last saw with the newest, so a slow reader costs
// one old image and no queue.
func (s service) LeaderEvents(ctx context.Context, _ protocol.Caller) iter.Seq[protocol.LeaderEvent] {
	return func(yield func(protocol.LeaderEvent) bool) {
		for seen := image.Empty(); ; {
			img, changed := s.config.Cache.Watch()
			if !leaderChanges(seen.Topics(), img.Topics(), yield) {
				return
			}
			seen = img
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

func leaderChanges(old, next *image.TopicsImage, yield func(protocol.LeaderEvent) bool) bool {
	event := func(topic *image.TopicImage, index int32, p image.Partition) protocol.LeaderEvent {
		return protocol.LeaderEvent{Topic: topic.Name(), TopicID: topic.ID(), Partition: index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
	}
	for topic := range old.All() {
		if next.ByID(topic.ID()) != nil {
			continue
		}
		for index, p := range topic.Partitions() {
			deleted := event(topic, index, p)
			if deleted.Leader, deleted.Deleted = image.NoLeader, true; !yield(deleted) {
				return false
			}
		}
	}
	for topic := range next.All() {
		before := old.ByID(topic.ID())
		for index, p := range topic.ChangedSince(before) {
			if before != nil {
				if was, existed := before.Partition(index); existed && was.LeaderEpoch == p.LeaderEpoch {
					continue
				}
			}
			if !yield(event(topic, index, p)) {
				return false
			}
		}
	}
	return true
}
