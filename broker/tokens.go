package broker

import (
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/loader"
)

// tokenIndex is the publisher that finds a delegation token by its HMAC, which is in no image.
type tokenIndex struct {
	secret string
	// ids is by a hash of the HMAC, so that the time of a search tells nothing of one.
	ids sync.Map
}

func (*tokenIndex) Name() string { return "tokens" }

func (t *tokenIndex) OnMetadataUpdate(d *delta.MetadataDelta, _ *image.MetadataImage, _ loader.Manifest) error {
	for _, change := range d.DelegationTokens() {
		if change.New != nil {
			t.ids.Store(sha256.Sum256(sasl.TokenHMAC(t.secret, change.New.ID)), change.New.ID)
		} else {
			t.ids.Delete(sha256.Sum256(sasl.TokenHMAC(t.secret, change.Old.ID)))
		}
	}
	return nil
}

// mayHaveTokens keeps a token from being used to make it last, or to get others.
func mayHaveTokens(caller protocol.Caller) error {
	if caller.Principal == protocol.Anonymous || caller.Delegated {
		return nodepb.Errorf(kerr.DelegationTokenRequestNotAllowed.Code, "tokens are only for a client that has logged in, and not with a token")
	}
	return nil
}

func (s service) mayUseTokens(caller protocol.Caller) error {
	err := mayHaveTokens(caller)
	if err == nil && s.tokens.secret == "" {
		return nodepb.Errorf(kerr.DelegationTokenAuthDisabled.Code, "delegation.token.secret.key is not set on node %d", s.config.Node.ID)
	}
	return err
}

func (s service) TokenID(hmac []byte) string {
	id, _ := s.tokens.ids.Load(sha256.Sum256(hmac))
	text, _ := id.(string)
	return text
}

func (s service) Tokens(caller protocol.Caller) (tokens []image.DelegationToken, _ error) {
	if err := s.mayUseTokens(caller); err != nil {
		return nil, err
	}
	access, who := s.Access(caller), caller.Principal
	for token := range s.Image().DelegationTokens().All() {
		// Without an authorizer everybody may do everything, but an HMAC is a password.
		granted := s.policy.Enforce && (access.May(acl.Describe, acl.Resource{Kind: acl.KindToken, Name: token.ID}) ||
			access.May(acl.DescribeTokens, acl.Resource{Kind: acl.KindUser, Name: token.Owner}))
		if granted || who == token.Owner || who == token.Requester || slices.Contains(token.Renewers, who) {
			tokens = append(tokens, token)
		}
	}
	return tokens, nil
}
