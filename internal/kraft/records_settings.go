package kraft

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/proto/metadatapb"
)

// This file has the records of settings, quotas, ACLs, credentials and tokens.

var secretKey = sync.OnceValue(rand.Text)

// secretID stands for a secret. It is the same wherever this process meets the secret, so that images can be
// compared, and it is keyed, so that nobody who sees it can try passwords against it.
func secretID(secret []byte) []byte {
	mac := hmac.New(sha256.New, []byte(secretKey()))
	mac.Write(secret)
	return mac.Sum(nil)[:len(metadatapb.UUID{})]
}

// retiredKeys are the topic keys of Kafka 3.9 that Kafka 4 lacks. With "log." in front they are broker keys.
var retiredKeys = []string{"message.downconversion.enable", "message.format.version", "message.timestamp.difference.max.ms"}

// isSecret follows Kafka, which hides the values of passwords and of keys that it does not know.
func isSecret(resource image.ResourceType, key string) bool {
	if resource == image.ResourceClientMetrics || resource == image.ResourceGroup { // which take only known keys, and no password
		return false
	}
	def, known := configdef.Lookup(resource, key)
	return def.Secret || !known && !slices.Contains(retiredKeys, strings.TrimPrefix(key, "log."))
}

func readConfig(f *fields) effect {
	r := &metadatapb.Config{ResourceType: int32(f.Int8()), ResourceName: f.text(), Key: f.text(), Value: f.CompactNullableString()}
	f.tags()
	if r.Value != nil && isSecret(image.ResourceType(r.ResourceType), r.Key) {
		r.SecretId, r.Value = secretID([]byte(*r.Value)), new("")
	}
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_Config{Config: r}}, "setting")
}

func counted(record *metadatapb.Record, noun string) effect {
	return func(d *draft) error { return d.addCounted(record, noun) }
}

func readQuota(f *fields) effect {
	entity := &metadatapb.QuotaEntity{}
	parts := map[string]**string{"user": &entity.User, "client-id": &entity.ClientId, "ip": &entity.Ip}
	misfit := cmp.Or(list(f, func() error {
		kind, name := f.text(), f.CompactNullableString()
		f.tags()
		switch {
		case parts[kind] == nil:
			return fmt.Errorf("a quota is for a %.40q, which is no kind of entity", kind)
		case name != nil && *name == "":
			return errors.New("a quota is for an empty name, which balsa would take for the default")
		}
		*parts[kind] = cmp.Or(name, new(""))
		return nil
	})...)
	r := &metadatapb.ClientQuota{Entity: entity, Key: f.text(), Value: new(f.Float64())}
	if remove := f.Bool(); remove {
		r.Value = nil
	}
	if f.tags(); misfit != nil {
		return func(*draft) error { return misfit }
	}
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_ClientQuota{ClientQuota: r}}, "quota change")
}

func readACL(f *fields) effect {
	r := &metadatapb.Acl{
		Id: f.id(), ResourceType: int32(f.Int8()), ResourceName: f.text(), PatternType: int32(f.Int8()),
		Principal: f.text(), Host: f.text(), Operation: int32(f.Int8()), Permission: int32(f.Int8()),
	}
	f.tags()
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_Acl{Acl: r}}, "new ACL")
}

func readRemoveACL(f *fields) effect {
	r := &metadatapb.RemoveAcl{Id: f.id()}
	f.tags()
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_RemoveAcl{RemoveAcl: r}}, "deleted ACL")
}

func readCredential(f *fields) effect {
	r := &metadatapb.ScramCredential{User: f.text(), Mechanism: int32(f.Int8())}
	r.SecretId = secretID(slices.Concat(f.CompactBytes(), f.CompactBytes(), f.CompactBytes())) // the salt and the two keys
	r.Iterations = f.Int32()
	f.tags()
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_ScramCredential{ScramCredential: r}}, "SCRAM credential")
}

func readRemoveCredential(f *fields) effect {
	r := &metadatapb.RemoveScramCredential{User: f.text(), Mechanism: int32(f.Int8())}
	f.tags()
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_RemoveScramCredential{RemoveScramCredential: r}}, "deleted SCRAM credential")
}

func readToken(f *fields) effect {
	r := &metadatapb.DelegationToken{
		Owner: f.text(), Requester: f.text(), Renewers: list(f, f.text),
		IssueTimeMs: f.Int64(), MaxTimeMs: f.Int64(), ExpiryTimeMs: f.Int64(), Id: f.text(),
	}
	f.tags()
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_DelegationToken{DelegationToken: r}}, "delegation token")
}

func readRemoveToken(f *fields) effect {
	r := &metadatapb.RemoveDelegationToken{Id: f.text()}
	f.tags()
	return counted(&metadatapb.Record{Kind: &metadatapb.Record_RemoveDelegationToken{RemoveDelegationToken: r}}, "deleted delegation token")
}
