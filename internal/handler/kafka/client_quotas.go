package kafka

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
)

var (
	describeQuotasAPI = api{
		key: kmsg.DescribeClientQuotas, minVersion: 0, maxVersion: 1, answer: typed(describeQuotas),
		layout: structure(array(structure(stringField, int8Field, nullableStringField)), boolField), // type, kind of match, name; strict
	}
	alterQuotasAPI = api{
		key: kmsg.AlterClientQuotas, minVersion: 0, maxVersion: 1, answer: typed(alterQuotas),
		layout: structure(
			array(structure(array(structure(stringField, nullableStringField)), array(structure(stringField, int64Field, boolField)))), // entity, changes
			boolField, // validate only
		),
	}
)

// entityTypes names the parts of an entity, in the order of partsOf.
var entityTypes = [...]string{"user", "client-id", "ip"}

func partsOf(e image.QuotaEntity) [len(entityTypes)]image.QuotaName {
	return [...]image.QuotaName{e.User, e.ClientID, e.IP}
}

// quotaFilter has a component for each part that is asked about.
type quotaFilter [len(entityTypes)]*kmsg.DescribeClientQuotasRequestComponent

func quotaFilterOf(components []kmsg.DescribeClientQuotasRequestComponent) (filter quotaFilter, _ *nodepb.Error) {
	for _, component := range components {
		switch part := slices.Index(entityTypes[:], component.EntityType); {
		case component.EntityType == "":
			return filter, refusal(kerr.InvalidRequest, "a type of entity is empty")
		case part < 0:
			return filter, refusal(kerr.UnsupportedVersion, "%.100q is no type of entity: want user, client-id or ip", component.EntityType)
		case filter[part] != nil:
			return filter, refusal(kerr.InvalidRequest, "the filter names %s more than once", component.EntityType)
		case component.MatchType < kmsg.QuotasMatchTypeExact || component.MatchType > kmsg.QuotasMatchTypeAny:
			return filter, refusal(kerr.InvalidRequest, "%d is no type of match", component.MatchType)
		case (component.MatchType == kmsg.QuotasMatchTypeExact) != (component.Match != nil):
			return filter, refusal(kerr.InvalidRequest, "an exact match needs a name, and the others take none")
		default:
			filter[part] = &component
		}
	}
	if filter[2] != nil && (filter[0] != nil || filter[1] != nil) {
		return filter, refusal(kerr.InvalidRequest, "no entity has an IP address together with a user or a client id")
	}
	return filter, nil
}

func (f quotaFilter) picks(entity image.QuotaEntity, strict bool) bool {
	for i, part := range partsOf(entity) {
		switch wanted := f[i]; {
		case wanted == nil && part.Present && strict, wanted != nil && !part.Present:
			return false
		case wanted == nil:
		case wanted.MatchType == kmsg.QuotasMatchTypeDefault && part.Name != "",
			wanted.MatchType == kmsg.QuotasMatchTypeExact && (part.Name == "" || part.Name != *wanted.Match):
			return false
		}
	}
	return true
}

func describeQuotas(ctx context.Context, c *call, request *kmsg.DescribeClientQuotasRequest, response *kmsg.DescribeClientQuotasResponse) error {
	filter, invalid := quotaFilterOf(request.Components)
	if response.ErrorCode, response.ErrorMessage = errorFields(cmp.Or(c.access.Refusal(acl.DescribeConfigs, acl.Cluster), invalid)); response.ErrorCode != 0 {
		return nil
	}
	response.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	var last image.QuotaEntity
	for quota := range c.service.Image().ClientQuotas().All() {
		if !filter.picks(quota.Entity, request.Strict) {
			continue
		}
		if quota.Entity != last {
			if err := c.claim.growAtMostAll(ctx, int64(itemBytes+len(quota.Entity.User.Name)+len(quota.Entity.ClientID.Name))); err != nil {
				return err
			}
			last, response.Entries = quota.Entity, append(response.Entries, quotaEntry(quota.Entity))
		}
		entry := &response.Entries[len(response.Entries)-1]
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: quota.Key, Value: quota.Value})
	}
	return nil
}

func quotaEntry(entity image.QuotaEntity) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for i, part := range partsOf(entity) {
		described := kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityTypes[i]}
		if part.Name != "" {
			described.Name = &part.Name
		}
		if part.Present {
			entry.Entity = append(entry.Entity, described)
		}
	}
	return entry
}

func alterQuotas(ctx context.Context, c *call, request *kmsg.AlterClientQuotasRequest, response *kmsg.AlterClientQuotasResponse) error {
	alter, forbidden := &nodepb.AlterQuotasRequest{ValidateOnly: request.ValidateOnly}, c.access.Refusal(acl.AlterConfigs, acl.Cluster)
	response.Entries = make([]kmsg.AlterClientQuotasResponseEntry, len(request.Entries))
	var passed []*kmsg.AlterClientQuotasResponseEntry
	for i, entry := range request.Entries {
		result := &response.Entries[i]
		for _, part := range entry.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		change, invalid := quotaChange(entry)
		if result.ErrorCode, result.ErrorMessage = errorFields(cmp.Or(forbidden, invalid)); result.ErrorCode == 0 {
			alter.Entities, passed = append(alter.Entities, change), append(passed, result)
		}
	}
	if len(passed) == 0 {
		return nil
	}
	reply, failure := c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AlterQuotas{AlterQuotas: alter}})
	for i, result := range perItem(len(passed), reply.GetItems().GetResults(), failure, failedItem) {
		passed[i].ErrorCode, passed[i].ErrorMessage = errorFields(result.GetError())
	}
	return nil
}

func quotaChange(entry kmsg.AlterClientQuotasRequestEntry) (*nodepb.QuotaChange, *nodepb.Error) {
	var names [len(entityTypes)]*string
	for _, part := range entry.Entity {
		switch i := slices.Index(entityTypes[:], part.Type); {
		case i < 0 || names[i] != nil:
			return nil, refusal(kerr.InvalidRequest, "an entity has each of user, client-id and ip at most once, and nothing else")
		case part.Name != nil && *part.Name == "":
			return nil, refusal(kerr.InvalidRequest, "the name of the %s is empty; null stands for the default", part.Type)
		default:
			names[i] = cmp.Or(part.Name, new(""))
		}
	}
	change := &nodepb.QuotaChange{Entity: &metadatapb.QuotaEntity{User: names[0], ClientId: names[1], Ip: names[2]}}
	for _, op := range entry.Ops {
		value := &nodepb.QuotaValue{Key: op.Key}
		if !op.Remove {
			value.Value = &op.Value
		}
		change.Values = append(change.Values, value)
	}
	return change, nil
}
