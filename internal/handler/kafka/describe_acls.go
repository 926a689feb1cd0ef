package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var describeACLsAPI = api{
	key: kmsg.DescribeACLs, minVersion: 1, maxVersion: 3, answer: typed(describeACLs),
	layout: structure(
		int8Field, nullableStringField, int8Field, // the resource's type, name and kind of pattern
		nullableStringField, nullableStringField, int8Field, int8Field, // principal, host, operation, permission
	),
}

// describeACLs answers as a Kafka with no authorizer does. Admin UIs learn from that to hide their
// pages of ACLs, and kafka-python needs to see this API before it leaves a topic's size to the broker.
func describeACLs(_ context.Context, _ *call, request *kmsg.DescribeACLsRequest, response *kmsg.DescribeACLsResponse) error {
	if request.ResourceType == kmsg.ACLResourceTypeUnknown || request.ResourcePatternType == kmsg.ACLResourcePatternTypeUnknown ||
		request.Operation == kmsg.ACLOperationUnknown || request.PermissionType == kmsg.ACLPermissionTypeUnknown {
		return badFrame(malformed, "a part of its filter is UNKNOWN")
	}
	response.ErrorCode, response.ErrorMessage = errorFields(refusal(kerr.SecurityDisabled, "there is no authorizer: everyone may do everything"))
	return nil
}
