package decide

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Any user can create tokens, so these bound what all of them take.
const (
	maxTokens     = 100_000
	maxTokenBytes = 4 << 10
	// tokensPerStep is how many that have expired are removed at once.
	tokensPerStep = 10_000
)

// CreateToken issues a delegation token.
func (d *Decider) CreateToken(img *image.MetadataImage, submitted *nodepb.SubmitRequest, now time.Time) Outcome {
	request, issued := submitted.GetCreateToken(), now.Truncate(time.Millisecond)
	token := image.DelegationToken{
		ID: d.NewID().String(), Owner: request.GetOwner(), Requester: submitted.GetCaller().GetPrincipal(), Renewers: request.GetRenewers(),
		Issued: issued, MaxExpires: issued.Add(atMost(request.GetMaxLifetimeMs(), d.TokenLifetime)),
	}
	token.Expires = issued.Add(min(d.TokenPeriod, token.MaxExpires.Sub(issued)))
	bytes := len(token.Owner) + len(token.Requester)
	for _, renewer := range token.Renewers {
		bytes += len(renewer) + 16
	}
	switch {
	case slices.ContainsFunc(append([]string{token.Owner}, token.Renewers...), func(p string) bool { return !strings.HasPrefix(p, "User:") }):
		return refuse(Errorf(kerr.InvalidPrincipalType, "the owner and the renewers must be of the type User"))
	case bytes > maxTokenBytes:
		return refuse(Errorf(kerr.PolicyViolation, "the token's principals take %d bytes, and the most is %d", bytes, maxTokenBytes))
	case img.DelegationTokens().Len() >= maxTokens:
		return refuse(Errorf(kerr.PolicyViolation, "the cluster has %d tokens, which is the most", maxTokens))
	}
	return tokenOutcome(token, token.Record(), requestCause(submitted, "created token %s for %s", token.ID, token.Owner))
}

// atMost takes milliseconds that are not positive for the limit.
func atMost(millis int64, limit time.Duration) time.Duration {
	if millis <= 0 {
		return limit
	}
	return time.Duration(min(millis, limit.Milliseconds())) * time.Millisecond
}

func tokenOutcome(token image.DelegationToken, record *metadatapb.Record, cause *metadatapb.Cause) Outcome {
	reply := &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_Token{Token: token.Record().GetDelegationToken()}}
	return Outcome{Records: []*metadatapb.Record{record}, Cause: cause, Reply: reply}
}

// SetTokenExpiry renews a token or ends it, for its owner or a renewer.
func (d *Decider) SetTokenExpiry(img *image.MetadataImage, submitted *nodepb.SubmitRequest, now time.Time) Outcome {
	request, caller := submitted.GetSetTokenExpiry(), submitted.GetCaller().GetPrincipal()
	token, found := img.DelegationTokens().Get(request.GetId())
	now = now.Truncate(time.Millisecond)
	switch {
	case !found:
		return refuse(Errorf(kerr.DelegationTokenNotFound, "there is no such token"))
	case caller != token.Owner && !slices.Contains(token.Renewers, caller):
		return refuse(Errorf(kerr.DelegationTokenOwnerMismatch, "%s is not the token's owner or renewer", quoted(caller)))
	case request.GetPeriodMs() < 0 && !request.GetRenewal():
		token.Expires = now
		return tokenOutcome(token, removeToken(token), requestCause(submitted, "removed token %s", token.ID))
	case token.Expires.Before(now):
		return refuse(Errorf(kerr.DelegationTokenExpired, "the token expired at %s", token.Expires.Format(time.RFC3339)))
	}
	period := request.GetPeriodMs()
	if request.GetRenewal() {
		period = atMost(period, d.TokenPeriod).Milliseconds()
	}
	token.Expires = now.Add(time.Duration(min(period, token.MaxExpires.Sub(now).Milliseconds())) * time.Millisecond)
	return tokenOutcome(token, token.Record(), requestCause(submitted, "set token %s to expire at %s", token.ID, token.Expires.UTC().Format(time.RFC3339)))
}

func removeToken(token image.DelegationToken) *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_RemoveDelegationToken{RemoveDelegationToken: &metadatapb.RemoveDelegationToken{Id: token.ID}}}
}

// RemoveExpiredTokens takes one step. Such tokens are of no use already, so this only frees their room.
func (d *Decider) RemoveExpiredTokens(img *image.MetadataImage, now time.Time) (out Outcome) {
	var ids []string
	for token := range img.DelegationTokens().All() {
		if token.Expires.Before(now) && len(ids) < tokensPerStep {
			out.Records, ids = append(out.Records, removeToken(token)), append(ids, token.ID)
		}
	}
	out.Cause = nodeCause(metadatapb.CauseKind_CAUSE_KIND_TOKENS_EXPIRED, d.NodeID, "%s expired", named("token", ids))
	return out
}
