package image

import (
	"cmp"
	"iter"
	"math"

	"github.com/balsa/balsa/proto/metadatapb"
)

// QuotaName is one part of a [QuotaEntity].
type QuotaName struct {
	// Present says whether the entity has this part at all.
	Present bool
	// Name is "" for the default, which covers everyone who has no quota of their own.
	Name string
}

// QuotaEntity is whom a quota applies to.
type QuotaEntity struct {
	User, ClientID, IP QuotaName
}

// ClientQuota is one limit on an entity, such as "producer_byte_rate".
type ClientQuota struct {
	Entity QuotaEntity
	Key    string
	Value  float64
}

// ClientQuotasImage holds the quotas.
type ClientQuotasImage struct {
	values tree[ClientQuota]
}

// Get finds one quota of exactly this entity.
func (q *ClientQuotasImage) Get(entity QuotaEntity, key string) (ClientQuota, bool) {
	return find(q.values, ClientQuota{Entity: entity, Key: key})
}

// Len returns the number of quotas.
func (q *ClientQuotasImage) Len() int { return count(q.values) }

// All yields every quota, by entity and key.
func (q *ClientQuotasImage) All() iter.Seq[ClientQuota] { return each(q.values) }

// Record implements [Entity].
func (q ClientQuota) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_ClientQuota{ClientQuota: &metadatapb.ClientQuota{
		Entity: &metadatapb.QuotaEntity{
			User: q.Entity.User.field(), ClientId: q.Entity.ClientID.field(), Ip: q.Entity.IP.field(),
		},
		Key:   q.Key,
		Value: new(q.Value),
	}}}
}

func (q ClientQuota) hash() uint64 {
	d := newDigest("quota")
	for _, part := range [...]QuotaName{q.Entity.User, q.Entity.ClientID, q.Entity.IP} {
		d = d.flag(part.Present).text(part.Name)
	}
	return d.text(q.Key).number(int64(math.Float64bits(q.Value))).sum()
}

func (q ClientQuota) compare(other ClientQuota) int {
	return cmp.Or(
		q.Entity.User.compare(other.Entity.User),
		q.Entity.ClientID.compare(other.Entity.ClientID),
		q.Entity.IP.compare(other.Entity.IP),
		cmp.Compare(q.Key, other.Key),
	)
}

func (q ClientQuota) putInto(m *MetadataImage, e edit)         { put(&m.quotas.values, e, q) }
func (q ClientQuota) removeFrom(m *MetadataImage, e edit) bool { return remove(&m.quotas.values, e, q) }

func (n QuotaName) field() *string {
	if !n.Present {
		return nil
	}
	return new(n.Name)
}

func (n QuotaName) compare(other QuotaName) int {
	switch {
	case n.Present == other.Present:
		return cmp.Compare(n.Name, other.Name)
	case n.Present:
		return 1
	}
	return -1
}
