package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

var deleteGroupsAPI = api{
	key: kmsg.DeleteGroups, minVersion: 0, maxVersion: 3, answer: typed(deleteGroups),
	layout: structure(array(stringField)),
}

func deleteGroups(ctx context.Context, c *call, request *kmsg.DeleteGroupsRequest, response *kmsg.DeleteGroupsResponse) error {
	for _, id := range onceEach(request.Groups, func(id string) string { return id }) {
		result := kmsg.DeleteGroupsResponseGroup{Group: id}
		result.ErrorCode, result.ErrorMessage = failureFields(c.withGroups(func(groups coordination.Groups) error { return groups.Delete(ctx, id) }))
		response.Groups = append(response.Groups, result)
	}
	return nil
}
