package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

var findCoordinatorAPI = api{
	key: kmsg.FindCoordinator, minVersion: 0, maxVersion: 6, answer: typed(findCoordinator),
	layout: structure(versions(0, 3, stringField), since(1, int8Field), since(4, array(stringField))),
}

// creationWaitMillis is how long the first client waits for a coordinator's topic, before it is told to ask again.
const creationWaitMillis = 5000

// coordinatorTopics is by the type of a key.
var coordinatorTopics = map[int8]string{0: topicname.Offsets, 1: topicname.Transactions}

func findCoordinator(ctx context.Context, c *call, request *kmsg.FindCoordinatorRequest, response *kmsg.FindCoordinatorResponse) error {
	keys := request.CoordinatorKeys
	if request.Version < 4 {
		keys = []string{request.CoordinatorKey}
	}
	name, known := coordinatorTopics[request.CoordinatorType]
	forbidden := func(key string) *nodepb.Error {
		if name == topicname.Transactions {
			return c.access.Refusal(acl.Describe, acl.TransactionalID(key))
		}
		return c.access.Refusal(acl.Describe, acl.Group(key))
	}
	unavailable := refusal(kerr.CoordinatorNotAvailable, "the coordinator's partition of %s has no leader that this listener can name", name)
	if !known {
		unavailable = refusal(kerr.InvalidRequest, "balsa has no coordinators of type %d", request.CoordinatorType)
	} else if c.service.Image().Topics().ByName(name) == nil && slices.ContainsFunc(keys, func(key string) bool { return forbidden(key) == nil }) {
		if refused := c.createInternal(ctx, name); refused != nil {
			unavailable = refusal(kerr.CoordinatorNotAvailable, "%s cannot be created: %s", name, refused.GetMessage())
		}
	}
	img := c.service.Image()
	topic, brokers := img.Topics().ByName(name), c.brokers(img)
	for _, key := range keys {
		found, leader := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}, coordination.Leader(key, topic)
		if refused := forbidden(key); refused != nil {
			found.ErrorCode, found.ErrorMessage = errorFields(refused)
		} else if i := slices.IndexFunc(brokers, func(b brokerView) bool { return b.id == leader && !b.fenced }); i >= 0 {
			found.NodeID, found.Host, found.Port = leader, brokers[i].endpoint.Host, brokers[i].endpoint.Port
		} else {
			found.ErrorCode, found.ErrorMessage = errorFields(unavailable)
		}
		response.Coordinators = append(response.Coordinators, found)
		response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
		response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
	}
	return nil
}

// createInternal creates a coordinator's topic. All who ask meanwhile share the attempt.
func (c *call) createInternal(ctx context.Context, name string) *nodepb.Error {
	outcome, _, _ := c.creating.Do(name, func() (any, error) {
		reply, failure := c.await(ctx, creationWaitMillis, func(ctx context.Context) (*nodepb.SubmitResponse, error) {
			return c.service.CreateOwnTopic(ctx, c.caller, name)
		})
		refused := perItem(1, reply.GetCreateTopics().GetResults(), failure, failedTopic)[0].GetError()
		if refused != nil && refused.GetCode() != int32(kerr.TopicAlreadyExists.Code) {
			c.logger.Log(ctx, c.warnings.Level(), "cannot create a coordinator's topic", "topic", name, "error", refused)
		}
		return refused, nil
	})
	return outcome.(*nodepb.Error)
}
