package delta

import (
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// SCRAMDelta lists the credentials that changed.
type SCRAMDelta []Change[image.SCRAMCredential]

type scramKey struct {
	user      string
	mechanism int32
}

func scramKeyOf(c image.SCRAMCredential) scramKey { return scramKey{c.User, c.Mechanism} }

// SCRAM says what changed among the credentials.
func (d *MetadataDelta) SCRAM() SCRAMDelta {
	return changes(d, d.scram, func(img *image.MetadataImage, k scramKey) (image.SCRAMCredential, bool) {
		return img.SCRAM().Get(k.user, k.mechanism)
	})
}

func (d *MetadataDelta) setCredential(r *metadatapb.ScramCredential) {
	credential := image.SCRAMCredential{
		User:       r.GetUser(),
		Mechanism:  r.GetMechanism(),
		Iterations: r.GetIterations(),
		Salt:       append([]byte(nil), r.GetSalt()...),
		StoredKey:  append([]byte(nil), r.GetStoredKey()...),
		ServerKey:  append([]byte(nil), r.GetServerKey()...),
		SecretID:   metadatapb.UUIDFrom(r.GetSecretId()),
	}
	d.scram.add(scramKeyOf(credential))
	d.builder.Put(credential)
}

func (d *MetadataDelta) removeCredential(r *metadatapb.RemoveScramCredential) {
	credential := image.SCRAMCredential{User: r.GetUser(), Mechanism: r.GetMechanism()}
	d.scram.add(scramKeyOf(credential))
	d.builder.Remove(credential)
}
