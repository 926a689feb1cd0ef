package image

import (
	"iter"

	"github.com/balsa/balsa/proto/metadatapb"
)

// ACL is one access rule. The numbers are those of Kafka's ACL requests.
type ACL struct {
	ID           metadatapb.UUID
	ResourceType int32
	ResourceName string
	PatternType  int32
	Principal    string
	Host         string
	Operation    int32
	Permission   int32
}

// ACLsImage holds the access rules.
type ACLsImage struct {
	rules table[ACL]
}

// Get finds a rule.
func (a *ACLsImage) Get(id metadatapb.UUID) (ACL, bool) { return a.rules.get(ACL{ID: id}) }

// All yields the rules by id.
func (a *ACLsImage) All() iter.Seq[ACL] { return a.rules.all() }

// Record implements [Entity].
func (a ACL) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_Acl{Acl: &metadatapb.Acl{
		Id:           a.ID.Bytes(),
		ResourceType: a.ResourceType,
		ResourceName: a.ResourceName,
		PatternType:  a.PatternType,
		Principal:    a.Principal,
		Host:         a.Host,
		Operation:    a.Operation,
		Permission:   a.Permission,
	}}}
}

func (a ACL) hash() uint64 {
	return newDigest("acl").id(a.ID).number(int64(a.ResourceType)).text(a.ResourceName).number(int64(a.PatternType)).
		text(a.Principal).text(a.Host).number(int64(a.Operation)).number(int64(a.Permission)).sum()
}

func (a ACL) compare(other ACL) int                    { return a.ID.Compare(other.ID) }
func (a ACL) putInto(m *MetadataImage, e edit)         { m.acls.rules.put(e, a) }
func (a ACL) removeFrom(m *MetadataImage, e edit) bool { return m.acls.rules.remove(e, a) }
