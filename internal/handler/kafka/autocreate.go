package kafka

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
)

// maxWishes bounds the topics that wait to be created. A client whose wish is dropped asks again.
const maxWishes = 1000

// wishList holds the topics that clients have asked for in Metadata requests. They are created in the
// background, so that such a request never waits for the controller.
type wishList struct {
	added notify.Bell

	mu sync.Mutex
	// wishes has who first asked for each topic, until the controller has answered.
	wishes map[string]protocol.Caller
}

func newWishList() *wishList {
	return &wishList{added: notify.NewBell(), wishes: map[string]protocol.Caller{}}
}

func (l *wishList) add(topic string, caller protocol.Caller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, wished := l.wishes[topic]; !wished && len(l.wishes) < maxWishes {
		l.wishes[topic] = caller
		l.added.Ring()
	}
}

// byCaller returns the wishes, which stay on the list until they are removed.
func (l *wishList) byCaller() map[protocol.Caller][]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	topics := map[protocol.Caller][]string{}
	for topic, caller := range l.wishes {
		topics[caller] = append(topics[caller], topic)
	}
	return topics
}

func (l *wishList) remove(topics []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, topic := range topics {
		delete(l.wishes, topic)
	}
}

// createWished runs until ctx ends.
func (s *server) createWished(ctx context.Context) {
	for {
		select {
		case <-s.wishes.added:
		case <-ctx.Done():
			return
		}
		for caller, topics := range s.wishes.byCaller() {
			slices.Sort(topics)
			(&call{server: s, caller: caller}).createWithDefaults(ctx, topics)
			s.wishes.remove(topics)
		}
	}
}

func (c *call) createWithDefaults(ctx context.Context, topics []string) {
	create := &nodepb.CreateTopicsRequest{}
	for _, name := range topics {
		topic := newTopic(kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}, c.node)
		if topicname.Coordinated(name) {
			topic = coordination.NewTopic(name, c.node, c.service.Image().Cluster())
		}
		create.Topics = append(create.Topics, topic)
	}
	reply, failure := c.submit(ctx, noTimeout, &nodepb.SubmitRequest{MayThrottle: true, Kind: &nodepb.SubmitRequest_CreateTopics{CreateTopics: create}})
	for i, result := range perItem(len(topics), reply.GetCreateTopics().GetResults(), failure, failedTopic) {
		if refused := result.GetError(); refused != nil && refused.Code != int32(kerr.TopicAlreadyExists.Code) && ctx.Err() == nil {
			c.logger.Log(ctx, c.warnings.Level(), "cannot create a topic that a client asked for",
				"topic", topics[i], "client", c.caller.Address, "error", refused)
		}
	}
}
