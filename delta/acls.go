package delta

import (
	"errors"
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// ACLsDelta lists the access rules that were added or removed.
type ACLsDelta []Change[image.ACL]

// ACLs says what changed among the access rules.
func (d *MetadataDelta) ACLs() ACLsDelta {
	return changes(d, d.acls, func(img *image.MetadataImage, id metadatapb.UUID) (image.ACL, bool) {
		return img.ACLs().Get(id)
	})
}

func (d *MetadataDelta) addACL(r *metadatapb.Acl) error {
	acl := image.ACL{
		ID:           metadatapb.UUIDFrom(r.GetId()),
		ResourceType: r.GetResourceType(),
		ResourceName: r.GetResourceName(),
		PatternType:  r.GetPatternType(),
		Principal:    r.GetPrincipal(),
		Host:         r.GetHost(),
		Operation:    r.GetOperation(),
		Permission:   r.GetPermission(),
	}
	if acl.ID.IsZero() {
		return errors.New("the rule has no id")
	}
	d.acls.add(acl.ID)
	d.builder.Put(acl)
	return nil
}

func (d *MetadataDelta) removeACL(r *metadatapb.RemoveAcl) error {
	id := metadatapb.UUIDFrom(r.GetId())
	if !d.builder.Remove(image.ACL{ID: id}) {
		return fmt.Errorf("no rule has id %s", id)
	}
	d.acls.add(id)
	return nil
}
