package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
)

var consumerGroupDescribeAPI = api{
	key: kmsg.ConsumerGroupDescribe, minVersion: 0, maxVersion: 1, answer: typed(consumerGroupDescribe),
	layout: structure(array(stringField), boolField),
}

func consumerGroupDescribe(ctx context.Context, c *call, request *kmsg.ConsumerGroupDescribeRequest, response *kmsg.ConsumerGroupDescribeResponse) error {
	for _, id := range request.Groups {
		var group kmsg.ConsumerGroupDescribeResponseGroup
		err := c.withNamedGroup(id, func(groups coordination.Groups) (err error) {
			group, err = groups.DescribeConsumer(ctx, id)
			return err
		})
		if err != nil {
			group = kmsg.NewConsumerGroupDescribeResponseGroup()
			group.ErrorCode, group.ErrorMessage = failureFields(err)
		}
		if group.Group = id; request.IncludeAuthorizedOperations && err == nil {
			group.AuthorizedOperations = c.access.Operations(acl.Group(id))
		}
		var bytes int
		for _, member := range group.Members {
			bytes += itemBytes + len(member.MemberID) + len(member.ClientID)
			for _, name := range member.SubscribedTopics {
				bytes += 1 + len(name)
			}
			for _, topic := range slices.Concat(member.Assignment.TopicPartitions, member.TargetAssignment.TopicPartitions) {
				bytes += itemBytes + 8*len(topic.Partitions)
			}
		}
		if err := c.claim.grow(ctx, int64(bytes)); err != nil {
			return err
		}
		response.Groups = append(response.Groups, group)
	}
	return nil
}
