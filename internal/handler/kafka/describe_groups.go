package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
)

var describeGroupsAPI = api{
	key: kmsg.DescribeGroups, minVersion: 0, maxVersion: 6, answer: typed(describeGroups),
	layout: structure(array(stringField), since(3, boolField)),
}

func describeGroups(ctx context.Context, c *call, request *kmsg.DescribeGroupsRequest, response *kmsg.DescribeGroupsResponse) error {
	for _, id := range request.Groups {
		var group kmsg.DescribeGroupsResponseGroup
		err := c.withGroups(func(groups coordination.Groups) (err error) {
			group, err = groups.DescribeClassic(ctx, id)
			return err
		})
		if err != nil {
			group = kmsg.NewDescribeGroupsResponseGroup()
			group.ErrorCode, group.ErrorMessage = failureFields(err)
		}
		if group.Group = id; group.ErrorCode == kerr.GroupIDNotFound.Code {
			if group.State = "Dead"; request.Version < 6 {
				group.ErrorCode = 0
			}
		}
		if request.IncludeAuthorizedOperations && group.ErrorCode == 0 {
			group.AuthorizedOperations = c.access.Operations(acl.Group(id))
		}
		var bytes int
		for _, member := range group.Members {
			bytes += itemBytes + len(member.MemberID) + len(member.ClientID) + len(member.ProtocolMetadata) + len(member.MemberAssignment)
		}
		if err := c.claim.grow(ctx, int64(bytes)); err != nil {
			return err
		}
		response.Groups = append(response.Groups, group)
	}
	return nil
}
