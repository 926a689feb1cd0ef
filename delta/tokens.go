package delta

import (
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// DelegationTokensDelta lists the tokens that changed.
type DelegationTokensDelta []Change[image.DelegationToken]

// DelegationTokens says what changed among the tokens.
func (d *MetadataDelta) DelegationTokens() DelegationTokensDelta {
	return changes(d, d.tokens, func(img *image.MetadataImage, id string) (image.DelegationToken, bool) {
		return img.DelegationTokens().Get(id)
	})
}

func (d *MetadataDelta) setToken(r *metadatapb.DelegationToken) {
	d.tokens.add(r.GetId())
	d.builder.Put(image.DelegationToken{
		ID:         r.GetId(),
		Owner:      r.GetOwner(),
		Requester:  r.GetRequester(),
		Renewers:   append([]string(nil), r.GetRenewers()...),
		Issued:     time.UnixMilli(r.GetIssueTimeMs()).UTC(),
		Expires:    time.UnixMilli(r.GetExpiryTimeMs()).UTC(),
		MaxExpires: time.UnixMilli(r.GetMaxTimeMs()).UTC(),
	})
}

func (d *MetadataDelta) removeToken(r *metadatapb.RemoveDelegationToken) {
	d.tokens.add(r.GetId())
	d.builder.Remove(image.DelegationToken{ID: r.GetId()})
}
