package image

import (
	"cmp"
	"iter"
	"slices"

	"github.com/balsa/balsa/proto/metadatapb"
)

// SCRAMCredential is a user's credential for one mechanism.
type SCRAMCredential struct {
	User string
	// Mechanism is Kafka's number: 1 for SCRAM-SHA-256, 2 for SCRAM-SHA-512.
	Mechanism  int32
	Iterations int32
	// Salt, StoredKey and ServerKey are secrets.
	Salt, StoredKey, ServerKey []byte
	// SecretID is new for each new password.
	SecretID metadatapb.UUID
}

// SCRAMImage holds the SCRAM credentials.
type SCRAMImage struct {
	credentials tree[SCRAMCredential]
}

// Get finds a credential.
func (s *SCRAMImage) Get(user string, mechanism int32) (SCRAMCredential, bool) {
	return find(s.credentials, SCRAMCredential{User: user, Mechanism: mechanism})
}

// All yields the credentials by user and mechanism.
func (s *SCRAMImage) All() iter.Seq[SCRAMCredential] { return each(s.credentials) }

// Record implements [Entity].
func (c SCRAMCredential) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_ScramCredential{ScramCredential: &metadatapb.ScramCredential{
		User:       c.User,
		Mechanism:  c.Mechanism,
		Iterations: c.Iterations,
		Salt:       slices.Clone(c.Salt),
		StoredKey:  slices.Clone(c.StoredKey),
		ServerKey:  slices.Clone(c.ServerKey),
		SecretId:   c.SecretID.Bytes(),
	}}}
}

func (c SCRAMCredential) hash() uint64 {
	return newDigest("scram").text(c.User).number(int64(c.Mechanism)).number(int64(c.Iterations)).id(c.SecretID).sum()
}

func (c SCRAMCredential) compare(other SCRAMCredential) int {
	return cmp.Or(cmp.Compare(c.User, other.User), cmp.Compare(c.Mechanism, other.Mechanism))
}

func (c SCRAMCredential) putInto(m *MetadataImage, e edit) { put(&m.scram.credentials, e, c) }
func (c SCRAMCredential) removeFrom(m *MetadataImage, e edit) bool {
	return remove(&m.scram.credentials, e, c)
}
