package decide

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/proto/metadatapb"
)

var (
	clientQuotaKeys = []string{quota.ProducedBytes, quota.FetchedBytes, quota.RequestTime, quota.Mutations}
	// wholeQuotas has the greatest value of those that are whole numbers.
	wholeQuotas = map[string]float64{quota.ProducedBytes: math.MaxInt64, quota.FetchedBytes: math.MaxInt64, quota.Connections: math.MaxInt32}
)

// AlterQuotas sets and removes quotas.
func (d *Decider) AlterQuotas(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	request := submitted.GetAlterQuotas()
	twice := repeated(request.GetEntities(), quotaEntityOf)
	var changed []string
	out := itemsOutcome(request.GetEntities(), func(change *nodepb.QuotaChange) (records []*metadatapb.Record, _ *nodepb.Error) {
		entity := quotaEntityOf(change)
		if err := checkQuotaChange(entity, change.GetValues(), twice[entity]); err != nil {
			return nil, err
		}
		for _, value := range change.GetValues() {
			old, wasSet := img.ClientQuotas().Get(entity, value.GetKey())
			if wasSet == (value.Value != nil) && old.Value == value.GetValue() {
				continue
			}
			record := image.ClientQuota{Entity: entity, Key: value.GetKey()}.Record()
			record.GetClientQuota().Value = value.Value
			records, changed = append(records, record), append(changed, value.GetKey()+" of "+describeEntity(entity))
		}
		return records, nil
	})
	out.Cause = requestCause(submitted, "changed %s", some(changed))
	return d.whole(out, request.GetValidateOnly())
}

// quotaEntityOf spells an address as brokers look it up.
func quotaEntityOf(change *nodepb.QuotaChange) image.QuotaEntity {
	e := cmp.Or(change.GetEntity(), new(metadatapb.QuotaEntity))
	entity := image.QuotaEntity{
		User:     image.QuotaName{Present: e.User != nil, Name: e.GetUser()},
		ClientID: image.QuotaName{Present: e.ClientId != nil, Name: e.GetClientId()},
		IP:       image.QuotaName{Present: e.Ip != nil, Name: e.GetIp()},
	}
	if ip, err := netip.ParseAddr(entity.IP.Name); err == nil {
		entity.IP.Name = ip.Unmap().WithZone("").String()
	}
	return entity
}

func checkQuotaChange(entity image.QuotaEntity, values []*nodepb.QuotaValue, twice bool) *nodepb.Error {
	keys := clientQuotaKeys
	_, notAddress := netip.ParseAddr(entity.IP.Name)
	switch {
	case twice:
		return Errorf(kerr.InvalidRequest, "the request names %s more than once", describeEntity(entity))
	case entity.IP.Present == (entity.User.Present || entity.ClientID.Present):
		return Errorf(kerr.InvalidRequest, "a quota is for a user, a client id or both, or else for an IP address")
	case entity.IP.Name != "" && notAddress != nil:
		return Errorf(kerr.InvalidRequest, "%s is not an IP address", quoted(entity.IP.Name))
	case entity.IP.Present:
		keys = []string{quota.Connections}
	}
	keyTwice := repeated(values, (*nodepb.QuotaValue).GetKey)
	for _, v := range values {
		switch most, isWhole := wholeQuotas[v.GetKey()]; {
		case keyTwice[v.GetKey()]:
			return Errorf(kerr.InvalidRequest, "the request changes %s more than once", quoted(v.GetKey()))
		case v.Value == nil:
		case !slices.Contains(keys, v.GetKey()):
			return Errorf(kerr.InvalidRequest, "%s is no quota of %s: want one of %s", quoted(v.GetKey()), describeEntity(entity), strings.Join(keys, ", "))
		case math.IsNaN(v.GetValue()) || v.GetValue() <= 0 || math.IsInf(v.GetValue(), 0):
			return Errorf(kerr.InvalidRequest, "%s is %g, and must be a number above 0", v.GetKey(), v.GetValue())
		case isWhole && (v.GetValue() > most || v.GetValue() != math.Trunc(v.GetValue())):
			return Errorf(kerr.InvalidRequest, "%s is %g, and must be a whole number of at most %.0f", v.GetKey(), v.GetValue(), most)
		}
	}
	return nil
}

func describeEntity(entity image.QuotaEntity) string {
	var parts []string
	for i, part := range [...]image.QuotaName{entity.User, entity.ClientID, entity.IP} {
		switch kind := [...]string{"user", "client", "address"}[i]; {
		case part.Present && part.Name == "":
			parts = append(parts, "the default "+kind)
		case part.Present:
			parts = append(parts, fmt.Sprint(kind, " ", plain(part.Name, maxNameBytes)))
		}
	}
	return cmp.Or(strings.Join(parts, " with "), "nobody")
}
