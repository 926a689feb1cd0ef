package image

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/balsa/balsa/proto/metadatapb"
)

// DelegationToken is a token, without the HMAC that proves it. Times count to the millisecond.
type DelegationToken struct {
	ID        string
	Owner     string
	Requester string
	Renewers  []string
	Issued    time.Time
	// Expires can be put off by renewing, but not past MaxExpires.
	Expires, MaxExpires time.Time
}

// DelegationTokensImage holds the delegation tokens.
type DelegationTokensImage struct {
	tokens tree[DelegationToken]
}

// Get finds a token.
func (d *DelegationTokensImage) Get(id string) (DelegationToken, bool) {
	return find(d.tokens, DelegationToken{ID: id})
}

// Len returns the number of tokens.
func (d *DelegationTokensImage) Len() int { return count(d.tokens) }

// All yields the tokens by id.
func (d *DelegationTokensImage) All() iter.Seq[DelegationToken] { return each(d.tokens) }

// Record implements [Entity].
func (t DelegationToken) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_DelegationToken{DelegationToken: &metadatapb.DelegationToken{
		Id:           t.ID,
		Owner:        t.Owner,
		Requester:    t.Requester,
		Renewers:     slices.Clone(t.Renewers),
		IssueTimeMs:  t.Issued.UnixMilli(),
		ExpiryTimeMs: t.Expires.UnixMilli(),
		MaxTimeMs:    t.MaxExpires.UnixMilli(),
	}}}
}

func (t DelegationToken) hash() uint64 {
	d := newDigest("token").text(t.ID).text(t.Owner).text(t.Requester).number(int64(len(t.Renewers)))
	for _, renewer := range t.Renewers {
		d = d.text(renewer)
	}
	return d.number(t.Issued.UnixMilli()).number(t.Expires.UnixMilli()).number(t.MaxExpires.UnixMilli()).sum()
}

func (t DelegationToken) compare(other DelegationToken) int { return cmp.Compare(t.ID, other.ID) }
func (t DelegationToken) putInto(m *MetadataImage, e edit)  { put(&m.tokens.tokens, e, t) }
func (t DelegationToken) removeFrom(m *MetadataImage, e edit) bool {
	return remove(&m.tokens.tokens, e, t)
}
