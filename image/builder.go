package image

import "github.com/balsa/balsa/proto/metadatapb"

// Entity is one thing that an image holds under a key, such as a [Broker] or an [ACL]. Topics and
// partitions have methods of their own on [Builder].
type Entity interface {
	// Record returns the record that sets the entity.
	Record() *metadatapb.Record

	putInto(m *MetadataImage, e edit)
	removeFrom(m *MetadataImage, e edit) bool
}

// Builder derives images from an image, which it leaves as it is. It serves one goroutine. Most
// programs want package delta, which drives a Builder from records.
type Builder struct {
	next   MetadataImage
	edit   edit
	recent *recentSets
	// changed is lent to the callers of ChangePartitions, which would otherwise allocate one for each topic.
	changed Partition
}

// NewBuilder starts from base. Several builders may start from one image at the same time.
func NewBuilder(base *MetadataImage) *Builder {
	return &Builder{next: *base, edit: newEdit()}
}

// Peek shows the changes so far. Unlike a built image, the result and whatever is read from it
// are valid only until the builder's next change.
func (b *Builder) Peek() *MetadataImage { return &b.next }

// Put adds an entity, or replaces the one with the same key. The image keeps the entity's slices.
func (b *Builder) Put(entity Entity) { entity.putInto(&b.next, b.edit) }

// Remove drops the entity that has the same key, and reports whether there was one.
func (b *Builder) Remove(key Entity) bool { return key.removeFrom(&b.next, b.edit) }

// Build returns an image with the changes so far. The builder can go on from there.
func (b *Builder) Build(provenance MetadataProvenance) *MetadataImage {
	b.next.provenance = provenance
	built := b.next
	b.edit = newEdit()
	return &built
}
