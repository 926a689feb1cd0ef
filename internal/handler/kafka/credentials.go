package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/security/sasl"
)

var (
	describeCredentialsAPI = api{
		key: kmsg.DescribeUserSCRAMCredentials, minVersion: 0, maxVersion: 0, answer: typed(describeCredentials),
		layout: structure(nullableArray(structure(stringField))),
	}
	alterCredentialsAPI = api{
		key: kmsg.AlterUserSCRAMCredentials, minVersion: 0, maxVersion: 0, answer: typed(alterCredentials),
		layout: structure(
			array(structure(stringField, int8Field)),                                     // user, mechanism
			array(structure(stringField, int8Field, int32Field, bytesField, bytesField)), // and iterations, salt, salted password
		),
	}
)

func describeCredentials(
	ctx context.Context, c *call, request *kmsg.DescribeUserSCRAMCredentialsRequest, response *kmsg.DescribeUserSCRAMCredentialsResponse,
) error {
	stored, failure := c.service.Image().SCRAM(), c.access.Refusal(acl.Describe, acl.Cluster)
	response.ErrorCode, response.ErrorMessage = errorFields(failure)
	var users []string
	times := map[string]int{}
	for _, user := range request.Users {
		users = append(users, user.Name)
		times[user.Name]++
	}
	if len(users) == 0 && failure == nil {
		for credential := range stored.All() {
			users = append(users, credential.User)
		}
		if err := c.claim.growAtMostAll(ctx, itemBytes*int64(len(users))); err != nil {
			return err
		}
	}
	for _, user := range onceEach(users, func(user string) string { return user }) {
		result, refused := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user}, failure
		if refused == nil && times[user] > 1 {
			refused = refusal(kerr.DuplicateResource, "the request names the user more than once")
		}
		for _, hash := range [...]sasl.Hash{sasl.SHA256, sasl.SHA512} {
			if credential, found := stored.Get(user, int32(hash)); found && refused == nil {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(hash), Iterations: credential.Iterations})
			}
		}
		if refused == nil && len(result.CredentialInfos) == 0 {
			refused = refusal(kerr.ResourceNotFound, "the user has no credential")
		}
		result.ErrorCode, result.ErrorMessage = errorFields(refused)
		response.Results = append(response.Results, result)
	}
	return nil
}

// alterCredentials passes on only what is stored, which does not suffice to log in.
func alterCredentials(
	ctx context.Context, c *call, request *kmsg.AlterUserSCRAMCredentialsRequest, response *kmsg.AlterUserSCRAMCredentialsResponse,
) error {
	alter, byUser := new(nodepb.AlterCredentialsRequest), map[string]*nodepb.UserChange{}
	changeOf := func(user string) *nodepb.UserChange {
		if byUser[user] == nil {
			byUser[user] = &nodepb.UserChange{User: user}
			alter.Users = append(alter.Users, byUser[user])
		}
		return byUser[user]
	}
	for _, deletion := range request.Deletions {
		change := changeOf(deletion.Name)
		change.RemoveMechanisms = append(change.RemoveMechanisms, int32(deletion.Mechanism))
	}
	for _, u := range request.Upsertions {
		change, credential := changeOf(u.Name), sasl.Hash(u.Mechanism).Credential("", u.SaltedPassword, u.Salt, u.Iterations)
		if len(u.SaltedPassword) == 0 { // which would let anybody in
			credential.StoredKey = nil
		}
		change.Set = append(change.Set, credential.Record().GetScramCredential())
	}
	reply, failure := c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AlterCredentials{AlterCredentials: alter}})
	for i, result := range perItem(len(alter.Users), reply.GetItems().GetResults(), failure, failedItem) {
		code, message := errorFields(result.GetError())
		response.Results = append(response.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: alter.Users[i].User, ErrorCode: code, ErrorMessage: message})
	}
	return nil
}
