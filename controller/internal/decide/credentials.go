package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/proto/metadatapb"
)

const maxSaltBytes = 1024

// AlterCredentials sets and removes SCRAM credentials.
func (d *Decider) AlterCredentials(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	users := submitted.GetAlterCredentials().GetUsers()
	twice := repeated(users, (*nodepb.UserChange).GetUser)
	var changed []string
	out := itemsOutcome(users, func(change *nodepb.UserChange) (records []*metadatapb.Record, _ *nodepb.Error) {
		user := change.GetUser()
		if err := checkUserChange(img, change, twice[user]); err != nil {
			return nil, err
		}
		for _, mechanism := range change.GetRemoveMechanisms() {
			records = append(records, &metadatapb.Record{Kind: &metadatapb.Record_RemoveScramCredential{
				RemoveScramCredential: &metadatapb.RemoveScramCredential{User: user, Mechanism: mechanism},
			}})
		}
		for _, c := range change.GetSet() {
			records = append(records, image.SCRAMCredential{
				User: user, Mechanism: c.GetMechanism(), Iterations: c.GetIterations(),
				Salt: c.GetSalt(), StoredKey: c.GetStoredKey(), ServerKey: c.GetServerKey(), SecretID: d.NewID(),
			}.Record())
		}
		changed = append(changed, plain(user, maxNameBytes))
		return records, nil
	})
	out.Cause = requestCause(submitted, "changed the credentials of %s", named("user", changed))
	return d.whole(out, false)
}

func checkUserChange(img *image.MetadataImage, change *nodepb.UserChange, twice bool) *nodepb.Error {
	user, mechanisms := change.GetUser(), slices.Clone(change.GetRemoveMechanisms())
	for _, c := range change.GetSet() {
		mechanisms = append(mechanisms, c.GetMechanism())
	}
	slices.Sort(mechanisms)
	switch count := len(mechanisms); {
	case user == "" || len(user) > sasl.MaxUserBytes:
		return Errorf(kerr.UnacceptableCredential, "a user's name must have from 1 to %d bytes", sasl.MaxUserBytes)
	case twice || len(slices.Compact(slices.Clone(mechanisms))) < count:
		return Errorf(kerr.DuplicateResource, "the request changes a credential of %s more than once", quoted(user))
	case slices.ContainsFunc(mechanisms, func(m int32) bool { return sasl.Hash(m).Mechanism() == "" }):
		return Errorf(kerr.UnsupportedSaslMechanism, "the mechanism must be %s or %s", sasl.SCRAM256, sasl.SCRAM512)
	}
	for _, mechanism := range change.GetRemoveMechanisms() {
		if _, found := img.SCRAM().Get(user, mechanism); !found {
			return Errorf(kerr.ResourceNotFound, "%s has no credential for %s", quoted(user), sasl.Hash(mechanism).Mechanism())
		}
	}
	for _, c := range change.GetSet() {
		if c.GetIterations() < sasl.MinIterations || c.GetIterations() > sasl.MaxIterations {
			return Errorf(kerr.UnacceptableCredential, "the iterations are %d, and must be from %d to %d", c.GetIterations(), sasl.MinIterations, sasl.MaxIterations)
		}
		if len(c.GetSalt()) == 0 || len(c.GetSalt()) > maxSaltBytes || len(c.GetStoredKey()) == 0 {
			return Errorf(kerr.UnacceptableCredential, "a credential needs a salted password, and a salt of 1 to %d bytes", maxSaltBytes)
		}
	}
	return nil
}
