package decide

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// DeleteTopics removes topics, each named by its name or by its id.
func (d *Decider) DeleteTopics(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	response := &nodepb.DeleteTopicsResponse{}
	refs := submitted.GetDeleteTopics().GetTopics()
	spelling := func(ref *nodepb.TopicRef) [2]string { return [2]string{ref.GetName(), string(ref.GetId())} }
	spelledTwice := repeated(refs, spelling)
	for _, ref := range refs {
		result := &nodepb.TopicResult{Name: ref.GetName(), Id: ref.GetId()}
		var topic *image.TopicImage
		if spelledTwice[spelling(ref)] {
			result.Error = repeatedTopic(cmp.Or(ref.GetName(), metadatapb.UUIDFrom(ref.GetId()).String()))
		} else if topic, result.Error = d.topicToDelete(img, ref); result.Error == nil {
			result.Name, result.Id = topic.Name(), topic.ID().Bytes()
		}
		response.Results = append(response.Results, result)
	}

	var (
		out     Outcome
		deleted []string
		twice   = repeated(response.Results, (*nodepb.TopicResult).GetName)
	)
	for _, result := range response.Results {
		switch {
		case result.Error != nil:
		case twice[result.Name]:
			result.Error = repeatedTopic(result.Name)
		default:
			out.Records = append(out.Records, &metadatapb.Record{Kind: &metadatapb.Record_RemoveTopic{
				RemoveTopic: &metadatapb.RemoveTopic{Id: result.Id},
			}})
			deleted = append(deleted, result.Name)
		}
	}
	out.Cause = requestCause(submitted, "deleted %s", named("topic", deleted))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_DeleteTopics{DeleteTopics: response}}
	return d.whole(out, false)
}

func (d *Decider) topicToDelete(img *image.MetadataImage, ref *nodepb.TopicRef) (*image.TopicImage, *nodepb.Error) {
	id := metadatapb.UUIDFrom(ref.GetId())
	switch byName := ref.Name != nil; {
	case d.KeepTopics:
		return nil, Errorf(kerr.TopicDeletionDisabled, "the controller has delete.topic.enable=false")
	case byName == !id.IsZero():
		return nil, Errorf(kerr.InvalidRequest, "give either a topic's name or its id")
	case byName:
		if topic := img.Topics().ByName(ref.GetName()); topic != nil {
			return topic, nil
		}
		return nil, unknownTopic(ref.GetName())
	}
	if topic := img.Topics().ByID(id); topic != nil {
		return topic, nil
	}
	return nil, Errorf(kerr.UnknownTopicID, "no topic has id %s", id)
}

func unknownTopic(name string) *nodepb.Error {
	return Errorf(kerr.UnknownTopicOrPartition, "topic %s does not exist", quoted(name))
}

func repeatedTopic(name string) *nodepb.Error {
	return Errorf(kerr.InvalidRequest, "the request names topic %s more than once", quoted(name))
}
