package delta

import (
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// ClientQuotasDelta lists the quotas that changed.
type ClientQuotasDelta []Change[image.ClientQuota]

type quotaKey struct {
	entity image.QuotaEntity
	key    string
}

func quotaKeyOf(q image.ClientQuota) quotaKey { return quotaKey{q.Entity, q.Key} }

// ClientQuotas says what changed among the quotas.
func (d *MetadataDelta) ClientQuotas() ClientQuotasDelta {
	return changes(d, d.quotas, func(img *image.MetadataImage, k quotaKey) (image.ClientQuota, bool) {
		return img.ClientQuotas().Get(k.entity, k.key)
	})
}

func (d *MetadataDelta) setQuota(r *metadatapb.ClientQuota) {
	quota := image.ClientQuota{Key: r.GetKey(), Value: r.GetValue()}
	if e := r.GetEntity(); e != nil {
		quota.Entity = image.QuotaEntity{
			User:     image.QuotaName{Present: e.User != nil, Name: e.GetUser()},
			ClientID: image.QuotaName{Present: e.ClientId != nil, Name: e.GetClientId()},
			IP:       image.QuotaName{Present: e.Ip != nil, Name: e.GetIp()},
		}
	}
	d.quotas.add(quotaKeyOf(quota))
	if r.Value == nil {
		d.builder.Remove(quota)
	} else {
		d.builder.Put(quota)
	}
}
