package mqtt

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
)

// ownTopics is all the needed topics as of one image. It never changes.
type ownTopics struct {
	image  *image.MetadataImage
	byName map[string]ownTopic
}

type ownTopic struct {
	*image.TopicImage
	maxBytes int
}

// findTopics returns nil if one is missing.
func (s *server) findTopics() *ownTopics {
	img := s.service.Image()
	if known := s.topics.Load(); known != nil && known.image == img {
		return known
	}
	topics := &ownTopics{img, map[string]ownTopic{}}
	resolver := configdef.Resolver{Configs: img.Configs(), NodeID: s.node.ID, Static: s.node.Settings}
	for _, name := range s.needed {
		topic := img.Topics().ByName(name)
		if topic == nil {
			return nil
		}
		topics.byName[name] = ownTopic{topic, resolver.MaxMessageBytes(name)}
	}
	s.topics.Store(topics)
	return topics
}

// haveTopics creates those that are missing.
func (s *server) haveTopics(ctx context.Context, caller protocol.Caller) (*ownTopics, error) {
	if topics := s.findTopics(); topics != nil {
		return topics, nil
	}
	ctx, cancel := context.WithTimeout(ctx, clusterWait)
	defer cancel()
	if err := s.creating.Acquire(ctx, 1); err != nil {
		return nil, errors.New("the topics have yet to be created")
	}
	defer s.creating.Release(1)
	for _, name := range s.needed {
		if err := s.create(ctx, caller, name); err != nil {
			return nil, fmt.Errorf("the topic %s cannot be created: %w", name, err)
		}
	}
	if topics := s.findTopics(); topics != nil {
		return topics, nil
	}
	return nil, errors.New("a topic has been deleted just now")
}

func (s *server) create(ctx context.Context, caller protocol.Caller, name string) error {
	if s.service.Image().Topics().ByName(name) != nil {
		return nil
	}
	reply, err := s.service.CreateOwnTopic(ctx, caller, name)
	for _, result := range reply.GetCreateTopics().GetResults() {
		if refusal := result.GetError(); refusal != nil && refusal.Code != int32(kerr.TopicAlreadyExists.Code) {
			return refusal
		}
	}
	return err
}
