package kafka

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/sasl"
)

var (
	createTokenAPI = api{
		key: kmsg.CreateDelegationToken, minVersion: 1, maxVersion: 3, answer: typed(createToken),
		layout: structure(since(3, nullableStringField), since(3, nullableStringField), array(principalLayout), int64Field), // owner, renewers, lifetime
	}
	renewTokenAPI = api{
		key: kmsg.RenewDelegationToken, minVersion: 1, maxVersion: 2, answer: typed(renewToken), layout: structure(bytesField, int64Field),
	}
	expireTokenAPI = api{
		key: kmsg.ExpireDelegationToken, minVersion: 1, maxVersion: 2, answer: typed(expireToken), layout: structure(bytesField, int64Field),
	}
	describeTokensAPI = api{
		key: kmsg.DescribeDelegationToken, minVersion: 1, maxVersion: 3, answer: typed(describeTokens), layout: structure(nullableArray(principalLayout)),
	}

	principalLayout = structure(stringField, stringField)
)

// noTime is what a refusal has for a token's times.
const noTime = -1

func splitPrincipal(principal string) (kind, name string) {
	kind, name, _ = strings.Cut(principal, ":")
	return kind, name
}

func createToken(ctx context.Context, c *call, request *kmsg.CreateDelegationTokenRequest, response *kmsg.CreateDelegationTokenResponse) error {
	create := &nodepb.CreateTokenRequest{Owner: c.caller.Principal, MaxLifetimeMs: request.MaxLifetimeMillis}
	if name := *cmp.Or(request.OwnerPrincipalName, new("")); name != "" {
		create.Owner = *cmp.Or(request.OwnerPrincipalType, new("")) + ":" + name
	}
	for _, renewer := range request.Renewers {
		create.Renewers = append(create.Renewers, renewer.PrincipalType+":"+renewer.PrincipalName)
	}
	response.PrincipalType, response.PrincipalName = splitPrincipal(create.Owner)
	response.TokenRequesterPrincipalType, response.TokenRequesterPrincipalName = splitPrincipal(c.caller.Principal)
	response.IssueTimestamp, response.ExpiryTimestamp, response.MaxTimestamp, response.HMAC = noTime, noTime, noTime, []byte{}

	reply, failure := c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreateToken{CreateToken: create}})
	if response.ErrorCode, _ = errorFields(failure); failure == nil {
		token := reply.GetToken()
		response.IssueTimestamp, response.ExpiryTimestamp, response.MaxTimestamp = token.GetIssueTimeMs(), token.GetExpiryTimeMs(), token.GetMaxTimeMs()
		response.TokenID, response.HMAC = token.GetId(), sasl.TokenHMAC(c.node.Security.TokenSecret, token.GetId())
	}
	return nil
}

func renewToken(ctx context.Context, c *call, request *kmsg.RenewDelegationTokenRequest, response *kmsg.RenewDelegationTokenResponse) error {
	response.ExpiryTimestamp, response.ErrorCode = c.setTokenExpiry(ctx, request.HMAC, request.RenewTimeMillis, true)
	return nil
}

func expireToken(ctx context.Context, c *call, request *kmsg.ExpireDelegationTokenRequest, response *kmsg.ExpireDelegationTokenResponse) error {
	response.ExpiryTimestamp, response.ErrorCode = c.setTokenExpiry(ctx, request.HMAC, request.ExpiryPeriodMillis, false)
	return nil
}

func (c *call) setTokenExpiry(ctx context.Context, hmac []byte, periodMs int64, renewal bool) (expiry int64, code int16) {
	reply, failure := c.submit(ctx, noTimeout, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_SetTokenExpiry{
		SetTokenExpiry: &nodepb.SetTokenExpiryRequest{Id: c.service.TokenID(hmac), PeriodMs: periodMs, Renewal: renewal},
	}})
	if code, _ = errorFields(failure); code == kerr.DelegationTokenRequestNotAllowed.Code {
		return noTime, code
	}
	return reply.GetToken().GetExpiryTimeMs(), code
}

func describeTokens(ctx context.Context, c *call, request *kmsg.DescribeDelegationTokenRequest, response *kmsg.DescribeDelegationTokenResponse) error {
	tokens, err := c.service.Tokens(c.caller)
	response.ErrorCode = codeOf(err)
	asked := map[string]bool{}
	for _, owner := range request.Owners {
		asked[owner.PrincipalType+":"+owner.PrincipalName] = true
	}
	for _, token := range tokens {
		if request.Owners != nil && !asked[token.Owner] && !asked[token.Requester] && !slices.ContainsFunc(token.Renewers, func(r string) bool { return asked[r] }) {
			continue
		}
		if err := c.claim.growAtMostAll(ctx, itemBytes*int64(1+len(token.Renewers))); err != nil {
			return err
		}
		detail := kmsg.DescribeDelegationTokenResponseTokenDetail{
			IssueTimestamp: token.Issued.UnixMilli(), ExpiryTimestamp: token.Expires.UnixMilli(), MaxTimestamp: token.MaxExpires.UnixMilli(),
			TokenID: token.ID, HMAC: sasl.TokenHMAC(c.node.Security.TokenSecret, token.ID),
		}
		detail.PrincipalType, detail.PrincipalName = splitPrincipal(token.Owner)
		detail.TokenRequesterPrincipalType, detail.TokenRequesterPrincipalName = splitPrincipal(token.Requester)
		for _, renewer := range token.Renewers {
			kind, name := splitPrincipal(renewer)
			detail.Renewers = append(detail.Renewers, kmsg.DescribeDelegationTokenResponseTokenDetailRenewer{PrincipalType: kind, PrincipalName: name})
		}
		response.TokenDetails = append(response.TokenDetails, detail)
	}
	return nil
}
