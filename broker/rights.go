package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/sift"
	"github.com/balsa/balsa/proto/metadatapb"
)

// mayAsk checks the right that a request to the controller needs as a whole. A kind that is not listed is refused.
func (s service) mayAsk(caller protocol.Caller, access acl.Access, request *nodepb.SubmitRequest) error {
	switch kind := request.Kind.(type) {
	case *nodepb.SubmitRequest_CreateTopics, *nodepb.SubmitRequest_DeleteTopics, *nodepb.SubmitRequest_CreatePartitions,
		*nodepb.SubmitRequest_AlterConfigs:
		return nil // see judgeItems
	case *nodepb.SubmitRequest_ElectLeaders, *nodepb.SubmitRequest_Reassign, *nodepb.SubmitRequest_UpdateFeatures,
		*nodepb.SubmitRequest_UnregisterBroker, *nodepb.SubmitRequest_UnregisterController, *nodepb.SubmitRequest_ChangeQuorum,
		*nodepb.SubmitRequest_CreateAcls, *nodepb.SubmitRequest_DeleteAcls, *nodepb.SubmitRequest_AlterCredentials:
		return access.Check(acl.Alter, acl.Cluster)
	case *nodepb.SubmitRequest_AlterQuotas:
		return access.Check(acl.AlterConfigs, acl.Cluster)
	case *nodepb.SubmitRequest_CreateToken:
		if owner := kind.CreateToken.GetOwner(); owner != caller.Principal && mayHaveTokens(caller) == nil {
			if err := access.Check(acl.CreateTokens, acl.Resource{Kind: acl.KindUser, Name: owner}); err != nil {
				return err
			}
		}
		return s.mayUseTokens(caller)
	case *nodepb.SubmitRequest_SetTokenExpiry:
		return s.mayUseTokens(caller) // and the controller knows whose it is
	}
	return nodepb.Errorf(kerr.ClusterAuthorizationFailed.Code, "only a node may ask that of the controller")
}

// judgeItems refuses the topics and resources of a request that the caller has no right to.
func judgeItems(access acl.Access, topics *image.TopicsImage) sift.Judge {
	failed := func(refusal *nodepb.Error) *nodepb.TopicResult {
		if refusal == nil {
			return nil
		}
		return &nodepb.TopicResult{Error: refusal}
	}
	return sift.Judge{
		Create: func(t *nodepb.NewTopic) *nodepb.TopicResult {
			return failed(handler.CreationRefusal(access, t.GetName()))
		},
		Grow: func(t *nodepb.NewPartitions) *nodepb.TopicResult {
			return failed(access.Refusal(acl.Alter, acl.Topic(t.GetName())))
		},
		Delete: func(ref *nodepb.TopicRef) *nodepb.TopicResult { return judgeDeletion(access, topics, ref) },
		Configure: func(r *nodepb.ResourceChange) *nodepb.ResourceResult {
			resource := image.ConfigResource{Type: image.ResourceType(r.GetResourceType()), Name: r.GetResourceName()}
			if refusal := access.Refusal(acl.AlterConfigs, acl.Configured(resource)); refusal != nil {
				return &nodepb.ResourceResult{Error: refusal}
			}
			return nil
		},
	}
}

// judgeDeletion tells a topic's name, and whether it exists, only to a caller that may describe it.
func judgeDeletion(access acl.Access, topics *image.TopicsImage, ref *nodepb.TopicRef) *nodepb.TopicResult {
	if access.May(acl.Delete, acl.Cluster) {
		return nil
	}
	name := ref.GetName()
	if ref.Name == nil {
		topic := topics.ByID(metadatapb.UUIDFrom(ref.GetId()))
		if topic == nil { // the controller may know it by now, and would not check
			return &nodepb.TopicResult{Error: nodepb.Errorf(kerr.UnknownTopicID.Code, "no topic has that id")}
		}
		name = topic.Name()
	}
	switch refusal := access.Refusal(acl.Delete, acl.Topic(name)); {
	case refusal == nil:
		return nil
	case !access.May(acl.Describe, acl.Topic(name)):
		return &nodepb.TopicResult{Error: nodepb.Errorf(kerr.TopicAuthorizationFailed.Code, "the caller may not describe or delete that topic")}
	case topics.ByName(name) == nil:
		return &nodepb.TopicResult{Error: nodepb.Errorf(kerr.UnknownTopicOrPartition.Code, "there is no such topic")}
	default:
		return &nodepb.TopicResult{Name: name, Error: refusal}
	}
}
