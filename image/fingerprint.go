package image

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/balsa/balsa/proto/metadatapb"
)

// subImages names the sums of a fingerprint, in their stored order.
var subImages = [...]string{
	"features", "cluster", "topics", "configs", "quotas", "producer-ids", "acls", "scram", "tokens", "functions",
}

// Fingerprint sums up an image's content, apart from its provenance. Two nodes that show the same
// fingerprint at the same position hold the same metadata. Fingerprints can be compared with ==.
//
// For each sub-image it is the sum of the hashes of the entities, so it is kept up to date at the
// cost of the change, and does not depend on how the image came about. It guards against faults,
// not against forgery.
type Fingerprint struct {
	sums [len(subImages)]uint64
}

// Fingerprint returns the image's fingerprint, in constant time.
func (m *MetadataImage) Fingerprint() Fingerprint {
	return Fingerprint{sums: [...]uint64{
		m.features.levels.sum,
		m.cluster.identity.sum + m.cluster.recovery.sum + m.cluster.brokers.sum + m.cluster.controllers.sum,
		m.topics.sum,
		m.configs.values.sum,
		m.quotas.values.sum,
		m.producerIDs.counter.sum,
		m.acls.rules.sum,
		m.scram.credentials.sum,
		m.tokens.tokens.sum,
		m.functions.functions.sum + m.functions.assignments.sum + m.functions.workers.sum,
	}}
}

// Sums returns the form that batches and snapshots store.
func (f Fingerprint) Sums() []uint64 { return slices.Clone(f.sums[:]) }

// Mismatches names the sub-images whose sums are not the stored ones. A sum that was not stored
// counts as that of an empty sub-image.
func (f Fingerprint) Mismatches(stored []uint64) []string {
	var want Fingerprint
	copy(want.sums[:], stored)
	var names []string
	for i, name := range subImages {
		if f.sums[i] != want.sums[i] {
			names = append(names, name)
		}
	}
	return names
}

// String folds the fingerprint into 16 hexadecimal digits.
func (f Fingerprint) String() string {
	var total uint64
	for _, sum := range f.sums {
		total += sum
	}
	return fmt.Sprintf("%016x", total)
}

// digest builds the canonical encoding of an entity: its kind, then its fields in a fixed order,
// with numbers as varints and everything of variable size behind its length.
//
// The encodings are part of the stored format of metadata level 1, because batches carry the
// fingerprint that they must yield. Protobuf's encoding would not do: it may change with the build.
// A later level's field must leave the encoding as it is for as long as the field is unset.
type digest []byte

func newDigest(kind string) digest { return make(digest, 0, 128).text(kind) }

func (d digest) number(n int64) digest { return binary.AppendVarint(d, n) }

func (d digest) text(s string) digest { return append(d.number(int64(len(s))), s...) }

func (d digest) id(id metadatapb.UUID) digest { return append(d, id[:]...) }

func (d digest) flag(set bool) digest {
	if set {
		return append(d, 1)
	}
	return append(d, 0)
}

func (d digest) sum() uint64 { return xxhash.Sum64(d) }
