package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

var leaveGroupAPI = api{
	key: kmsg.LeaveGroup, minVersion: 0, maxVersion: 5, answer: typed(leaveGroup),
	layout: structure(
		stringField, versions(0, 2, stringField),
		since(3, array(structure(stringField, nullableStringField, since(5, nullableStringField)))), // member, instance, reason
	),
}

func leaveGroup(ctx context.Context, c *call, request *kmsg.LeaveGroupRequest, response *kmsg.LeaveGroupResponse) error {
	var members []coordination.Member
	if request.Version < 3 {
		members = append(members, coordination.Member{ID: request.MemberID})
	}
	for _, member := range request.Members {
		members = append(members, coordination.Member{ID: member.MemberID, InstanceID: member.InstanceID})
	}
	var codes []int16
	if response.ErrorCode = codeOf(c.withNamedGroup(request.Group, func(groups coordination.Groups) (err error) {
		codes, err = groups.Leave(ctx, request.Group, members)
		return err
	})); response.ErrorCode != 0 {
		return nil
	}
	for i, member := range members {
		response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{MemberID: member.ID, InstanceID: member.InstanceID, ErrorCode: codes[i]})
	}
	if request.Version < 3 {
		response.ErrorCode = codes[0]
	}
	return nil
}
