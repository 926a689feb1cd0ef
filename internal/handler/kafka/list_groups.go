package kafka

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var listGroupsAPI = api{
	key: kmsg.ListGroups, minVersion: 0, maxVersion: 5, answer: typed(listGroups),
	layout: structure(since(4, array(stringField)), since(5, array(stringField))), // states, types
}

func listGroups(ctx context.Context, c *call, request *kmsg.ListGroupsRequest, response *kmsg.ListGroupsResponse) error {
	groups, isBroker := c.service.Groups(c.caller)
	if !isBroker {
		return nil
	}
	listed, err := groups.List(ctx)
	if response.ErrorCode = codeOf(err); err != nil {
		return nil
	}
	states, types := anyCase(request.StatesFilter), anyCase(request.TypesFilter)
	response.Groups = slices.DeleteFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool { return !states(g.GroupState) || !types(g.GroupType) })
	return c.claim.growAtMostAll(ctx, itemBytes*int64(len(response.Groups)))
}

// anyCase returns a test for the words of a filter. An empty one lets all pass.
func anyCase(filter []string) func(string) bool {
	words := map[string]bool{}
	for _, word := range filter {
		words[strings.ToLower(strings.TrimSpace(word))] = true
	}
	return func(word string) bool { return len(words) == 0 || words[strings.ToLower(word)] }
}
