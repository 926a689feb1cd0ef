package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
)

var (
	describeACLsAPI = api{key: kmsg.DescribeACLs, minVersion: 1, maxVersion: 3, answer: typed(describeACLs), layout: aclLayout(nullableStringField)}
	createACLsAPI   = api{
		key: kmsg.CreateACLs, minVersion: 1, maxVersion: 3, answer: typed(createACLs), layout: structure(array(aclLayout(stringField))),
	}
	deleteACLsAPI = api{
		key: kmsg.DeleteACLs, minVersion: 1, maxVersion: 3, answer: typed(deleteACLs), layout: structure(array(aclLayout(nullableStringField))),
	}
)

// aclLayout is the resource's type, name and kind of pattern, and then the principal, host, operation and permission.
func aclLayout(text field) field {
	return structure(int8Field, text, int8Field, text, text, int8Field, int8Field)
}

// mayUseRules also answers as a Kafka with no authorizer does. Admin UIs learn from that to hide their pages of ACLs.
func (c *call) mayUseRules(op acl.Operation) *nodepb.Error {
	if !c.node.Security.Policy.Enforce {
		return refusal(kerr.SecurityDisabled, "authorizer.class.name is not set on node %d, so everyone may do everything", c.node.ID)
	}
	return c.access.Refusal(op, acl.Cluster)
}

func aclFilter(f kmsg.DeleteACLsRequestFilter) (*nodepb.AclFilter, error) {
	filter := &nodepb.AclFilter{
		ResourceType: int32(f.ResourceType), ResourceName: f.ResourceName, PatternType: int32(f.ResourcePatternType),
		Principal: f.Principal, Host: f.Host, Operation: int32(f.Operation), Permission: int32(f.PermissionType),
	}
	return filter, checkKnown(filter.ResourceType, filter.PatternType, filter.Operation, filter.Permission)
}

func checkKnown(resourceType, patternType, operation, permission int32) error {
	if resourceType == 0 || patternType == 0 || operation == 0 || permission == 0 {
		return badFrame(malformed, "a part of a rule or a filter is UNKNOWN")
	}
	return nil
}

func describeACLs(ctx context.Context, c *call, request *kmsg.DescribeACLsRequest, response *kmsg.DescribeACLsResponse) error {
	filter, err := aclFilter(kmsg.DeleteACLsRequestFilter{
		ResourceType: request.ResourceType, ResourceName: request.ResourceName, ResourcePatternType: request.ResourcePatternType,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, PermissionType: request.PermissionType,
	})
	if err != nil {
		return err
	}
	if response.ErrorCode, response.ErrorMessage = errorFields(c.mayUseRules(acl.Describe)); response.ErrorCode != 0 {
		return nil
	}
	var last *kmsg.DescribeACLsResponseResource
	for rule := range acl.Find(c.service.Image().ACLs(), filter, new(int)) {
		if err := c.claim.growAtMostAll(ctx, int64(partitionBytes+len(rule.ResourceName)+len(rule.Principal)+len(rule.Host))); err != nil {
			return err
		}
		kind, pattern := kmsg.ACLResourceType(rule.ResourceType), kmsg.ACLResourcePatternType(rule.PatternType)
		if last == nil || last.ResourceType != kind || last.ResourcePatternType != pattern || last.ResourceName != rule.ResourceName {
			response.Resources = append(response.Resources,
				kmsg.DescribeACLsResponseResource{ResourceType: kind, ResourceName: rule.ResourceName, ResourcePatternType: pattern})
			last = &response.Resources[len(response.Resources)-1]
		}
		last.ACLs = append(last.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: rule.Principal, Host: rule.Host, Operation: kmsg.ACLOperation(rule.Operation), PermissionType: kmsg.ACLPermissionType(rule.Permission),
		})
	}
	return nil
}

func createACLs(ctx context.Context, c *call, request *kmsg.CreateACLsRequest, response *kmsg.CreateACLsResponse) error {
	create := new(nodepb.CreateAclsRequest)
	for _, r := range request.Creations {
		rule := &metadatapb.Acl{
			ResourceType: int32(r.ResourceType), ResourceName: r.ResourceName, PatternType: int32(r.ResourcePatternType),
			Principal: r.Principal, Host: r.Host, Operation: int32(r.Operation), Permission: int32(r.PermissionType),
		}
		if err := checkKnown(rule.ResourceType, rule.PatternType, rule.Operation, rule.Permission); err != nil {
			return err
		}
		create.Rules = append(create.Rules, rule)
	}
	var reply *nodepb.SubmitResponse
	failure := c.mayUseRules(acl.Alter)
	if failure == nil {
		reply, failure = c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreateAcls{CreateAcls: create}})
	}
	for _, result := range perItem(len(create.Rules), reply.GetItems().GetResults(), failure, failedItem) {
		code, message := errorFields(result.GetError())
		response.Results = append(response.Results, kmsg.CreateACLsResponseResult{ErrorCode: code, ErrorMessage: message})
	}
	return nil
}

func deleteACLs(ctx context.Context, c *call, request *kmsg.DeleteACLsRequest, response *kmsg.DeleteACLsResponse) error {
	remove := new(nodepb.DeleteAclsRequest)
	for _, f := range request.Filters {
		filter, err := aclFilter(f)
		if err != nil {
			return err
		}
		remove.Filters = append(remove.Filters, filter)
	}
	var reply *nodepb.SubmitResponse
	failure := c.mayUseRules(acl.Alter)
	if failure == nil {
		reply, failure = c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_DeleteAcls{DeleteAcls: remove}})
	}
	failed := func(failure *nodepb.Error) *nodepb.DeletedAcls { return &nodepb.DeletedAcls{Error: failure} }
	for _, deleted := range perItem(len(remove.Filters), reply.GetDeleteAcls().GetResults(), failure, failed) {
		var result kmsg.DeleteACLsResponseResult
		result.ErrorCode, result.ErrorMessage = errorFields(deleted.GetError())
		for _, r := range deleted.GetRules() {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: kmsg.ACLResourceType(r.ResourceType), ResourceName: r.ResourceName, ResourcePatternType: kmsg.ACLResourcePatternType(r.PatternType),
				Principal: r.Principal, Host: r.Host, Operation: kmsg.ACLOperation(r.Operation), PermissionType: kmsg.ACLPermissionType(r.Permission),
			})
		}
		response.Results = append(response.Results, result)
	}
	return nil
}
