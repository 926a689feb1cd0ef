package recovery

import (
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
)

// withSecrets returns a view's image with the secrets that a running node has left out. Each has a random id, by which
// it is found in an image of any age. Those that no donor has are dropped, and named.
func withSecrets(view inspect.View, donors []*image.MetadataImage) (whole *image.MetadataImage, lacking []string) {
	if !view.Redacted {
		return view.Image, nil
	}
	b := image.NewBuilder(view.Image)
	fill := func(blank image.Entity, name string, find func(donor *image.MetadataImage) (image.Entity, bool)) {
		for _, donor := range donors {
			if secret, found := find(donor); found {
				b.Put(secret)
				return
			}
		}
		b.Remove(blank)
		lacking = append(lacking, name)
	}
	for c := range view.Image.Configs().All() {
		if c.SecretID.IsZero() {
			continue
		}
		fill(c, fmt.Sprintf("setting %q of %s %q", c.Key, c.Resource.Type, c.Resource.Name), func(donor *image.MetadataImage) (image.Entity, bool) {
			theirs, _ := donor.Configs().Get(c.Resource, c.Key)
			return theirs, theirs.SecretID == c.SecretID
		})
	}
	for c := range view.Image.SCRAM().All() {
		fill(c, fmt.Sprintf("a password of user %q", c.User), func(donor *image.MetadataImage) (image.Entity, bool) {
			theirs, found := donor.SCRAM().Get(c.User, c.Mechanism)
			return theirs, found && theirs.SecretID == c.SecretID
		})
	}
	return b.Build(view.Image.Provenance()), lacking
}
