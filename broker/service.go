package broker

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/sealed"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/internal/wiring/brokerwiring"
	"github.com/balsa/balsa/proto/metadatapb"
)

// maxCallerBytes bounds each of a client's names for itself, which every cause stores.
const maxCallerBytes = 256

// service is what handlers call.
type service struct {
	sealed.Mark
	config brokerwiring.Config
	broker *broker // nil on a node that has none
	policy acl.Policy
	// meter is nil where there are no quotas, and courier on a node that is only a controller.
	meter         *quota.Meter
	courier       *courier
	tokens        *tokenIndex
	loginWarnings *notify.Warnings
}

var _ handler.RelayService = service{}

func (s service) Image() *image.MetadataImage { return s.config.Cache.Image() }

func (s service) Watch() (*image.MetadataImage, <-chan struct{}) { return s.config.Cache.Watch() }

func (s service) LogLevel() *slog.LevelVar { return s.config.Settings.LogLevel() }

func (s service) Access(caller protocol.Caller) acl.Access {
	return s.accessAsOf(s.Image(), caller)
}

func (s service) accessAsOf(img *image.MetadataImage, caller protocol.Caller) acl.Access {
	return s.policy.For(img, cmp.Or(caller.Principal, protocol.Anonymous), caller.Address)
}

func (s service) Quota(caller protocol.Caller, key string) quota.Account {
	if s.meter == nil {
		return quota.Account{}
	}
	return quota.ForClient(s.Image().ClientQuotas(), key, caller.Principal, caller.ClientID)
}

func (s service) Spend(account quota.Account, amount float64) time.Duration {
	return s.meter.Spend(account, amount)
}

func (s service) Submit(ctx context.Context, caller protocol.Caller, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
	access := s.Access(caller)
	if err := s.mayAsk(caller, access, request); err != nil {
		return nil, err
	}
	if access.Unbounded() {
		return s.forward(ctx, caller, request)
	}
	sifted := judgeItems(access, s.Image().Topics()).Sift(request)
	if sifted.Futile {
		return sifted.Complete(new(nodepb.SubmitResponse)), nil
	}
	response, err := s.forward(ctx, caller, sifted.Request)
	if err != nil {
		return nil, err
	}
	return sifted.Complete(response), nil
}

func (s service) CreateOwnTopic(ctx context.Context, caller protocol.Caller, name string) (*nodepb.SubmitResponse, error) {
	node := s.config.Node
	topic := &nodepb.NewTopic{Name: name, Partitions: cmp.Or(node.NumPartitions, -1), ReplicationFactor: cmp.Or(node.ReplicationFactor, -1)}
	if topicname.Coordinated(name) {
		topic = coordination.NewTopic(name, node, s.Image().Cluster())
	}
	create := &nodepb.CreateTopicsRequest{Topics: []*nodepb.NewTopic{topic}}
	return s.forward(ctx, caller, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreateTopics{CreateTopics: create}})
}

// forward leaves the principal whole, since the controller compares it.
func (s service) forward(ctx context.Context, caller protocol.Caller, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
	clip := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxCallerBytes)], "?") }
	return s.config.Controller.Forward(ctx, &metadatapb.Caller{
		Principal: strings.ToValidUTF8(caller.Principal, "?"), Address: clip(caller.Address), ClientId: clip(caller.ClientID),
	}, request)
}

func (s service) DescribeQuorum(ctx context.Context, caller protocol.Caller) (*nodepb.DescribeQuorumResponse, error) {
	if err := s.Access(caller).Check(acl.Describe, acl.Cluster); err != nil {
		return nil, err
	}
	return s.config.Controller.DescribeQuorum(ctx)
}

func (s service) Replicas(caller protocol.Caller) (records.Replicas, bool) {
	switch {
	case s.broker == nil:
		return nil, false
	case s.policy.Unbounded(caller.Principal):
		return s.broker.replicas, true
	}
	return &guardedReplicas{inner: s.broker.replicas, service: s, caller: caller}, true
}

func (s service) Groups(caller protocol.Caller) (coordination.Groups, bool) {
	if s.broker == nil {
		return nil, false
	}
	return guardedGroups{s.broker.coordinators.Groups, s.Access(caller)}, true
}

func (s service) Transactions(caller protocol.Caller) (coordination.Transactions, bool) {
	if s.broker == nil {
		return nil, false
	}
	return guardedTransactions{s.broker.coordinators.Transactions, s.Access(caller)}, true
}

func (s service) Logs() records.Logs { return s.broker.logs }

func (s service) Sessions() coordination.Sessions { return s.broker.coordinators.Sessions }

func (s service) NewProducerID(ctx context.Context, caller protocol.Caller) (int64, error) {
	if err := handler.CheckIdempotence(s.Access(caller)); err != nil {
		return -1, err
	}
	if s.broker == nil {
		return -1, nodepb.Errorf(kerr.NotCoordinator.Code, "node %d is no broker", s.config.Node.ID)
	}
	return s.broker.producerIDs.next(ctx)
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

	access := s.Access(caller)
	add := func(topic *image.TopicImage) {
		if topic != nil && access.May(acl.Describe, acl.Topic(topic.Name())) {
			metadata.Topics = append(metadata.Topics, describeTopic(topic))
		}
	}
	if len(topics) == 0 {
		for topic := range img.Topics().All() {
			add(topic)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		add(img.Topics().ByName(name))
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
func (s service) LeaderEvents(ctx context.Context, caller protocol.Caller) iter.Seq[protocol.LeaderEvent] {
	return func(yield func(protocol.LeaderEvent) bool) {
		for seen, hadAccess := image.Empty(), (acl.Access{}); ; {
			img, changed := s.config.Cache.Watch()
			access := s.accessAsOf(img, caller)
			if !leaderChanges(topicView{seen.Topics(), hadAccess}, topicView{img.Topics(), access}, yield) {
				return
			}
			seen, hadAccess = img, access
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// topicView is the topics as a caller sees them.
type topicView struct {
	*image.TopicsImage
	access acl.Access
}

func (v topicView) shows(topic *image.TopicImage) bool {
	return topic != nil && v.access.May(acl.Describe, acl.Topic(topic.Name()))
}

// leaderChanges takes a topic that comes into view for a new one, and one that leaves it for a deleted one.
func leaderChanges(old, next topicView, yield func(protocol.LeaderEvent) bool) bool {
	event := func(topic *image.TopicImage, index int32, p image.Partition) protocol.LeaderEvent {
		return protocol.LeaderEvent{Topic: topic.Name(), TopicID: topic.ID(), Partition: index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
	}
	for topic := range old.All() {
		if !old.shows(topic) || next.shows(next.ByID(topic.ID())) {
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
		if !next.shows(topic) {
			continue
		} else if !old.shows(before) {
			before = nil
		}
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
