package image

import (
	"cmp"
	"iter"
	"strings"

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
	rules tree[ACL]
	// These hold the same rules in two other orders.
	byResource  tree[aclByResource]
	byPrincipal tree[aclByPrincipal]
}

type (
	aclByResource  struct{ *ACL }
	aclByPrincipal struct{ *ACL }
)

func (a aclByResource) compare(b aclByResource) int {
	if order := cmp.Or(cmp.Compare(a.ResourceType, b.ResourceType), cmp.Compare(a.PatternType, b.PatternType)); order != 0 {
		return order
	}
	if order := strings.Compare(a.ResourceName, b.ResourceName); order != 0 {
		return order
	}
	if order := strings.Compare(a.Principal, b.Principal); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission), a.ID.Compare(b.ID))
}

func (a aclByPrincipal) compare(b aclByPrincipal) int {
	if order := strings.Compare(a.Principal, b.Principal); order != 0 {
		return order
	}
	return aclByResource(a).compare(aclByResource(b))
}

// From yields the rules from first on, which need not be one, by resource type, pattern type, resource name, principal,
// host, operation and permission.
func (a *ACLsImage) From(first ACL) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		if a.byResource.items != nil {
			a.byResource.items.Ascend(aclByResource{&first}, func(rule aclByResource) bool { return yield(*rule.ACL) })
		}
	}
}

// Of yields the rules that name exactly this principal, in the order of From.
func (a *ACLsImage) Of(principal string) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		for rule := range eachFrom(a.byPrincipal, aclByPrincipal{&ACL{Principal: principal}}, func(r aclByPrincipal) bool { return r.Principal == principal }) {
			if !yield(*rule.ACL) {
				return
			}
		}
	}
}

// Sum is the rules' part of the fingerprint, and so changes when they do.
func (a *ACLsImage) Sum() uint64 { return a.rules.sum }

// Len returns the number of rules.
func (a *ACLsImage) Len() int { return count(a.rules) }

// Get finds a rule.
func (a *ACLsImage) Get(id metadatapb.UUID) (ACL, bool) { return find(a.rules, ACL{ID: id}) }

// All yields the rules by id.
func (a *ACLsImage) All() iter.Seq[ACL] { return each(a.rules) }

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

func (a ACL) compare(other ACL) int { return a.ID.Compare(other.ID) }

func (a ACL) putInto(m *MetadataImage, e edit) {
	a.removeFrom(m, e)
	put(&m.acls.rules, e, a)
	writable(&m.acls.byResource, e).Set(aclByResource{&a})
	writable(&m.acls.byPrincipal, e).Set(aclByPrincipal{&a})
}

func (a ACL) removeFrom(m *MetadataImage, e edit) bool {
	old, found := find(m.acls.rules, a)
	if found {
		remove(&m.acls.rules, e, old)
		writable(&m.acls.byResource, e).Delete(aclByResource{&old})
		writable(&m.acls.byPrincipal, e).Delete(aclByPrincipal{&old})
	}
	return found
}
